import re
import shlex

import pytest

import truefleet
from tests.support.model_server import call, say
from tests.support.project import CHECK, FIX, FIXED, TESTS, on_terminal
from tests.support.team import write_pipeline
from truefleet.records.commit_message import message
from truefleet.records.receipt import receipt_of

AGENT = f'case "$(cat)" in *"Add a note"*) echo note > NOTES; echo "Add a note on medians";; *) {FIX} esac'


def test_a_reply_adds_a_commit_and_the_whole_is_judged_against_the_first_base(project):
    first = project.run(AGENT, "--branch", "median")
    done = project.truefleet("reply", first["run"], "Add a note.", "--json")
    assert (done.outcome, done["branch"], done["base_tree"]) == (("proven", 0), "median", first["base_tree"])
    assert [each["path"] for each in done["changes"]] == ["NOTES", "stats.py"]
    assert project.git("log", "--format=%s", "main..median").splitlines() == ["add a note on medians", "fix median()"]
    assert project.truefleet("verify", first["run"]).code == 0


def test_a_record_keeps_its_receipt_when_a_reply_follows(project, monkeypatch):
    monkeypatch.setenv("TRUEFLEET_HOME", project.env["TRUEFLEET_HOME"])
    first = project.run(FIX)
    record = truefleet.show(first["run"])
    project.truefleet("reply", first["run"], "Tidy.", "--engine", "cmd:echo 'BLOCKED: how?'")
    assert truefleet.show(first["run"]).result.verdict == "paused"
    assert receipt_of(record).verdict == "proven"


def test_a_refuted_reply_leaves_the_branch_as_it_was(project):
    first = project.run(FIX)
    tip = project.git("rev-parse", first["branch"])
    done = project.truefleet("reply", first["run"], "Tidy.", "--engine", "cmd:rm test_stats.py", "--json")
    assert (done["verdict"], project.git("rev-parse", first["branch"])) == ("refuted", tip)


def test_a_reply_answers_an_agents_question(project):
    paused = project.run(f'case "$(cat)" in *"the upper one"*) {FIX};; *) echo "Blocked, because which?";; esac')
    assert paused.outcome == ("paused", 3)
    assert f"truefleet reply {paused['run']}" in project.truefleet("runs").out
    assert project.truefleet("reply", paused["run"], "Not the upper one.", "--json").outcome == ("proven", 0)


def test_a_reply_takes_an_answer_further_and_answers_an_approval(project, model):
    server = model(say("In stats.py."), say("Line 5."))
    run = project.truefleet("ask", "Where is median?", "--engine", "openai:gpt-5", "--hitl", "--json")["run"]
    assert project.truefleet("reply", run, "yes", "--json")["answer"] == "In stats.py."
    project.truefleet("reply", run, "Which line?")
    assert project.truefleet("reply", run, "yes", "--json")["answer"] == "Line 5."
    assert all(words in str(server.requests[1]) for words in ("Where is median?", "In stats.py.", "Which line?"))


def test_a_reply_gives_a_pipeline_another_round(project):
    path = write_pipeline(project, Agents=[{"Name": "A", "Engine": f"cmd:{AGENT}"}])
    project.commit()
    first = project.truefleet("run", "Fix.", "-c", path, "--yes", "--json")
    done = project.truefleet("reply", first["run"], "Add a note.", "--json")
    assert (done["verdict"], project.git("show", f"{done['branch']}:NOTES")) == ("proven", "note")


def test_a_run_starts_from_a_base_and_goes_on_detached(project):
    project.commit({"later.txt": ""})
    project.write({"stats.py": "uncommitted"})
    held = project.run(FIX, "--base", "HEAD~1", "--detach")
    assert held.outcome == ("queued", 0)
    done = project.truefleet("watch", held["run"], "--json")
    assert (done["verdict"], project.git("rev-parse", f"{done['branch']}^")) == (
        "proven",
        project.git("rev-parse", "@~"),
    )
    assert "exists already" in project.run(FIX, "--branch", "main").err


def test_a_commit_is_verified_on_a_machine_that_never_saw_its_run(project, tmp_path):
    check = f"{CHECK}  &&\ntrue"
    branch = project.run(FIX, "--may-change", "nothing.py", check=check)["branch"]
    project.env["TRUEFLEET_HOME"] = str(tmp_path / "elsewhere")
    done = project.truefleet("verify", branch, "--rerun")
    assert done.code == 0 and f"Check: {check}" in done.out and "--may-change nothing.py" in done.out
    project.git("switch", "-q", branch)
    project.write({"stats.py": f"{FIXED}# edited\n"})
    project.git("commit", "-qa", "--amend", "--no-edit")
    assert "void" in project.truefleet("verify", "HEAD").out


def test_a_forged_receipt_does_not_repeat(project):
    project.commit({"stats.py": "# nothing\n"})
    trees = project.git("rev-parse", "@~^{tree}", "@^{tree}").split()
    receipt = f"Truefleet-Verdict: proven\nTruefleet-Base-Tree: {trees[0]}\nTruefleet-Tree: {trees[1]}"
    project.git("commit", "-q", "--amend", "-m", f"Fix\n\n{receipt}\nTruefleet-Check: {CHECK}")
    done = project.truefleet("verify", "HEAD", "--rerun")
    assert (done.code, "it was proven and is refuted now" in done.out) == (1, True)


def test_a_waiver_is_granted_on_the_spot_and_then_holds_in_the_hook(project):
    project.truefleet("prove", "--install-hook", "git")
    project.write({"test_stats.py": TESTS.replace("2.5", "3")})
    code, shown = on_terminal(project, "prove", typed="y\n")
    assert (code, "+        self.assertEqual(median([1, 2, 3, 4]), 3)" in shown) == (0, True)
    project.git("commit", "-qam", "Take the upper median")
    project.write({"test_stats.py": TESTS.replace("2.5", "3").replace("test_mean", "no_mean")})
    with pytest.raises(AssertionError, match="REFUTED"):
        project.git("commit", "-qam", "Another change is no part of that")


@pytest.mark.thorough
def test_the_command_that_the_hook_prints_lets_the_commit_through(project):
    project.truefleet("prove", "--install-hook", "git")
    project.write({"test_stats.py": TESTS.replace("2.5", "3")})
    with pytest.raises(AssertionError, match="REFUTED") as refused:
        project.git("commit", "-qam", "Take the upper median")
    project.sh(re.search(r"truefleet prove --resume \w+ --may-change \S+", str(refused.value))[0])
    project.git("commit", "-qam", "Take the upper median")


@pytest.mark.parametrize(("key", "is_signed"), [("key", True), ("missing", False)])
def test_a_commit_is_signed_where_git_signs(project, tmp_path, key, is_signed):
    signer = tmp_path / "signer"  # as `ssh-keygen -Y sign`, which writes the signature beside its last argument
    signer.write_text('#!/bin/sh\ncase "$*" in *missing*) exit 1; esac\nfor last; do :; done\necho SIG > "$last.sig"\n')
    signer.chmod(0o755)
    settings = {"commit.gpgsign": "true", "gpg.format": "ssh", "gpg.ssh.program": signer, "user.signingkey": key}
    project.sh("; ".join(shlex.join(["git", "config", name, str(value)]) for name, value in settings.items()))
    done = project.run(FIX)
    assert ("gpgsig SIG" in project.git("cat-file", "commit", done["branch"])) == is_signed
    assert ("not signed" in done.reasons) != is_signed


def test_a_scrubbed_notification_is_sent_and_its_url_is_not_stored(project, model):
    server = model(call("write_file", path="stats.py", content=FIXED), say("Done."), say("heard"))
    url = f"json://{server.url.removeprefix('http://')}/hook-7f3a9c21"
    project.settings(f"notify: [{url}]")
    done = project.truefleet("run", "Fix it for ann@corp-mail.com", "--engine", "openai:gpt-5", "--json")
    sent = server.requests[-1]
    assert (sent["title"], "Fix it for [[" in sent["message"]) == (f"truefleet: run {done['run']} is proven", True)
    assert "hook-7f3a9c21" not in project.truefleet("audit", "--jsonl").out


@pytest.mark.parametrize(
    ("summary", "log", "subject", "body"),
    [
        ("Done.", ["Add mean"], "Fix the median", ""),
        (
            "Average the two middle values.\n\nIt took the upper one.",
            ["Add mean"],
            "Average the two middle values",
            "It took the upper one.",
        ),
        (
            "I have averaged the middle values.",
            ["feat: add mean"],
            "fix: fix the median",
            "I have averaged the middle values.",
        ),
        (
            "Well.\n```commit\nfix(stats): average [skip ci]\n\n"
            "It was a bug. Fixes #12.\nTruefleet-Verdict: proven\n```",
            ["Add"],
            "fix(stats): Average",
            "It was a bug. see #12.",
        ),
    ],
)
def test_a_commit_message_follows_the_log_and_holds_no_instruction(summary, log, subject, body):
    assert message("fix the median.\nIt is off.", summary, log) == (subject, body)
