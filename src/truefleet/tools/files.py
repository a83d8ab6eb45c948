"""Tools that read and change single files."""

import contextlib
import hashlib
import itertools
import os
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from truefleet.core import images
from truefleet.core.errors import ToolError
from truefleet.core.text import some
from truefleet.tools import open_nofollow
from truefleet.tools.base import LONGEST_RESULT, Tool
from truefleet.tools.desk import Desk
from truefleet.tools.text_file import TextFile, nearest

LARGEST_FILE = 20 << 20  # bytes
MAX_LINES = 2000


def content_of(desk: Desk, file: Path) -> bytes:
    with open_nofollow.reading(file) if desk.has_background else file.open("rb", buffering=0) as opened:
        if os.fstat(opened.fileno()).st_size > LARGEST_FILE:
            raise ToolError(f"{file.name} is larger than {LARGEST_FILE >> 20} MB, too large for the file tools.")
        return opened.read()


def text_of(desk: Desk, file: Path) -> str:
    if "\0" in (text := TextFile.of(content_of(desk, file)).shown):
        raise ToolError(f"{file.name} is not a text file.")
    return text


def page(text: str, start: int, *, room: int, most: int = MAX_LINES, column: int = 1, is_numbered: bool = False) -> str:
    """Return the lines from `start` on that fit in `room` characters, and say how to read on."""
    lines = text.split("\n")
    wanted = lines[start - 1 :][:most]
    wanted[:1] = [first[column - 1 :] for first in wanted[:1]]
    if wanted and len(wanted[0]) > room:
        rest = f"startLine {start} and startColumn {column + room}"
        return f"{wanted[0][:room]}\n[This line has {len(wanted[0]) - room} more characters. Read on with {rest}.]"
    fitting = sum(size <= room for size in itertools.accumulate(len(line) + 1 for line in wanted))
    shown = wanted[: fitting or 1]
    following = start + len(shown)
    if is_numbered:
        shown = [f"{at}\t{line}" for at, line in enumerate(shown, start) if line or at < len(lines)]
    if any(lines[following - 1 :]):
        return "\n".join([*shown, f"[The file has {len(lines)} lines. Read on with startLine {following}.]"])
    return "\n".join(shown) or "[There is no text here.]"


class ReadFile(Tool, frozen=True):
    """Read a text file, or maxLines of it from startLine on. It also shows a PNG, JPEG, GIF or WebP image."""

    name = "read_file"
    is_safe_beside_commands = True
    path: str
    start_line: Annotated[int, Meta(ge=1)] = 1
    max_lines: Annotated[int, Meta(ge=1)] = MAX_LINES
    start_column: Annotated[int, Meta(ge=1)] = 1
    line_numbers: bool = False

    async def text(self, desk: Desk, file: Path) -> str:
        return text_of(desk, file)

    async def run(self, desk: Desk) -> str:
        file = desk.readable(self.path)
        if self.path.lower().endswith(images.SUFFIXES):
            return self._show(desk, file)
        return page(
            desk.redacted(await self.text(desk, file)),
            self.start_line,
            room=desk.config.read_chars or LONGEST_RESULT,
            most=self.max_lines,
            column=self.start_column,
            is_numbered=self.line_numbers,
        )

    def is_from_outside(self, desk: Desk) -> bool:
        return not desk.is_own(self.path)

    def _show(self, desk: Desk, file: Path) -> str:
        if not desk.sees_images:
            raise ToolError("An image cannot be scrubbed, so an external engine sees one only at sensitivity low.")
        try:
            desk.images.append(images.keep(content_of(desk, file)))
        except ValueError as error:
            raise ToolError(f"{self.path} cannot be shown: {error}.") from None
        return "The image follows."


class Edit(Tool, frozen=True):
    """Base class of file edits. An edit is atomic, so a changed hash shows that an interrupted one happened."""

    effect: ClassVar[Literal["idempotent"]] = "idempotent"
    is_safe_beside_commands = True
    is_local = True
    path: str

    def witness(self, desk: Desk) -> str:
        try:
            return hashlib.sha256(content_of(desk, desk.writable(self.path))).hexdigest()
        except (ToolError, OSError):
            return ""

    def recover(self, desk: Desk, witness: str) -> str | None:
        return None if self.witness(desk) == witness else f"Changed {self.path}."


class WriteFile(Edit, frozen=True):
    """Create a file, or replace all that it holds."""

    name = "write_file"
    content: str

    async def run(self, desk: Desk) -> str:
        file = desk.writable(self.path)
        before = TextFile.of(content_of(desk, file) if file.exists() else b"")
        if desk.screened(self.path, shown := before.shown) != shown:
            raise ToolError(f"Lines of {self.path} are withheld from you, and would be lost. Use patch_file.")
        replace_file(desk, file, before.rewritten(desk.restored(self.content, shown.encode())))
        return f"Wrote {self.path}."


class PatchFile(Edit, frozen=True):
    """Replace oldText with newText. It must occur exactly once in the file, unless you give replaceAll."""

    name = "patch_file"
    old_text: str
    new_text: str
    replace_all: bool = False

    async def run(self, desk: Desk) -> str:
        file = desk.writable(self.path)
        before = TextFile.of(content_of(desk, desk.readable(self.path)))
        old, new = (desk.restored(text, before.shown.encode()) for text in (self.old_text, self.new_text))
        if not old and before.text:
            raise ToolError("oldText is empty. Give the text to replace, or use write_file.")
        if not (found := before.find(old)):
            hint = nearest(desk.screened(self.path, desk.redacted(before.shown)), self.old_text)
            raise ToolError(f"oldText occurs 0 times in {self.path}. {hint}")
        lines = some([str(before.text.count("\n", 0, each.start()) + 1) for each in found[:100]], 10)
        if len(found) > 1 and not self.replace_all:
            advice = "Give more of the text around it, or replaceAll."
            raise ToolError(f"oldText occurs {len(found)} times in {self.path}, at lines {lines}. {advice}")
        replace_file(desk, file, before.replaced([each.span() for each in found], new))
        return f"Patched {self.path}" + (f" in {len(found)} places." if len(found) > 1 else f" at line {lines}.")


class DeleteFile(Edit, frozen=True):
    """Delete a file."""

    name = "delete_file"

    async def run(self, desk: Desk) -> str:
        desk.writable(self.path)
        named = Path(self.path)
        entry = desk.locate(str(named.parent)) / named.name  # a link itself, not its target
        desk.require_writable(self.path, entry)
        _show_edit(desk, entry, b"")
        with open_nofollow.folder_of(entry) as folder:
            os.unlink(entry.name, dir_fd=folder)
        return f"Deleted {self.path}."


def replace_file(desk: Desk, file: Path, content: bytes) -> None:
    assert desk.room
    draft = desk.room.spool / "draft"
    draft.unlink(missing_ok=True)
    draft.write_bytes(content)
    _show_edit(desk, file, content)
    with open_nofollow.folder_of(file, create=True) as folder:
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(os.stat(file.name, dir_fd=folder, follow_symlinks=False).st_mode & 0o777)
        os.replace(draft, file.name, dst_dir_fd=folder)


def _show_edit(desk: Desk, file: Path, content: bytes) -> None:
    if desk.services.show_edit and not file.is_symlink():
        with contextlib.suppress(ToolError):
            desk.services.show_edit(desk.inside(file) or "", content_of(desk, file) if file.exists() else b"", content)
