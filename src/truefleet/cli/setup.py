"""The `setup` command."""

import asyncio
import os
import sys
from collections.abc import Sequence

import click
from msgspec import Struct

from truefleet.cli import flags
from truefleet.cli.terminal import can_ask, dim, emit, line, safe, say
from truefleet.install import installer
from truefleet.install.doctor import try_engine
from truefleet.install.pools import EXTERNAL, ROUTED
from truefleet.install.saved_choices import listed
from truefleet.install.setup import FLEET
from truefleet.install.setup import setup as save_setup
from truefleet.install.setup_options import Offer, offers

# Each of setup's flags, with its variable, its value's name and its help.
SAVED = {
    "openrouter_key": ("OPENROUTER_API_KEY", "KEY", "With -, a line of stdin, which other users cannot see."),
    "viapi_key": ("VIAPI_API_KEY", "KEY", "Also takes -. If both keys are -, OpenRouter's line comes first."),
    "openrouter_models": ("FLEET_OPENROUTER_MODELS", "A,B", "Pin these models."),
    "openrouter_monthly_usd": ("FLEET_OPENROUTER_MONTHLY_USD", "USD", "A monthly cap; empty for none."),
    "viapi_base": ("FLEET_VIAPI_BASE", "URL", "Viapi's address."),
    "viapi_models": ("FLEET_VIAPI_MODELS", "A,B", "Viapi's models."),
    "viapi_monthly_usd": ("FLEET_VIAPI_MONTHLY_USD", "USD", "A monthly cap; empty for none."),
    "examiner": ("TRUEFLEET_EXAMINER", "E", "An engine that tests every change without seeing it; empty for none."),
    "jimmy_models": ("FLEET_JIMMY_MODELS", "A,B", "The models of your LiteLLM proxy."),
}


@click.command()
@click.option("--non-interactive", is_flag=True, help="Ask nothing, and save only what the flags give.")
@click.option(
    "--engine",
    "engines",
    multiple=True,
    metavar="E",
    help="Let runs use this engine without its being named; repeatable.",
)
@click.option("--enable", metavar="A,B", help="The pools that are on. The other CLIs and external pools go off.")
@flags.together(
    *(click.option(f"--{flag.replace('_', '-')}", metavar=value, help=text) for flag, (_, value, text) in SAVED.items())
)
@click.option("--external-preference", type=click.Choice(["openrouter", "viapi"]), help="The pool that is tried first.")
@click.option("--install-deps", is_flag=False, flag_value="all", metavar="[A,B]", help="Install these extras, or all.")
@flags.as_json
def setup(
    non_interactive: bool,
    engines: tuple[str, ...],
    enable: str | None,
    install_deps: str | None,
    as_json: bool,
    **given: str | None,
) -> int:
    """Find and choose engines, save their keys in a private file, and try them. What you leave out stays as it is."""
    names = {flag: variable for flag, (variable, *_) in SAVED.items()}
    names["external_preference"] = "FLEET_EXTERNAL_PREFERENCE"
    values = {name: _value(flag, value) for flag, name in names.items() if (value := given[flag]) is not None}
    enabled = None if enable is None else listed(enable)
    chosen, to_try = list(engines) or None, [] if non_interactive or as_json else list(engines)
    if not (non_interactive or values or install_deps or engines or enabled is not None):
        if not can_ask():
            raise click.UsageError("There is no terminal to ask at. Give --non-interactive, and your choices as flags.")
        answers = _ask_questions()
        enabled, values, chosen, to_try = answers.enabled, answers.values, answers.named, answers.to_try
    extras = list(installer.extras()) if install_deps == "all" else listed(install_deps or "")
    saved = save_setup(values, enabled=enabled, extras=extras, engines=chosen)
    if as_json:
        emit(saved)
        return 0
    off = [f"Turned off: {', '.join(saved.off)}."] if saved.off else []
    say(safe("\n".join([f"Saved {saved.file}, which only you can read.", *off, *saved.notes])))
    return _try_engines(to_try)


def _try_engines(engines: Sequence[str]) -> int:
    """Ask each engine one tiny question, and say what to do next. Return the exit code."""
    has_failed = False
    for engine in engines:
        say(dim(f"Trying {line(engine)}..."), err=True)
        found = asyncio.run(try_engine(engine))
        has_failed |= found.status != "ok"
        say(
            f"{line(engine)} answers."
            if found.status == "ok"
            else f"{line(engine)} does not work: {line(found.remedy, 800)}"
        )
    if has_failed:
        say("Fix that, and run `truefleet setup` again.")
    elif any(each.partition(":")[0] not in EXTERNAL for each in engines):
        say('Now go to a project, and type `truefleet run "fix the failing test"`, or `truefleet` for a chat.')
    else:
        say("`truefleet doctor` checks that all is ready.")
    return int(has_failed)


def _value(flag: str, given: str) -> str:
    if not flag.endswith("_key"):
        return given
    if given == "-":
        given = click.prompt(SAVED[flag][0], hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
        if not given.strip():
            raise click.UsageError(f"stdin has no line for --{flag.replace('_', '-')}.")
    return given.strip()


class Answers(Struct):
    enabled: list[str] = []  # pools that routing may choose
    named: list[str] = []  # engines that routing may use only because they are saved
    usable: list[str] = []  # the working engines from both lists
    to_try: list[str] = []
    values: dict[str, str] = {}


def _ask_questions() -> Answers:
    answers, everything = Answers(), {each.pool.name: each for each in asyncio.run(offers())}
    saved = listed(os.environ.get(FLEET, ""))
    say("Enter keeps what is there. A key is not shown as you type.", err=True)
    for name, offer in everything.items():
        is_on = offer.pool.state != "off" and (name in ROUTED or bool(offer.pool.engines) or "free" in offer.found)
        if offer.must_install and offer.pool.state != "off":
            answers.enabled.append(name)  # so that a CLI that is installed later needs no second setup
        elif offer.pool.engines and name not in ROUTED and not set(offer.pool.engines) & set(saved):
            say(dim(f"{line(', '.join(offer.pool.engines))}: named in your settings."), err=True)
        elif offer.found and click.confirm(f"Use {name} ({offer.found})?", is_on, err=True):
            _add_engine(offer, answers)
    others = [name for name, offer in everything.items() if not offer.found]
    say(f"Other engines: {', '.join(others)}.", err=True)
    choice, question = click.Choice([*everything, "none"]), "Add one?"
    while (name := click.prompt(question, "none", type=choice, show_choices=False, err=True)) != "none":
        _add_engine(everything[name], answers)
    answers.values |= _offer_examiner([each for each in answers.usable if each not in EXTERNAL])
    names = line(", ".join(answers.usable))
    if names and click.confirm(f"Try {names} with one tiny question, which a metered engine bills?", True, err=True):
        answers.to_try = answers.usable
    return answers


def _add_engine(offer: Offer, answers: Answers) -> None:
    """Ask for what the engine needs, and add it to the answers."""
    name = offer.pool.name
    for variable, question in offer.questions.items():
        if typed := click.prompt(f"  Its {question}", "", question == "key", show_default=False, err=True).strip():
            answers.values[variable] = typed
    if name in ROUTED:
        answers.enabled.append(name)
        if not offer.questions and offer.pool.access != "ready":
            say(f"  {line(offer.pool.remedy, 400)}", err=True)
            return
        if offer.questions:
            say(dim("  It is external, so a run needs --enable-external, --yes-metered and --sensitivity."), err=True)
    else:
        if len(offer.choices) > 1:
            say(dim(f"  It has {line(', '.join(offer.choices), 400)}."), err=True)
        if offer.argument:
            default = line(offer.choices[0]) if offer.choices else None
            name += ":" + click.prompt(f"  Its {offer.argument}", default, err=True).strip()
        answers.named.append(name)
    answers.usable.append(name)


def _offer_examiner(engines: list[str]) -> dict[str, str]:
    """If the user has two or more engines, ask whether one should write tests for each change."""
    if len(engines) < 2:
        return {}
    say("A second engine can test each change without seeing it. That costs one more turn a run.", err=True)
    saved = os.environ.get("TRUEFLEET_EXAMINER") or "none"
    choices = click.Choice(list(dict.fromkeys([*engines, saved, "none"])))
    chosen = click.prompt("Which should be the examiner?", saved, type=choices, err=True)
    return {} if chosen == saved else {"TRUEFLEET_EXAMINER": "" if chosen == "none" else chosen}
