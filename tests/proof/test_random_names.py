"""Tests whose names are made at random are counted, and not matched by name."""

import pytest

from tests.support.project import FIXED, Project

pytestmark = pytest.mark.thorough

FUZZ = """import random, string, unittest
from stats import mean


class Fuzz(unittest.TestCase):
    pass


for _ in range(3):
    word = "".join(random.choices(string.ascii_lowercase, k=12))
    setattr(Fuzz, f"test_mean_{word}", lambda self: self.assertEqual(mean([2]), 2))
"""


@pytest.mark.parametrize(("count", "verdict"), [("3", "proven"), ("2", "refuted")])
def test_a_family_may_change_its_names_but_not_shrink(tmp_path, count, verdict):
    project = Project(tmp_path)
    project.commit({"test_fuzz.py": FUZZ})
    project.write({"stats.py": FIXED, "test_fuzz.py": FUZZ.replace("range(3)", f"range({count})")})
    done = project.truefleet("prove", "--check", "python -m pytest -q", "--json")
    assert done["verdict"] == verdict, done
