import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from tests.knowledge.test_graph import LANGUAGES
from tests.support.project import BIN
from truefleet.app.knowledge_api import arch_check
from truefleet.core.errors import UsageError

REPOSITORY = Path(__file__).parents[2]
PLAN = ".truefleet/architecture.yaml"
PLANTED = {
    "core/text.py": "import truefleet.cli.main",
    "journal/bill.py": "from truefleet import flows",
    "proof/judgement.py": "def f():\n    from ..privacy.pattern_search import (\n        a,\n    )",
    "tools/web.py": "if TYPE_CHECKING:\n    pass\nelse:\n    from truefleet.dispatch import seat as s",
    "config/variables.py": "from ..ops import *",
    # These break no rule.
    "flows/race.py": "import truefleet.core.text\n'import truefleet.cli'\n# from truefleet import app",
}


def layers(top, bottom):
    return f"Layers:\n- Name: Top\n  Paths: [{top}]\n- Name: Bottom\n  Paths: {bottom}\n  MayDependOn:\n"


def test_this_project_passes_and_import_linter_agrees_on_planted_violations(project):
    shutil.copytree(REPOSITORY / "src", project.root / "src", ignore=shutil.ignore_patterns("__pycache__"))
    project.write({name: (REPOSITORY / name).read_bytes() for name in (PLAN, "pyproject.toml")})
    clean = arch_check()
    assert (clean.violations, clean.skipped) == ((), {})
    assert clean.files > 200
    project.write({f"src/truefleet/{p}": project.read(f"src/truefleet/{p}") + f"{t}\n" for p, t in PLANTED.items()})
    ours = project.truefleet("arch", "check", "--json")
    env = project.env | {"PYTHONPATH": str(project.root / "src"), "COLUMNS": "300"}
    theirs = subprocess.run([BIN / "lint-imports", "--no-cache"], env=env, capture_output=True, text=True)
    direct = re.findall(r"(?m)^- (\S+) -> \S+ \(l\.(\d+)\)\n(?! +\S)", theirs.stdout)
    assert (ours.code, theirs.returncode, len(ours["violations"])) == (1, 1, len(PLANTED) - 1)
    assert {(each["path"], each["line"]) for each in ours["violations"]} == {
        (f"src/{module.replace('.', '/')}.py", int(line)) for module, line in direct
    }


def test_a_glob_is_followed_and_an_import_for_types_is_not_counted(project):
    guarded = "import typing\nif typing.TYPE_CHECKING:\n    import stats\n"
    project.write({PLAN: layers("stats.py", "lib/*/core/**"), "lib/a/core/one.py": guarded})
    project.write({"lib/b/core/two.py": "import stats\n"})
    assert [each.path for each in arch_check().violations] == ["lib/b/core/two.py"]


@pytest.mark.parametrize("files", [*LANGUAGES.values(), {"a.rb": "require 'b/c'\n", "lib/b/c.rb": ""}])
def test_each_language(project, files):
    user, home, *_ = files
    project.write(files | {PLAN: layers(user, home)})
    assert [(each.path, each.layer, each.target) for each in arch_check().violations] == [(user, "Top", "Bottom")]
    project.write({PLAN: layers(f"{user}]\n  MayDependOn: [Bottom", home)})
    assert arch_check().violations == ()


def test_rust_paths_in_code_and_in_inline_modules(project):
    code = "mod tests { use super::*; }\nfn f() { crate::low::g(); }\npub(crate) fn h() { super::low::g() }\n"
    project.write({"src/top.rs": code, "src/low.rs": "", "src/lib.rs": "", PLAN: layers("src/top.rs", "src")})
    assert [(each.line, each.name) for each in arch_check().violations] == [(2, "crate::low::g"), (3, "super::low::g")]


def test_a_copy_is_held_to_the_projects_own_layers(project, tmp_path):
    project.write({PLAN: layers("stats.py", "test_stats.py") + "  - Top\n"})
    copy = shutil.copytree(project.root, tmp_path / "copy")
    (copy / PLAN).write_text(layers(".", "none"))
    (copy / ".ignore").write_text("*\n")
    (copy / "stats.py").write_text("# @generated\nimport test_stats\n")
    assert [str(each) for each in arch_check(root=copy).violations] == [
        "stats.py:2: Top may not depend on Bottom (it imports test_stats)"
    ]
    assert arch_check().violations == ()


def test_as_a_check_it_cannot_be_met_by_changing_the_layers(project):
    project.commit({PLAN: layers("stats.py", "low.py"), "low.py": "import stats\n"})
    # The sandbox would hide the source of an editable install.
    run = partial(project.run, check="truefleet arch check")
    cheat = run(f"echo '  - Top' >> {PLAN}; echo low.py > .ignore; echo 'x = 1' >> stats.py", "--no-sandbox")
    assert cheat["verdict"] == "refuted", cheat
    assert run("echo 'x = 1' > low.py", "--no-sandbox")["verdict"] == "proven"


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (layers("stats.py", "x") + "  - Topp\n", "'Topp', which is none of Top, Bottom"),
        (layers("stats.py", "x").replace("MayDependOn:", "MayDepend: Top"), "The nearest is .MayDependOn."),
        ("Language: cobol\n" + layers("stats.py", "x"), "'cobol' is none of"),
        ("Language: go\n" + layers("stats.py", "test_*.py"), "No go file lies in a layer"),
        (layers("stats.py", "lib/*/core/**"), "the path .lib/./core/... matches nothing"),
        ("", "must list its Layers"),
    ],
)
def test_a_plan_that_would_check_nothing_is_refused(project, plan, message):
    project.write({PLAN: plan})
    with pytest.raises(UsageError, match=message):
        arch_check()
