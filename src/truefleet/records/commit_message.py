"""Write a commit message from an agent's summary, in the style of the project's log."""

import re
import textwrap
from collections.abc import Sequence

from truefleet.core.code_fences import blocks, prose
from truefleet.core.text import clip, safe
from truefleet.workspace.git import Git
from truefleet.workspace.project import Project

WIDTH = 72
LONGEST_BODY = 2000
SAMPLED = 30  # how many recent commit subjects to read
CONVENTIONAL = r"[a-z]+(\([^)]*\))?!?: "
# What git or a forge would act on: trailers, words that close an issue, and marks that skip CI.
TRAILER = r"(?mi)^[ \t]*(truefleet-[\w-]+|[\w-]+-by|skip-checks):.*\n?"
CLOSING = r"(?i)\b(?:clos|fix|resolv|implement)(?:e|es|ed|s|ing)?:?\s+(?=(?:[\w./-]+)?#\d|https?://\S+/issues/\d)"
SKIPS_CI = r"(?i)\[(?:(?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]"


def recent_subjects(project: Project) -> list[str]:
    if not project.git_dir:
        return []
    log = Git(project.root).attempt("log", f"-{SAMPLED}", "--no-merges", "--no-show-signature", "--format=%s")
    return log.stdout.decode(errors="replace").splitlines()


def message(task: str, summary: str, subjects: Sequence[str]) -> tuple[str, str]:
    """Return a subject and a body. If the summary has no usable subject, use the task's first line."""
    written = next((block.body for block in blocks(summary) if block.info == "commit"), None)
    first, _, rest = without_directives(written or prose(summary)).strip().partition("\n")
    heading = first.strip("#*` ")
    if not (written or _is_subject(heading, rest)):
        heading, rest = without_directives(task).lstrip("# \n").partition("\n")[0], f"{first}\n{rest}"
    is_empty = len(rest.split()) < 4  # such as "Done."
    return _styled(heading or "Do the task", subjects), "" if is_empty else _wrapped(clip(rest.strip(), LONGEST_BODY))


def without_directives(text: str) -> str:
    """Return `text` without anything that git or a forge would take for an instruction."""
    return re.sub(CLOSING, "see ", re.sub(SKIPS_CI, "", re.sub(TRAILER, "", safe(text))))


def _is_subject(line: str, rest: str) -> bool:
    is_report = re.match(r"(?i)(i|i've|i have|done|all|here|the|it|this|summary)\b", line) or line.endswith(":")
    return len(line.split()) >= 3 and len(line) <= WIDTH and not is_report and not rest.partition("\n")[0].strip()


def _styled(subject: str, subjects: Sequence[str]) -> str:
    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.match(pattern, each)) for each in subjects) > len(subjects)

    prefix = found[0] if (found := re.match(CONVENTIONAL, subject)) else ""
    words = subject.removeprefix(prefix).rstrip(". ") or subject
    if not prefix and mostly(CONVENTIONAL):
        prefix = "fix: " if re.match(r"(?i)(fix|correct|repair|handle|prevent)", words) else "feat: "
    if re.match(r"[A-Za-z][a-z]+\b(?![.(])", words):  # a plain word, not an identifier
        words = (words[0].lower() if mostly(rf"(?>({CONVENTIONAL})?)[a-z]") else words[0].upper()) + words[1:]
    return textwrap.shorten(prefix + words, WIDTH, placeholder="...")


def _wrapped(body: str) -> str:
    def wrap(line: str) -> str:
        indent = "  " if line.startswith(("- ", "* ")) else ""
        return textwrap.fill(line, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)

    return re.sub(TRAILER, "", re.sub(r"\n{3,}", "\n\n", "\n".join(map(wrap, body.splitlines())))).strip()
