"""Find the packages of a workspace whose root script only runs the same script in each of them."""

import re
from collections.abc import Collection
from pathlib import Path

from truefleet.proof.languages.files import document, listed

# Without options that choose packages.
_IN_EACH_PACKAGE = re.compile(
    r"(?:(?:npx |yarn |pnpm )?lerna run|pnpm(?=.* (?:-r|--recursive)\b)"
    r"|npm(?=.* (?:-ws|--workspaces)\b)|yarn workspaces)"
    r"(?: (?:run|foreach|-[rAptv]+|-ws|--(?:recursive|workspaces|if-present|stream|parallel|all|no-bail|topological))"
    r"| (?P<script>\w[\w:-]*))+"
)


def fanned_out(folder: Path, step: str, packages: Collection[Path]) -> tuple[str, list[Path]]:
    """Return the script that `step` runs in each package of the workspace in `folder`, and those packages.

    Return no packages for any other step, or if Nx may run other tasks first.
    """
    found = _IN_EACH_PACKAGE.fullmatch(step)
    if not (found and found["script"]) or (folder / "nx.json").exists():
        return "", []
    manifest = document(folder / "package.json")
    patterns = (
        listed(document(folder / "lerna.json"), "packages") * ("lerna" in step)
        or listed(document(folder / "pnpm-workspace.yaml"), "packages")
        or listed(manifest, "workspaces", "packages")
        or listed(manifest, "workspaces")
    )
    members: set[Path] = set()
    for pattern in map(str, patterns):
        matched = {each for each in packages if _matches(each.relative_to(folder), pattern.removeprefix("!"))}
        members = members - matched if pattern.startswith("!") else members | matched
    return found["script"], sorted(members - {folder})


def _matches(place: Path, pattern: str) -> bool:
    expression = re.escape(Path(pattern).as_posix()).replace(r"\*\*/", "(.*/)?").replace(r"\*\*", ".*")
    return bool(re.fullmatch(expression.replace(r"\*", "[^/]*"), place.as_posix()))
