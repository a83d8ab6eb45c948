"""One engine, and what a run knows of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from truefleet.core.errors import Fault
from truefleet.core.options import TIERS, Options, Tier
from truefleet.dispatch.prices import PriceTiers, look_up
from truefleet.engines.base import Engine, Model, Worker
from truefleet.engines.resolve import make, options_of, pool_of

if TYPE_CHECKING:
    from truefleet.dispatch.remote_engine import EngineTraits


class EngineHandle:
    def __init__(self, name: str, options: Options) -> None:
        self.name = name
        self.options = options
        if options.cluster:
            from truefleet.dispatch.remote_engine import EngineTraits

            self.adopt(EngineTraits.presumed(pool_of(name.partition(":")[0])))
        else:
            self._set_engine(*make(name, options.engine_options))
        self.price_tiers: PriceTiers | None = None
        self.worst: PriceTiers | None = None  # the worst-case prices, used to reserve money
        self._priced_model = ""
        self.obstacles: list[str] = []  # in a dry run, the key or the consent that a real one would need
        self.is_started = False
        self.failures = 0  # in a row
        self.out = ""  # why the engine is disabled for the rest of the run
        self.back_at: float | None = None  # when the cap that disabled it resets
        self.fault: Fault | None = None  # the fault that disabled it

    def _set_engine(self, pool: str, engine: Engine) -> None:
        self.pool, self.engine, self.limits = pool, engine, engine.options
        self.slots = self.limits.slots or engine.slots
        self.account = self.name if pool in ("cmd", "acp", "gateway", "a2a") else pool  # whose quota and credit it uses
        caps = (self.options.budget, self.options.max_tokens, self.limits.monthly_usd, self.limits.monthly_tokens)
        self.has_caps = any(cap is not None for cap in (*caps, self.options.daily_budget))

    def adopt(self, profile: EngineTraits) -> None:
        """Represent a remote worker's engine.

        The user's privacy setting describes their own endpoint, so here it can only make the tier stricter.
        """
        from truefleet.dispatch.remote_engine import RemoteEngine

        own = options_of(profile.pool, self.options.engine_options)
        self._set_engine(
            profile.pool, RemoteEngine(profile, own if own.privacy == "external" else replace(own, privacy=None))
        )

    @property
    def tier(self) -> Tier:
        """The most sensitive work that the engine may receive."""
        tier, declared = self.engine.tier, self.limits.privacy
        if declared in ("local", "first_party"):
            return "local" if declared == "local" else "high"
        if tier in ("local", "high") and not declared:
            return tier
        # A worker reads files where no scrubber sees them, so an external one is for public work only.
        return "low" if tier == "low" or isinstance(self.engine, Worker) else "medium"

    @property
    def is_external(self) -> bool:
        return self.tier in ("medium", "low")

    @property
    def billing(self) -> Literal["free", "plan", "metered"]:
        is_own = self.limits.privacy == "local" and not self.has_owners_price
        return "free" if is_own else self.engine.billing

    @property
    def is_capped(self) -> bool:
        return self.billing == "metered" and (self.options.budget, self.limits.monthly_usd) != (None, None)

    async def find_price(self, *, online: bool) -> None:
        """Look up the engine's price. An engine that may not be used is not contacted."""
        if self.billing != "metered" or self._policy_refusal():
            return
        engine, own = self.engine, self.options.prices.get(self.name)
        price = own or (await engine.listed_price(online=online) if isinstance(engine, Model) else None)
        if price:
            self.price_tiers = PriceTiers(((0, price),))
        elif engine.provider and engine.model:
            self.price_tiers = look_up(engine.provider, engine.model)
        self.worst = self.price_tiers
        if self.price_tiers and self.is_capped and isinstance(engine, Model):
            tiers = tuple((above, engine.hold_to(price)) for above, price in self.price_tiers.tiers)
            self.worst = replace(self.price_tiers, tiers=tiers, unlimited_tokens=engine.unlimited_tokens)
        elif self.is_capped and isinstance(engine, Model) and engine.most_assumed:
            self.worst = PriceTiers(((0, engine.most_assumed),))

    @property
    def has_owners_price(self) -> bool:
        return self.name in self.options.prices

    def reprice(self, model: str) -> PriceTiers | None:
        """Switch to the price of the model that answered, unless the owner set a price. Return the current price."""
        if model != self._priced_model and not self.has_owners_price and self.engine.provider:
            self._priced_model = model
            if found := look_up(self.engine.provider, model):
                self.price_tiers = self.worst = found
        return self.price_tiers

    def missing_flags(self) -> list[str]:
        """Return the flags that the user must add before this engine may be used."""
        options, flags = self.options, []
        if TIERS.index(self.tier) > TIERS.index(options.sensitivity):
            flags.append(f"--sensitivity {self.tier}")
        if self.is_external and not options.enable_external:
            flags.append("--enable-external")
        if self.is_external and self.billing == "metered" and not options.yes_metered:
            flags.append("--yes-metered")
        return flags

    def refusal(self) -> str:
        """Return why this run may not use the engine, with the remedy, or an empty string."""
        return self._policy_refusal() or self._cap_refusal()

    def _policy_refusal(self) -> str:
        options, engine = self.options, self.engine
        if self.pool in map(pool_of, options.disabled):
            return f"{self.pool} is turned off. Take it out of `disabled` in your settings, or FLEET_DISABLED_POOLS."
        if self.is_external and options.no_redact:
            return f"{self.name} is external, and --no-redact turns external engines off. Leave that flag out."
        if flags := self.missing_flags():
            kind = "is external" if self.is_external else "sends work off this machine"
            return f"{self.name} {kind}. To allow that, add {' '.join(flags)}."
        if engine.acts_alone and (rules := options.rule_set.unenforceable_on_workers(that_ask=engine.asks_permission)):
            remedy = "Use a model API, or mark the rule `models_only: true`"
            return f"{self.name} runs its own tools, so the rule {rules[0]} cannot be enforced on it. {remedy}."
        if options.rule_set.ring == 3 and not engine.can_forgo_shell:
            return f"{self.name} cannot be kept from running commands, as ring 3 demands. Use another engine."
        return options.constitution.refusal(self.name)

    def _cap_refusal(self) -> str:
        engine = self.engine
        if self.is_capped and not engine.keeps_budget:
            return f"{self.name} bills by the token and cannot be stopped at a cap. Use another engine, or no cap."
        needs_price = isinstance(engine, Model) or (
            isinstance(engine, Worker) and not (engine.stops_itself or engine.learns_price)
        )
        return self.unknown_price() if self.is_capped and needs_price and not (self.price_tiers or self.worst) else ""

    def unknown_price(self) -> str:
        remedy = f"add `prices: {{{self.name}: {{input: USD, output: USD}}}}` to your settings"
        return f"A cap cannot hold for {self.name}: its price is unknown. Check its name, or {remedy}."
