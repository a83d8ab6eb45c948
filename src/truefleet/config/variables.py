"""Read settings from the environment and from env files. The environment overrides the files."""

import os
import re
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from truefleet.core.errors import UsageError
from truefleet.core.home import config_dir, fleetfuse_dir
from truefleet.core.option_scope import unmarked
from truefleet.core.options import EngineOptions, Options

# Maps each variable to an option, or to POOL.OPTION. Lists are comma-separated.
VARIABLES = {
    "TRUEFLEET_SANDBOX": "sandbox",
    "TRUEFLEET_FLEET": "fleet",
    "TRUEFLEET_EXAMINER": "examiner",
    "TRUEFLEET_OTLP_ENDPOINT": "otlp_endpoint",
    "FLEET_DISABLED_POOLS": "disabled",
    "FLEET_EXTERNAL_PREFERENCE": "external_preference",
    "FLEET_TRUST_WINDOW_HOURS": "trust_window_hours",
    "FLEET_RETURN_MODE": "return_mode",
    "FLEET_MAX_RETURN_CHARS": "summary_chars",
    "FLEET_SYNTH_MAX_CHARS_PER_RESULT": "digest_chars",
    "FLEET_OPENROUTER_MODELS": "openrouter.models",
    "FLEET_OPENROUTER_MONTHLY_USD": "openrouter.monthly_usd",
    "FLEET_VIAPI_MODELS": "viapi.models",
    "FLEET_VIAPI_MONTHLY_USD": "viapi.monthly_usd",
    "FLEET_JIMMY_MODELS": "litellm.models",
    "FLEET_GROK_PRESET": "grok.preset",
    "FLEET_GROK_CMD": "grok.command",
    "FLEET_CODEX_CMD": "codex.command",
    "FLEET_GLOBAL_GROK": "grok.slots",
    "FLEET_GLOBAL_CODEX": "codex.slots",
    "FLEET_GLOBAL_OR": "openrouter.slots",
}
LISTS = ("disabled", "fleet", "models")
OUR_VARIABLES = r"(?i)(true)?fleet_\w+|\w+_(api_key|base_url)"  # matched in any letter case
LARGEST_FILE = 1 << 20  # bytes


def env_files() -> list[Path]:
    """Return the env files: ours, which `setup` writes, then FleetFuse's."""
    return [config_dir() / "env", fleetfuse_dir() / "env"]


def load_env_files() -> None:
    """Load the env files into the environment, which is where engines read their keys."""
    for file in filter(Path.is_file, env_files()):
        from dotenv import dotenv_values

        if file.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{file} is larger than {LARGEST_FILE >> 20} MB. Is it the right file?")
        try:
            given = dotenv_values(file, interpolate=False, encoding="utf-8-sig")
            ours = {name.upper(): value for name, value in given.items() if re.fullmatch(OUR_VARIABLES, name)}
            for name, value in (ours | given).items():
                if value is not None:
                    os.environ.setdefault(name, value)
        except ValueError:
            raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def apply(values: dict[str, Any]) -> None:
    """Set `values`, which are fields of `Options`, from the variables."""
    for name, target in VARIABLES.items():
        if text := os.environ.get(name, "").strip():
            pool, _, key = target.rpartition(".")
            given: object = [part.strip() for part in text.split(",") if part.strip()] if key in LISTS else text
            kind = EngineOptions if pool else Options
            if (choices := _choices(kind, key)) and (given := text.lower()) not in choices:
                raise UsageError(f"{name} has a wrong value: {text!r} is not one of {', '.join(choices)}.")
            try:
                value = getattr(msgspec.convert({key: given}, kind, strict=False), key)
            except msgspec.ValidationError as error:
                raise UsageError(f"{name} has a wrong value: {str(error).partition(' - at')[0]}.") from None
            if pool:
                pools = values.setdefault("engine_options", {})
                pools[pool] = msgspec.structs.replace(pools.get(pool, EngineOptions()), **{key: value})
            else:
                values[key] = (*values.get(key, ()), *value) if key in ("disabled", "fleet") else value


def _choices(kind: type[msgspec.Struct], key: str) -> tuple[str, ...]:
    hint = unmarked(kind.__annotations__[key])
    return next((get_args(each) for each in (hint, *get_args(hint)) if get_origin(each) is Literal), ())
