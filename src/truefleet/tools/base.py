"""Define a tool. Its fields are the arguments, and its docstring is what the model reads."""

from typing import ClassVar, Literal, Self

import msgspec

from truefleet.core.chat import ToolSpec
from truefleet.tools.desk import Desk

LONGEST_RESULT = 20_000  # characters


class Tool(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    name: ClassVar[str]
    effect: ClassVar[Literal["read", "idempotent", "unsafe"]] = "read"
    counts_as: ClassVar[str] = ""  # the name of another tool whose rules also apply to this one
    is_for_readers: ClassVar[bool] = False  # read-only agents may use it: it changes none of the project's files
    # It opens files only through `files.py`, so that background commands need not be stopped before it runs.
    is_safe_beside_commands: ClassVar[bool] = False
    is_local: ClassVar[bool] = False  # its result comes from the project or the sandbox: no need to screen it offline
    covered_by: ClassVar[str] = ""  # if the agent has that tool, this one is offered only if its instructions name it

    @classmethod
    def spec(cls) -> ToolSpec:
        schema = msgspec.json.schema(cls)["$defs"][cls.__name__]
        del schema["title"]
        return ToolSpec(cls.name, schema.pop("description"), schema)

    @classmethod
    def parse(cls, arguments: str) -> Self:
        """Parse the arguments of a call, or raise `msgspec.DecodeError`."""
        return msgspec.json.decode(arguments or "{}", type=cls, strict=False)

    async def run(self, desk: Desk) -> str:
        """Run the tool and return its result. Raise `ToolError` for a failure that the model should see."""
        raise NotImplementedError

    def is_from_outside(self, desk: Desk) -> bool:
        """Return whether the result may hold text from outside the project.

        Called only when screening finds a match.
        """
        return True

    def witness(self, desk: Desk) -> str:
        """Return the state to record before the tool acts. After an interruption, `recover` receives that state."""
        return ""

    def recover(self, desk: Desk, witness: str) -> str | None:
        """Return the result of an interrupted call, or None to make the call again."""
        return None

    def subject(self, desk: Desk) -> str:
        """Return the text that rules are matched against. A path is resolved, and relative to the project's root."""
        if (path := getattr(self, "path", getattr(self, "directory", None))) is None:
            return "".join(str(getattr(self, field)) for field in self.__struct_fields__[:1])
        return "" if "\0" in path else desk.name_of(path) or path


class Unsafe(Tool, frozen=True):
    effect = "unsafe"

    def recover(self, desk: Desk, witness: str) -> str:
        return "The run was interrupted during this call, so its outcome is unknown. Check before you repeat it."
