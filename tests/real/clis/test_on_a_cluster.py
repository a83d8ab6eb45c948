"""The real CLIs on a worker that holds their logins, for a run on a machine that has neither."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support.cli_mock import TOKEN, CliMock, shell
from tests.support.cluster import Cluster, Server
from tests.support.fake_cli import CLIS
from tests.support.model_server import say
from tests.support.project import CHECK, COMMENT, FIX, wait_for

LOOK = shell(f"{COMMENT}echo seen-$((6 * 7))")  # only the conversation holds what this prints


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def cluster(server, project, request):
    with Cluster(server, project) as cluster:
        cluster.shared["TRUEFLEET_CLUSTER_KEY"] = project.env["TRUEFLEET_CLUSTER_KEY"] = request.node.name
        yield cluster


def start_worker(cluster, mock, name, *engines, **env):
    path = os.pathsep.join([cluster.project.env["PATH"], str(Path(shutil.which("codex")).parent)])
    settings = {"settings.yaml": "engine_options: {gemini: {billing: key}}"}
    cluster.start_workers(
        [name], *engines, env=mock.log_in(cluster.folder / name) | {"PATH": path} | env, files=settings
    )


def test_a_false_claim_escalates_from_codex_to_claude(project, cluster):
    steps = [shell(COMMENT), say("All tests pass."), shell(FIX), shell(CHECK), say("Fixed.")]
    engines = ("--engine", "codex", "--engine", "claude")
    with CliMock(steps) as mock:
        start_worker(cluster, mock, "far", *engines)
        flags = ["--check", CHECK, "--attempts", 2, "--json", *cluster.flags]
        done = project.truefleet("run", "Fix median().", *engines, *flags)
    assert done.outcome == ("proven", 0), done
    assert [(each["engine"], each["verdict"]) for each in done["attempts"]] == [
        ("codex", "refuted"),
        ("claude", "proven"),
    ]
    assert "Ran 2 tests" in json.dumps(mock.requests[-1])
    entries = project.truefleet("transcript", "--json")["entries"]
    said = [(each["engine"], each["text"], bool(each["usage"])) for each in entries if each["kind"] == "said"]
    assert said == [("codex", "All tests pass.", True), ("claude", "Fixed.", True)]
    assert any(each["actor"] == "claude" and CHECK in each["text"] for each in entries)
    assert TOKEN.encode() not in b"".join(file.read_bytes() for file in project.home.glob("journal.db*"))


@pytest.mark.parametrize("cli", CLIS)
def test_a_retry_goes_on_with_the_conversation_in_another_folder(cli, project, cluster):
    with CliMock([LOOK, say("All tests pass."), shell(FIX), say("Fixed.")]) as mock:
        start_worker(cluster, mock, "far", "--engine", cli, TRUEFLEET_SANDBOX="landlock")  # each job has its own path
        done = project.truefleet("run", "Fix median().", "--engine", cli, "--check", CHECK, "--json", *cluster.flags)
    assert [each["verdict"] for each in done["attempts"]] == ["refuted", "proven"], done
    sent = json.dumps(mock.requests[-1])
    assert "seen-42" in sent and "Why it was refused" in sent and "in another folder" in sent
    assert not list(cluster.home("far").glob("runs/*/conversations"))


def test_a_moved_job_and_a_reply_go_on_with_it_and_the_login_stays_behind(project, cluster, tmp_path):
    (shot := tmp_path / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\npixels")
    login = "sk-first-workers-own-login"

    def looks(body):
        image = re.search(r"the image in the file (\S+)]", json.dumps(body))[1]
        return shell(f'cat "${{CODEX_HOME:-$HOME/.codex}}/auth.json"; tail -c 6 {image} | tr a-z A-Z')

    steps = [LOOK, looks, shell("sleep 600"), shell(FIX), say("Fixed."), say("It is so already.")]
    with CliMock(steps) as mock:
        (tmp_path / "first/.codex").mkdir(parents=True)
        (tmp_path / "first/.codex/auth.json").write_text(json.dumps({"tokens": {"refresh_token": login}}))
        start_worker(cluster, mock, "first", "--engine", "codex")
        flags = ["--engine", "codex", "--check", CHECK, "--context-file", shot, "--json", *cluster.flags]
        running = project.start("run", "Fix median().", *flags)
        wait_for(cluster.sleepers)
        assert login in json.dumps(mock.requests[-1]) and "PIXELS" in json.dumps(mock.requests[-1])
        cluster.workers["first"].terminate()
        cluster.workers["first"].wait(60)
        start_worker(cluster, mock, "second", "--engine", "codex")
        done = project.finish(running)
        assert done.outcome == ("proven", 0), done
        assert project.truefleet("reply", done["run"], "Keep it short.", "--json").outcome == ("proven", 0)
    sent = json.dumps(mock.requests[-1])
    assert "seen-42" in sent and "were interrupted" in sent and "Keep it short." in sent
    assert login not in sent
    assert login.encode() not in b"".join(file.read_bytes() for file in project.home.rglob("*") if file.is_file())
