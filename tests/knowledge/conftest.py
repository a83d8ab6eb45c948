import os

import pytest
from click.testing import CliRunner

from truefleet.app.knowledge_api import knowledge_of
from truefleet.cli.main import cli


@pytest.fixture(autouse=True)
def environment(project, monkeypatch):
    for name in os.environ.keys() - project.env.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.root)


@pytest.fixture
def known(environment):
    return knowledge_of()


@pytest.fixture
def command():
    """The command line, in this process. Gives what it printed."""
    return lambda *args: CliRunner().invoke(cli, args, catch_exceptions=False).output
