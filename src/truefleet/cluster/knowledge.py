"""Send a job what the knowledge tools need: the user's files, and what is remembered about them."""

from pathlib import Path
from typing import Self

from msgspec import Struct

from truefleet.core.home import knowledge_dir
from truefleet.flows.context import RunContext
from truefleet.knowledge.location import Location
from truefleet.knowledge.memory import AgentDraft, LearnedSkill, Memory, ObjectiveAttempt
from truefleet.tools.knowledge import REMOTE_PROJECT
from truefleet.workspace.copy import discard
from truefleet.workspace.project import Project


class KnowledgeSnapshot(Struct, frozen=True):
    drafts: list[AgentDraft]  # of every tier: they hold no text, and only say which pages to hide
    recipes: list[LearnedSkill]
    efforts: list[ObjectiveAttempt]

    @classmethod
    def of(cls, run: RunContext) -> Self:
        memory = Memory(Location(run.workspace.project, run.options.sensitivity))
        approved = [each for each in memory.all(LearnedSkill) if each.is_approved]
        return cls(memory.all(AgentDraft, of_any_tier=True), approved, memory.all(ObjectiveAttempt))

    def install(self, run: RunContext, owners_tree: str) -> None:
        """Install the snapshot in a job's local run, in a copy that no agent can write to."""
        assert run.start
        copy = run.workspace.copy("(owner)", run.start)
        copy.check_out(owners_tree)
        (run.workspace.folder / REMOTE_PROJECT).symlink_to(copy.root)
        Memory(Location(Project.find(copy.root))).put(*self.drafts, *self.recipes, *self.efforts)


def remove_snapshot(run_folder: Path) -> None:
    if (lent := run_folder / REMOTE_PROJECT).is_symlink():
        discard(knowledge_dir(str(lent.resolve())), lent)
