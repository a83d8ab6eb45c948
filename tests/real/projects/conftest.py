import os
from pathlib import Path

import pytest

from tests.support.project import Project

INSTALLED = (Path(__file__).parents[3] / ".real/projects").resolve()


class ToolProject(Project):
    """A project whose user has this group's tools on PATH."""

    def __init__(self, folder, files, sandbox):
        super().__init__(folder, files)
        self.home_folder = Path(self.env["HOME"])
        tools = [INSTALLED / "python/bin", INSTALLED / "node_modules/.bin", self.env["PATH"], INSTALLED / "conda/bin"]
        self.env |= {"PATH": os.pathsep.join(map(str, tools)), "TRUEFLEET_SANDBOX": sandbox}

    def link_packages(self, **names):
        """Stand in for `npm install`, with packages that are installed already."""
        (self.root / "node_modules/.bin").mkdir(parents=True)
        for name, installed in names.items():
            (self.root / "node_modules" / name).symlink_to(INSTALLED / "node_modules" / installed)

    def lend_packages(self, environment):
        """Stand in for `pip install pytest`."""
        (site,) = Path(self.root, environment).glob("lib/python*/site-packages")
        (lent,) = INSTALLED.glob("python/lib/python*/site-packages")
        (site / "lent.pth").write_text(f"{lent}\n")
        (site / "only_in_the_environment.py").touch()

    def prove(self, files, *flags):
        """Judge these edits with no flag, and take them back."""
        self.write(files)
        done = self.finish(self.start("prove", "--json", *flags), seconds=550)
        self.sh("git checkout -q . && git clean -fdq")
        return done


@pytest.fixture
def make_project(tmp_path_factory):
    return lambda files, sandbox="bubblewrap": ToolProject(tmp_path_factory.mktemp("tools"), files, sandbox)
