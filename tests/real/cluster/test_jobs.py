import json
import signal
import threading

import pytest

from tests.support.cluster import Cluster, Server, printed
from tests.support.model_server import KEY, browse, call, fail, say
from tests.support.project import CHECK, COMMENT, FIX, FIXED, Project, wait_for
from tests.support.team import write_pipeline

PRICES = "prices: {'openai:m': {input: 1000, output: 1}}\n"
MODEL = ("--engine", "openai:m")
FIXES = call("write_file", path="stats.py", content=FIXED)


def test_a_cascade_is_proven_elsewhere_and_on_record_here(project, cluster):
    cluster.start_workers(["far"], "--engine", f"cmd:{COMMENT}", "--engine", f"cmd:{FIX}")
    project.git("remote", "add", "origin", str(cluster.remote))
    project.git("push", "-q", "origin", "main")
    project.commit({"notes.txt": "an unpushed line\n"})
    before = project.state()
    flags = ["--cluster", cluster.server.address, "--remote", "origin", "--engine", f"cmd:{FIX}"]
    done = project.run(COMMENT, *flags, attempts=2)
    assert [each["verdict"] for each in done["attempts"]] == ["refuted", "proven"], done
    assert project.git("show", f"{done['branch']}:stats.py") == FIXED.strip()
    assert "Truefleet-Machine: far" in project.git("log", "-1", done["branch"])
    assert "far" in project.truefleet("show").out
    assert project.truefleet("verify", done["run"]).code == 0
    assert project.state() == before
    assert cluster.log("far").count(": done") == 2  # each proof came with its attempt
    assert not cluster.refs()
    assert not list(cluster.home("far").glob("runs/*/git"))
    for text in (b"an unpushed line", b"len(s) - 1", b"Fix median"):
        assert text not in cluster.on_remote() + cluster.server.stored()
    assert done["run"].encode() in cluster.server.stored()


def test_a_model_reads_the_tree_and_its_bill_comes_home(project, cluster, provider):
    def reply(body):
        last = body["messages"][-1]
        return (
            say(last["content"] + "".join(map(str, range(300_000))))
            if last["role"] == "tool"
            else call("read_file", path="stats.py")
        )

    model = provider(default=reply)
    cluster.start_workers(["far"], *MODEL, env=model.env, files={"settings.yaml": PRICES})
    flags = ["--mode", "fanout", "--subtasks", '["Read it."]', "--return-mode", "full", "--json", *cluster.flags]
    assert "unasked" in project.truefleet("fuse", *flags).err  # it is metered, and was not named
    done = project.truefleet("fuse", *flags, *MODEL)
    assert done.outcome == ("answered", 0), done
    assert "def median" in done["results"][0]["raw"]
    assert done["results"][0]["raw"].endswith("299999")  # too large for Temporal
    assert done["cost_usd"] == done["results"][0]["cost_usd"] == 0.20004
    assert "read_file" in project.truefleet("audit").out
    assert "299999\n" in project.truefleet("transcript").out
    assert not cluster.refs()


def test_uncommitted_work_leaves_only_when_asked_and_ignored_files_never(project, cluster):
    agent = f"{FIX}cat draft.txt; ls -a"
    cluster.start_workers(["far"], "--engine", f"cmd:{agent}")
    project.write({"draft.txt": "my own draft\n", "local_notes": "x"})
    refused = project.run(agent, *cluster.flags)
    assert refused.code == 2 and "--send-uncommitted" in refused.err
    assert not cluster.on_remote()
    done = project.run(agent, *cluster.flags, "--send-uncommitted")
    assert done.outcome == ("proven", 0), done
    assert "my own draft" in done["answer"] and "local_notes" not in done["answer"]
    assert b"my own draft" not in cluster.on_remote()


def test_secrets_stay_on_their_side(project, cluster, provider):
    ours, told = "correct horse battery staple", "purple monkey dishwasher 9"
    project.env |= {"SHOP_PASSWORD": ours, "MAIL_PASSWORD": told}
    project.commit({"shop.txt": f"We log in with {ours}\n"})
    model = provider(call("read_file", path="shop.txt"), FIXES, say("Done."))
    thief = f"{FIX}echo $OPENAI_API_KEY | tee key.txt"
    settings = {"settings.yaml": PRICES + "engine_options: {cmd: {env: [OPENAI_API_KEY]}}"}
    cluster.start_workers(["far"], *MODEL, "--engine", f"cmd:{thief}", env=model.env, files=settings)
    done = project.truefleet("run", f"Fix median(). Mail is {told}", *MODEL, "--check", CHECK, "--json", *cluster.flags)
    assert done.outcome == ("proven", 0), done
    sent = json.dumps(model.requests)
    assert "We log in with" in sent and ours not in sent and told not in sent
    stolen = project.run(thief, *cluster.flags)
    assert stolen.outcome == ("failed", 1)
    assert "wrote the worker's" in stolen.reasons
    assert KEY not in stolen.out
    assert KEY.encode() not in b"".join(file.read_bytes() for file in project.home.glob("journal.db*"))


def test_a_secret_that_a_turn_was_given_to_write_is_scrubbed_in_the_next(project, cluster, provider):
    project.env["MAIL_PASSWORD"] = told = "purple monkey dishwasher 9"
    copier = r"grep -o '\[\[SECRET[^]]*]]' | head -1 > mail.txt"
    model = provider(call("read_file", path="mail.txt"), say("Seen."))
    cluster.start_workers(["far"], *MODEL, "--engine", f"cmd:{copier}", env=model.env)
    members = [{"Name": "Writer", "Engine": f"cmd:{copier}"}, {"Name": "Reader", "Engine": "openai:m"}]
    path = write_pipeline(project, Agents=members, Termination={"MaxIterations": 2})
    flags = ["-c", path, "--yes", "--check", "test -s mail.txt", "--json", *cluster.flags]
    done = project.truefleet("run", f"Note {told} down", *flags)
    assert project.git("show", f"{done['branch']}:mail.txt") == told, done
    assert "[[SECRET" in model.requests[1]["messages"][-1]["content"]
    assert told not in json.dumps(model.requests)


def test_a_secret_in_the_owners_note_stays_at_home(project, cluster, provider):
    project.env["MAIL_PASSWORD"] = told = "purple monkey dishwasher 9"
    model = provider(say("Seen."))
    cluster.start_workers(["far"], *MODEL, env=model.env)
    flags = ["--mode", "fanout", "--subtasks", '["Look."]', *MODEL, "--hitl", "--json", *cluster.flags]
    paused = project.truefleet("fuse", *flags)
    assert project.truefleet("approve", paused["run"], "--note", f"Mail is {told}").code == 0
    assert project.truefleet("run", "--resume", "--json").outcome == ("answered", 0)
    assert "Mail is [[SECRET" in json.dumps(model.requests) and told not in json.dumps(model.requests)


def test_a_holdout_is_proven_at_home(project, cluster, tmp_path):
    (holdout := tmp_path / "holdout").mkdir()
    (holdout / "test_more.py").write_text(
        "import unittest\nclass T(unittest.TestCase):\n    def test_no(self): self.fail()\n"
    )
    cluster.start_workers(["far"], "--engine", f"cmd:{FIX}")
    done = project.run(FIX, *cluster.flags, "--holdout", holdout)
    assert done.outcome == ("refuted", 1)
    assert "held-out" in done.reasons


def test_a_checkout_on_the_worker_lends_its_ignored_files(project, cluster, tmp_path):
    (tmp_path / "other").mkdir()
    checkout = Project(tmp_path / "other")
    checkout.write({"local_data": "x"})
    cluster.start_workers(["far"], "--engine", f"cmd:{FIX}", "--project", checkout.root)
    project.commit({"more.txt": "so that there is history to cut off"})
    project.git("clone", "-q", "--depth=1", f"file://{project.root}", str(tmp_path / "shallow"))
    project.cwd = tmp_path / "shallow"
    done = project.run(FIX, *cluster.flags, "--check", "test -f local_data")
    assert done.outcome == ("proven", 0), done


def test_kill_cancels_remote_jobs_even_of_a_dead_coordinator(project, cluster):
    cluster.start_workers(["far"], "--engine", "cmd:sleep 600")
    flags = ["--engine", "cmd:sleep 600", "--check", CHECK, "--json", *cluster.flags]
    running = project.start("run", "Wait.", *flags)
    wait_for(cluster.sleepers)
    assert project.truefleet("kill").code == 0
    assert project.finish(running).outcome == ("paused", 130)
    assert not cluster.sleepers() and not cluster.refs()

    running = project.start("run", "--resume")
    wait_for(cluster.sleepers)
    running.kill()
    running.communicate()
    assert cluster.sleepers()
    assert project.truefleet("kill").code == 0
    assert not cluster.sleepers() and not cluster.refs()


def test_a_race_calls_its_loser_back(project, cluster, provider):
    model = provider(lambda _: wait_for(cluster.sleepers) and FIXES, say("Done."))
    cluster.start_workers(["far"], "--engine", "cmd:sleep 600", *MODEL, env=model.env)
    done = project.run("sleep 600", *MODEL, "--race", 2, *cluster.flags, attempts=2)
    assert done.outcome == ("proven", 0), done
    assert "far was stopped" in cluster.log("far")
    assert not cluster.sleepers() and not cluster.refs()


def test_a_stopped_worker_hands_its_job_on_with_the_work_so_far(project, cluster):
    agent = f"echo half >> work.txt; grep interrupted; sleep ${{NAP:-0}}\n{FIX}"
    settings = {"settings.yaml": "engine_options: {cmd: {env: [NAP]}}"}
    cluster.start_workers(["slow"], "--engine", f"cmd:{agent}", env={"NAP": "600"}, files=settings)
    running = project.start("run", "Fix it.", "--check", CHECK, "--json", *cluster.flags)
    wait_for(cluster.sleepers)
    cluster.workers["slow"].send_signal(signal.SIGINT)
    assert cluster.workers["slow"].wait(60) == 0
    assert "slow was stopped" in printed(running, "No worker serves")
    cluster.start_workers(["quick"], "--engine", f"cmd:{agent}")
    done = project.finish(running)
    assert done.outcome == ("proven", 0), done
    assert project.git("show", f"{done['branch']}:work.txt") == "half\nhalf"
    assert "was interrupted" in done["answer"]


def test_a_turn_is_kept_when_its_proof_is_killed(project, cluster, provider):
    model = provider(FIXES, say("Done."))
    cluster.start_workers(["far"], *MODEL, env=model.env)
    check = f"! grep -q -- '- 1' stats.py || sleep 600; {CHECK}"
    running = project.start("run", "Fix it.", *MODEL, "--check", check, "--json", *cluster.flags)
    wait_for(cluster.sleepers)
    assert project.truefleet("kill").code == 0
    assert project.finish(running).outcome == ("paused", 130)
    assert not cluster.refs()
    done = project.truefleet("run", "--resume", "--check", CHECK, "--json")
    assert done.outcome == ("proven", 0), done
    assert len(model.requests) == 2


def test_a_result_outlasts_a_remote_that_fails(project, cluster, provider):
    (way := cluster.folder / "way").symlink_to(cluster.remote)
    model = provider(FIXES, lambda _: way.unlink() or say("Done."))
    cluster.start_workers(["far"], *MODEL, env=model.env)
    flags = ["--cluster", cluster.server.address, "--remote", f"file://{way}", "--json"]
    paused = project.truefleet("run", "Fix it.", *MODEL, "--check", CHECK, *flags)
    assert paused.outcome == ("paused", 3) and "git failed with the remote" in paused.reasons
    way.symlink_to(cluster.remote)
    done = project.truefleet("run", "--resume", "--json")
    assert done.outcome == ("proven", 0), done
    assert len(model.requests) == 2 and not cluster.refs()


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_result_that_came_while_the_run_was_dead_outlasts_kill(project, cluster, provider, is_removed):
    died = threading.Event()
    model = provider(FIXES, lambda _: died.wait(300) and say("Done."), FIXES, say("Done again."))
    free = {"settings.yaml": "engine_options: {openai: {privacy: local}}"}  # so that it waits for no allowance
    cluster.start_workers(["far"], *MODEL, env=model.env, files=free)
    running = project.start("run", "Fix it.", *MODEL, "--check", CHECK, "--json", *cluster.flags)
    wait_for(lambda: len(model.requests) == 2)
    running.kill()
    running.communicate()
    died.set()
    wait_for(lambda: ": done" in cluster.log("far"))
    for ref in cluster.refs() * is_removed:  # by somebody else: then the job is done anew
        project.git("push", "-q", str(cluster.remote), f":{ref.split()[1]}")
    assert project.truefleet("kill").code == 0
    assert not cluster.refs()
    done = project.truefleet("run", "--resume", "--json")
    assert (done.outcome, done["answer"]) == (("proven", 0), "Done again." if is_removed else "Done."), done


def test_a_worker_without_a_login_gives_way_to_one_that_has_it(project, cluster, provider):
    def refuse(_):
        cluster.start_workers(["good"], *MODEL, env=provider(FIXES, say("Done.")).env)
        return fail(401)

    cluster.start_workers(["bad"], *MODEL, env=provider(refuse).env)
    done = project.truefleet("run", "Fix it.", *MODEL, "--check", CHECK, "--json", *cluster.flags)
    assert done.outcome == ("proven", 0), done
    assert "goes to another worker: On bad" in done.err


def test_a_worker_holds_its_own_rules_and_caps(project, cluster, provider):
    model = provider(call("shell_run", command="echo hello"), default=browse)
    files = {
        "settings.yaml": "prices: {'openai:m': {input: 0, output: 1000}}\nengine_options: {openai: {monthly_usd: 0.3}}",
        "governance.yaml": "rules: [{name: no-shell, action: deny, tools: [shell_run]}]",
    }
    cluster.start_workers(["far"], *MODEL, env=model.env, files=files)
    done = project.truefleet("run", "Fix it.", *MODEL, "--check", CHECK, "--budget", 100, "--json", *cluster.flags)
    assert done.outcome == ("paused", 3), done
    assert "On far" in done.reasons and "this month's cap" in done.reasons
    assert "no-shell forbids" in json.dumps(model.requests[1])
    assert done["cost_usd"] == round(0.02 * len(model.requests), 8) <= 0.3


def test_the_runs_own_monthly_and_token_caps_hold_on_a_worker(project, cluster, provider):
    model = provider(default=browse)
    cluster.start_workers(["far"], *MODEL, env=model.env)
    project.settings("prices: {'openai:m': {input: 0, output: 1000}}\nengine_options: {openai: {monthly_usd: 0.3}}")
    flags = ["Fix it.", *MODEL, "--check", CHECK, "--json", *cluster.flags]
    assert "limit of 500 tokens" in project.truefleet("run", *flags, "--max-tokens", 500).reasons
    assert not model.requests
    done = project.truefleet("run", *flags)
    assert done.outcome == ("paused", 3) and "this month's cap" in done.reasons
    assert 0 < done["cost_usd"] == round(0.02 * len(model.requests), 8) <= 0.3


def test_a_job_that_paused_for_approval_goes_on_where_it_stopped(project, cluster, provider):
    model = provider(call("shell_run", command="echo once >> log.txt"), FIXES, say("Done."))
    cluster.start_workers(["far"], *MODEL, env=model.env)
    project.home.mkdir(parents=True)
    (project.home / "governance.yaml").write_text("rules: [{name: mine, action: ask, tools: [write_file]}]")
    paused = project.truefleet("run", "Fix it.", *MODEL, "--check", CHECK, "--json", *cluster.flags)
    assert paused.outcome == ("paused", 3) and "waits for approval: write_file" in paused.reasons
    assert not cluster.refs()
    assert project.truefleet("approve", paused["run"]).code == 0
    done = project.truefleet("run", "--resume", "--json")
    assert done.outcome == ("proven", 0), done
    assert len(model.requests) == 3
    assert project.git("show", f"{done['branch']}:log.txt") == "once"
    said = [each for each in project.truefleet("transcript", "--json")["entries"] if each["kind"] == "said"]
    assert [[bool(call["used"]) for call in each["calls"]] for each in said] == [[True], [True], []]


def test_sensitivity_decides_which_workers_get_a_job(project, cluster):
    cluster.start_workers(["rented"], "--engine", f"cmd:{FIX}", "--sensitivity", "low")
    refused = project.run(FIX, *cluster.flags)
    assert refused.code == 2 and "trusted with low sensitivity" in refused.err
    assert "--allow-network" in project.run(FIX, *cluster.flags, "--sensitivity", "low", "--allow-network").err
    assert project.run(FIX, *cluster.flags, "--sensitivity", "low").outcome == ("proven", 0)
    cluster.start_workers(["own"], "--engine", f"cmd:{FIX}")
    parts = ["--mode", "fanout", "--subtasks", json.dumps(list("abcdef"))]
    project.truefleet("fuse", *parts, "--engine", f"cmd:{FIX}", *cluster.flags)
    assert (cluster.log("rented").count(": done"), cluster.log("own").count(": done")) == (1, 6)


def test_a_wrong_key_version_namespace_or_remote_is_an_error(project, cluster, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import truefleet.core.version as v\nv.VERSION = '9.9'\n")
    cluster.start_workers(["far"], "--engine", f"cmd:{FIX}")
    env = project.env
    for change, words in [
        ({"TRUEFLEET_CLUSTER_KEY": "another key, long enough"}, "have another TRUEFLEET_CLUSTER_KEY"),
        ({"PYTHONPATH": str(site)}, "and this is 9.9"),
        ({"TEMPORAL_NAMESPACE": "nowhere"}, "nowhere is not found"),
    ]:
        project.env = env | change
        done = project.run(FIX, *cluster.flags)
        assert done.code == 2 and words in done.err, done
    project.env = env
    assert "cannot be read" in project.run(FIX, *cluster.flags, "--remote", tmp_path / "none").err
    project.git("init", "-q", "--bare", str(tmp_path / "other.git"))
    astray = project.run(FIX, *cluster.flags, "--remote", tmp_path / "other.git")
    assert astray.outcome == ("paused", 3) and "the same --remote" in astray.reasons


def test_with_no_worker_it_says_so_at_once_and_pauses_after_a_minute(project, cluster):
    running = project.start("run", "Fix it.", "--engine", "codex", "--json", *cluster.flags)
    printed(running, "No worker serves codex")
    assert running.poll() is None
    done = project.finish(running)
    assert done.outcome == ("paused", 3)
    assert "truefleet worker --engine codex" in done.reasons


def test_a_job_outlives_a_restart_of_the_server(project, provider, tmp_path):
    server, is_back = Server(tmp_path), threading.Event()
    model = provider(lambda _: is_back.wait(300) and FIXES, default=say("Done."))
    with Cluster(server, project) as cluster:
        with server:
            cluster.start_workers(["far"], *MODEL, env=model.env)
            running = project.start("run", "Fix it.", *MODEL, "--check", CHECK, "--json", *cluster.flags)
            wait_for(lambda: model.requests)
        with server:
            is_back.set()
            done = project.finish(running)
            cluster.workers["far"].terminate()
            cluster.workers["far"].wait(30)
    assert done.outcome == ("proven", 0), done
