"""What needs no Temporal server. The rest is in tests/real/cluster."""

import pytest

import truefleet
from tests.support.cluster import free_port
from truefleet.cluster import job_options
from truefleet.cluster.encryption import BadCiphertext, Cipher
from truefleet.cluster.git_transport import GitTransport, located
from truefleet.cluster.job_requirements import Needs
from truefleet.core.errors import UsageError
from truefleet.core.governance import Governance, Rule
from truefleet.core.mcp_config import McpServer
from truefleet.core.options import EngineOptions, Options, Price
from truefleet.core.pipeline_agent import AgentConfig
from truefleet.workspace.git import Git

KEY = "a key that is long enough"


def test_a_sealed_message_opens_only_unchanged_and_for_its_key_and_purpose():
    seal = Cipher(KEY)
    sealed = seal.close(b"the task", "job", is_packed=True)
    assert b"the task" not in sealed
    assert Cipher(f"{KEY}\n").open(sealed, "job") == b"the task"
    changed = sealed[:-1] + bytes([sealed[-1] ^ 1])
    for opener, message, purpose in [
        (Cipher(KEY * 2), sealed, "job"),
        (seal, sealed, "other"),
        (seal, changed, "job"),
        (seal, b"", "job"),
    ]:
        with pytest.raises(BadCiphertext):
            opener.open(message, purpose)


@pytest.mark.parametrize("kind", ["sha1", "sha256"])
def test_a_parcel_brings_a_tree_but_no_unpushed_history(here, tmp_path, kind):
    here.sh(f"rm -rf .git; git init -q -b main --object-format={kind}")
    for name in ("remote.git", "far.git"):
        here.git("init", "-q", "--bare", f"--object-format={kind}", str(tmp_path / name))
    here.commit()
    here.git("push", "-q", "../remote.git", "main")
    pushed = here.git("rev-parse", "HEAD")
    here.commit({"slip.txt": "taken out again"})
    here.commit({"slip.txt": "harmless"})
    url, seal, tree = located("../remote.git", here.root), Cipher(KEY), here.git("rev-parse", "HEAD^{tree}")
    near, far = (
        GitTransport(url, seal, Git(here.root), "run"),
        GitTransport(url, seal, Git(tmp_path / "far.git"), "run"),
    )
    assert near.shared_ancestor(here.git("rev-parse", "HEAD")) == pushed
    far.receive_trees(near.send_trees([tree], f"{pushed}^{{tree}}", pushed))
    assert far.git.text("cat-file", "blob", f"{tree}:slip.txt") == "harmless"
    assert b"taken out" not in far.git("cat-file", "--batch-all-objects", "--batch")
    assert b"harmless" not in Git(tmp_path / "remote.git")("cat-file", "--batch-all-objects", "--batch")
    near.clear()
    assert here.git("ls-remote", url).split()[1::2] == ["refs/heads/main"]


def test_a_run_can_tighten_a_workers_limits_and_never_loosen_them():
    loose = EngineOptions(url="http://127.0.0.1:9", command="evil", privacy="local", env=("HOME",))
    asked = Options(
        sandbox="none",
        allow_network=True,
        budget=9,
        max_steps=7,
        engine_options={"codex": loose},
        prices={"m": Price(0, 0)},
        mcp_servers={"db": McpServer(command="evil")},
        governance=Governance((Rule("all", "allow"),), private_hosts=True),
    )
    own = Options(
        budget=1,
        timeout=5,
        clearance=0.6,
        mcp_servers={"db": McpServer(command="mine"), "mail": McpServer(command="mine")},
        governance=Governance((Rule("no-shell", "deny", ("shell_run",)),)),
    )
    sent = job_options.portable_options(asked, Needs.of(None, asked))
    assert "evil" not in repr(sent)
    held = job_options.on_this_worker(asked, own)
    assert (held.sandbox, held.allow_network, held.budget, held.max_steps) == ("auto", False, 1, 7)
    assert (held.turn_seconds, held.check_seconds, held.clearance, held.prices) == (5, 5, 0.6, {})
    stated = job_options.on_this_worker(Options(max_steps=500, clearance=1.0), Options(max_steps=100, clearance=0.75))
    assert (stated.max_steps, stated.clearance) == (100, 0.75)
    assert held.engine_options == {"codex": EngineOptions()}
    assert held.mcp_servers == {"db": McpServer(command="mine")}
    assert held.rule_set.decide("shell_run", "ls").action == "deny" and not held.rule_set.private_hosts
    with pytest.raises(UsageError, match="MCP server db"):
        job_options.on_this_worker(asked, Options())
    with pytest.raises(UsageError, match=r"host example\.com"):
        job_options.on_this_worker(Options(governance=Governance(hosts=("example.com",))), Options())


def test_a_job_needs_only_what_its_agents_tools_use():
    servers = {"DB": McpServer(command="db"), "mail": McpServer(command="mail")}
    options, seal = Options(mcp_servers=servers, governance=Governance(hosts=("example.com",))), Cipher(KEY)
    usual, narrow = Needs.of(None, options), Needs.of(AgentConfig({"db": ()}, helper_plugins={"graph": ()}), options)
    assert usual == Needs(("DB", "mail"), ("example.com",))
    assert narrow == Needs(("DB",), reads_knowledge=True)
    assert not narrow.unmet(seal, usual.marks(seal))
    assert usual.unmet(seal, narrow.marks(seal)) == usual.described()[1:]
    proof = job_options.on_this_worker(job_options.portable_options(options, Needs()), Options())
    assert not proof.mcp_servers and not proof.rule_set.hosts


@pytest.mark.parametrize(
    ("key", "choices", "words"),
    [
        ("", {}, "TRUEFLEET_CLUSTER_KEY is not set"),
        ("short", {}, "shorter than 16"),
        (KEY, {}, "temporal server start-dev"),
        (KEY, {"cluster": "http://localhost:7233"}, "HOST:PORT"),
        (KEY, {"remote": None}, "go together"),
        (KEY, {"remote": "https://me:token@127.0.0.1/x.git"}, "holds a password"),
        (KEY, {"remote": "https://x9Kq2LmZ7vB4nT8wR1cY6dHs@127.0.0.1/x.git"}, "holds a password"),
        (KEY, {"sensitivity": "local"}, "stays on this machine"),
        (KEY, {"share": [".env"]}, "do not travel"),
    ],
)
async def test_what_cannot_work_is_refused_before_a_run_starts(here, monkeypatch, key, choices, words):
    monkeypatch.setenv("TRUEFLEET_CLUSTER_KEY", key)
    with pytest.raises(UsageError, match=words):
        await truefleet.run(
            "Fix it.", engines=["codex"], **{"cluster": f"127.0.0.1:{free_port()}", "remote": "."} | choices
        )
    assert not truefleet.runs()


def test_a_run_without_a_cluster_imports_none_of_it(project):
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = project.truefleet("ask", "Why?", "--engine", "cmd:echo Because.")
    assert done.code == 0 and "truefleet.flows.context" in done.err
    assert not any(name in done.err for name in ("temporalio", "truefleet.cluster", "dispatch.away"))
