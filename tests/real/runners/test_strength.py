"""Probes and mutants, under runners that transform the code before they run it."""

import shutil

import pytest

from tests.real.runners.conftest import PACKAGES
from tests.support.project import Project

TAX = "export function tax(price: number): number {\n  if (price < 0)\n    throw new Error()\n  return price / 5\n}\n"
SOURCES = {
    "vitest run": ("ts", TAX, "import { expect, test } from 'vitest'\nimport { tax } from './tax'\n"),
    "jest": (
        "js",
        TAX.replace(": number", "").replace("export ", "exports.tax = "),
        "jest.mock('fs')\nconst { tax } = require('./tax')\n",
    ),
}


@pytest.mark.parametrize("runner", SOURCES)
def test_an_exact_test_pins_the_line_and_a_loose_one_does_not(tmp_path, runner):
    ending, source, imports = SOURCES[runner]
    project = Project(tmp_path, {"package.json": "{}", ".gitignore": "node_modules\n", "a.test.js": ""})
    project.commit({"a.test.js": f"{imports.splitlines()[0]}\ntest('old', () => {{}})\n"})
    shutil.copytree(PACKAGES, project.root / "node_modules", symlinks=True)
    for matcher, verdict, mark in (("toBe(10)", "proven", "pinned"), ("toBeGreaterThan(0)", "unbroken", "run")):
        test = f"{imports}test('tax', () => expect(tax(50)).{matcher})\n"
        project.write({f"tax.{ending}": source, f"tax.test.{ending}": test})
        done = project.truefleet("prove", "--check", f"node_modules/.bin/{runner}", "--json")
        assert done["verdict"] == verdict, done
        assert [each["mark"] for each in done["strength"]["lines"]] == ["run", "not run", mark]


def test_an_assertion_that_is_not_awaited_catches_a_mutant_and_a_varying_title_is_no_witness(tmp_path):
    old = "for (const each of 'ab') test(`${each} at ${Date.now()}`, () => {})\n"
    project = Project(tmp_path, {"package.json": "{}", ".gitignore": "node_modules\n", "a.test.js": old})
    shutil.copytree(PACKAGES, project.root / "node_modules", symlinks=True)
    test = "const { tax } = require('./tax')\ntest('tax', () => { expect(tax(50)).resolves.toBe(10) })\n"
    project.write({"tax.js": "exports.tax = async (price) => {\n  return price / 5\n}\n", "tax.test.js": test})
    done = project.truefleet("prove", "--check", "node_modules/.bin/jest", "--json")
    assert done["verdict"] == "proven", done
    assert {each["outcome"] for each in done["strength"]["mutants"]} == {"caught"}
