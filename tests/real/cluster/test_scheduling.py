"""A job goes only to a worker that can do it."""

import json

from tests.support.project import CHECK, FIX, Project

ENGINE = ("--engine", f"cmd:{FIX}")


def run(project, cluster, *flags, engine=ENGINE):
    return project.truefleet("run", "Fix median().", *engine, "--attempts", 1, "--json", *cluster.flags, *flags)


def machine(project, done):
    return project.git("log", "-1", "--format=%(trailers:key=Truefleet-Machine,valueonly)", done["branch"])


def test_a_worker_of_another_project_hands_the_job_back(project, cluster):
    project.git("init", "-q", "--bare", str(other := cluster.folder / "other.git"))
    cluster.start_workers(["theirs"], *ENGINE, "--remote", other)
    alone = run(project, cluster, "--check", CHECK)
    assert alone["verdict"] == "paused" and "does not find the run's files" in alone.reasons, alone
    (cluster.folder / "link.git").symlink_to(cluster.remote)
    cluster.start_workers(
        ["ours"], *ENGINE, "--remote", f"file://{cluster.folder}/link.git"
    )  # another address of our remote
    done = run(project, cluster, "--check", CHECK)
    assert (done["verdict"], machine(project, done)) == ("proven", "ours"), done


def test_a_job_moves_from_a_worker_that_lacks_a_tool(project, cluster):
    (tools := cluster.folder / "able/bin").mkdir(parents=True)
    (tools / "our-runner").write_text(f"#!/bin/sh\nexec {CHECK}\n")
    (tools / "our-runner").chmod(0o755)
    cluster.start_workers(["lacking", "lacking2"], *ENGINE)  # two, so that their queue is the least busy
    cluster.start_workers(["able"], *ENGINE)
    done = run(project, cluster, "--check", "our-runner")
    assert (done["verdict"], machine(project, done), len(done["attempts"])) == ("proven", "able", 1), done
    assert "goes to another worker" in done.err


def test_the_users_versions_are_preferred_and_others_are_named(project, cluster):
    def install(checkout, version):
        checkout.commit({"package.json": json.dumps({"dependencies": {"left-pad": "*"}})})
        checkout.write({"node_modules/left-pad/package.json": json.dumps({"version": version})})
        return checkout.root

    def checkout(version):
        (folder := cluster.folder / version).mkdir()
        return install(Project(folder), version)

    install(project, "2.0.0")
    cluster.start_workers(["old", "old2"], *ENGINE, "--project", checkout("1.0.0"))
    assert "which has left-pad 1.0.0 where you have 2.0.0" in run(project, cluster, "--check", CHECK).reasons
    cluster.start_workers(["same"], *ENGINE, "--project", checkout("2.0.0"))
    done = run(project, cluster, "--check", CHECK)
    assert machine(project, done) == "same" and "left-pad" not in done.reasons


def test_setup_gives_the_agent_its_dependencies_too(project, cluster):
    engine = ("--engine", f"cmd:test -e node_modules/installed && {FIX}")
    project.commit({".truefleet/settings.yaml": "setup: mkdir -p node_modules && touch node_modules/installed\n"})
    cluster.start_workers(["one"], *engine)
    done = run(project, cluster, "--check", CHECK, "--yes", engine=engine)
    assert (done["verdict"], [each["path"] for each in done["changes"]]) == ("proven", ["stats.py"]), done


def test_a_worker_with_other_messages_is_told_apart_by_its_version(project, cluster):
    (site := cluster.folder / "site").mkdir()
    (site / "sitecustomize.py").write_text(
        "import msgspec, truefleet.cluster.messages as m\nm.ReportReply = msgspec.defstruct('ReportReply', ['other'])\n"
    )
    cluster.start_workers(["other"], *ENGINE, env={"PYTHONPATH": str(site)})
    assert "Install the same version everywhere" in run(project, cluster).err
