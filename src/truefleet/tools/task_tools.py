"""Tools about the work as a whole: its diff, its checks, and a question for the owner."""

from collections.abc import Iterator

from truefleet.core.errors import ToolError
from truefleet.core.text import clip, unified_diff
from truefleet.core.threads import offload
from truefleet.tools.base import LONGEST_RESULT, Tool
from truefleet.tools.desk import Desk
from truefleet.tools.text_file import TextFile
from truefleet.workspace.diff import Diff

MAX_FILES = 200


class ShowDiff(Tool, frozen=True):
    """Show the whole change so far, or that under a path, as a diff. New files are included."""

    name = "show_diff"
    is_local = True
    path: str = ""

    async def run(self, desk: Desk) -> str:
        under, change = desk.name_of(self.path) if self.path else "", await desk.change()
        if under is None:
            raise ToolError(f"{self.path} is outside the project.")
        text = await offload(lambda: "\n".join(_diffs(desk, change, under)))
        advice = "\n[Give a path to see what is left out.]" * (len(text) > LONGEST_RESULT)
        return clip(text, LONGEST_RESULT) + advice or "Nothing has changed."


def _diffs(desk: Desk, change: Diff, under: str) -> Iterator[str]:
    """Yield each file's diff. Both sides are redacted whole, as a part of a secret would not be recognised."""
    papers = tuple(f"{path.rstrip('/')}/" for path in desk.config.kept_paths)
    changes = [each for each in change.changes if f"{each.path}/".startswith(under and f"{under}/")]
    changes = [each for each in changes if not f"{each.path}/".startswith(papers)]
    contents = change.read(side for each in changes[:MAX_FILES] for side in (each.before, each.after))
    for each in changes[:MAX_FILES]:
        try:
            sides = [TextFile.of(contents.get(side, b"") if side else b"").shown for side in (each.before, each.after)]
            is_shown = "\0" not in "".join(sides) and desk.rule_set.decide("read_file", each.path).action == "allow"
            text = unified_diff(each.path, *map(desk.redacted, sides)) if is_shown else ""
        except ToolError:
            text = ""
        yield (
            text
            or f"{each.path} {'has changed' if each.before and each.after else 'is new' if each.after else 'is gone'}."
        )
    if len(changes) > MAX_FILES:
        yield f"[{len(changes) - MAX_FILES} more files have changed.]"


class RunChecks(Tool, frozen=True):
    """Run the checks on a fresh checkout of your work, to learn before you finish whether it would be refused."""

    name = "run_checks"
    is_local = True
    effect = "idempotent"
    counts_as = "shell_run"

    async def run(self, desk: Desk) -> str:
        return await desk.services.try_checks((await desk.change()).head)


class AskOwner(Tool, frozen=True):
    """Ask the owner, and wait, perhaps for hours. Only for a decision that the project and the task cannot settle."""

    name = "ask_owner"
    is_local = True
    is_safe_beside_commands = True
    question: str

    async def run(self, desk: Desk) -> str:
        return await desk.services.ask_owner(desk.step, self.question)
