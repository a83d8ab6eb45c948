"""A custom adapter: a bash file TYPE.sh with up to six functions `adapter_TYPE_NAME`."""

import asyncio
import contextlib
import json
from pathlib import Path
from typing import get_args

import msgspec

from truefleet.core.fleet_config import Json, Target
from truefleet.engines.http import ProbeClient
from truefleet.ops.adapters import About, Adapter
from truefleet.ops.probe_result import NOT_FOUND, ProbeResult, Status, adapter_seconds, output_of

UNDEFINED = 125
# The config entry goes on stdin, since an argument would show its token in the process list. A file with a byte order
# mark or CRLF is cleaned and evaluated; any other is sourced, so that it can find the files next to it.
CALL = f"""IFS= read -r _entry; FLEET_ADAPTER_TIMEOUT=$3; _name=$2
_saved=$(<"$1"); _clean=${{_saved#$'\\xef\\xbb\\xbf'}}; _clean=${{_clean//$'\\r'/}}
if [ "$_clean" = "$_saved" ]; then . "$1"; else eval "$_clean"; fi >&2
declare -F "$_name" >/dev/null || exit {UNDEFINED}; ("$_name" "$_entry"); exit 0"""


class ShellAdapter(Adapter):
    """An adapter defined by a bash file. A built-in adapter of the same name supplies any missing functions."""

    def __init__(self, web: ProbeClient, file: Path, built_in: Adapter | None) -> None:
        super().__init__(web)
        self.file = file
        self.built_in = built_in

    async def about(self) -> About:
        defaults = await self.built_in.about() if self.built_in else About("", "unknown", ())
        description, mode, required = await asyncio.gather(*map(self._call, ("describe", "verified", "required")))
        keys = defaults.required if required is None else tuple(required.split())
        return About(description or defaults.description, mode or defaults.mode, keys)

    async def health(self, target: Target) -> ProbeResult:
        text = await self._call("health", target)
        if text is None and self.built_in:
            return await self.built_in.health(target)
        reply = self._object("health", text)
        if (status := reply.get("status")) not in get_args(Status):
            raise ValueError(f"{self.file.name} gave the status {str(status)[:40]!r}, which is not a known one")
        known: Status = reply["status"]
        return ProbeResult(
            known, str(reply.get("message") or ""), str(reply.get("code", "")), reply.get("verified") is True
        )

    async def info(self, target: Target) -> Json:
        text = await self._call("info", target)
        return await self.built_in.info(target) if text is None and self.built_in else self._object("info", text)

    async def version(self, target: Target) -> str:
        text = await self._call("version", target)
        if text is None and self.built_in:
            return await self.built_in.version(target)
        return str(self._object("version", text).get("version") or "")

    async def _call(self, function: str, target: Target | None = None) -> str | None:
        """Call one of the file's functions. Return its output, or None if it is not defined."""
        entry, name = json.dumps(target.entry) if target else "", f"adapter_{self.file.stem}_{function}"
        argv = ("bash", "-c", CALL, "adapter", str(self.file), name, f"{adapter_seconds():g}")
        done = await output_of(*argv, stdin=f"{entry}\n".encode())
        if done.code == NOT_FOUND:
            raise ValueError(f"{self.file.name} needs bash: {done.error_text}")
        return None if done.code == UNDEFINED else done.text

    def _object(self, function: str, text: str | None) -> Json:
        name = f"adapter_{self.file.stem}_{function}"
        if text is None:
            raise ValueError(f"{self.file} does not define {name}. Check it with `bash -n`")
        for candidate in (text, text.rpartition("\n")[2]):
            with contextlib.suppress(ValueError, RecursionError):
                return msgspec.json.decode(candidate, type=Json)
        raise ValueError(f"{name} printed no JSON object")
