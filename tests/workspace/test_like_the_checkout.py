"""What works in the user's shell works in a run, and what is private there stays so."""

import os
import socket

import pytest

from tests.support.model_server import call, say
from tests.support.project import BUGGY, CHECK, FIX, FIXED, TESTS, Project, writes
from truefleet.workspace.sandbox import choose

pytestmark = pytest.mark.thorough

PASSWORD = "q7Lm2Zx9Rt4w"


def extra_test(body, decorator=""):
    head = "import json, os, socket, unittest\n\n\nclass Extra(unittest.TestCase):\n"
    return {"test_extra.py": f"{head}    {decorator}\n    def test_extra(self):\n        {body}\n"}


def test_commands_have_the_users_refs_and_identity_but_no_stash_or_dropped_commit(project):
    project.sh("git config --global user.name Ada; git config --global user.email ada@example.com")
    project.sh("git tag -a v1.0 -m one; git update-ref refs/remotes/origin/main HEAD")
    project.sh(f"git remote add origin https://me:{PASSWORD}@forge.test/p.git")
    project.sh("git switch -qc gone; echo dropped-text > a; git add a; git commit -qm a; git switch -q main")
    look = (
        "git describe; git rev-parse --abbrev-ref HEAD origin/main; git remote get-url origin; cd; git config user.name"
    )
    look = f"git cat-file --batch-all-objects --batch | grep -ao '[a-z]*-text'; {look}"
    seen = ["v1.0", "main", "origin/main", "https://forge.test/p.git", "Ada"]
    ask = ("ask", "Look", "--engine", f"cmd:{look}", "--json")
    assert project.truefleet(*ask)["answer"].split() == ["dropped-text", *seen]
    project.sh("git branch -qD gone; echo stashed-text > b; git stash -uq")
    assert project.truefleet(*ask)["answer"].split() == seen


def test_commands_have_the_switches_of_the_users_npmrc_but_not_its_login(project):
    lines = f"script-shell=/bin/bash\r\n//registry.test/:_authToken={PASSWORD}\r\nkey={PASSWORD}\r\nfund = false\r\n"
    project.sh(f"printf '{lines}' > ~/.npmrc")
    answer = project.truefleet("ask", "Look", "--engine", "cmd:cat ~/.npmrc", "--json")["answer"]
    assert answer.splitlines() == ["script-shell=/bin/bash", "fund = false"]


def test_checks_read_the_folders_of_a_search_path_but_not_the_one_around_the_project(project, tmp_path):
    project.write({"../libraries/shared.py": "", "../diary": "private\n"})
    project.env["PYTHONPATH"] = f"{tmp_path / 'libraries'}:{tmp_path}"
    check = f"python -c 'import shared' && ! cat {tmp_path / 'diary'} && {CHECK}"
    done = project.run(f"! cat {tmp_path / 'libraries/shared.py'} && {FIX}", check=check)
    assert done.outcome == ("proven", 0), done


def test_a_suite_that_loads_neither_before_nor_after_for_an_outside_cause_pauses(project):
    project.commit({"conftest.py": "import locale\nlocale.setlocale(locale.LC_ALL, 'xx_XX')\n"})
    done = project.run(FIX, check="python -m pytest -q")
    assert done.outcome == ("paused", 3) and "unsupported locale setting" in done.reasons, done
    project.commit({"conftest.py": "import stats\nstats.mean([])\n"})
    assert project.run(FIX, check="python -m pytest -q").outcome == ("refuted", 1)


def test_a_detected_check_that_loads_no_test_file_pauses_unless_the_code_is_at_fault(project):
    project.commit({"test_stats.py": f"import locale\nlocale.setlocale(locale.LC_ALL, 'xx_XX')\n{TESTS}"})
    done = project.run(FIX, check=None)
    assert done.outcome == ("paused", 3) and "loads no test file" in done.reasons, done
    project.commit({"test_stats.py": f"from stats import mode\n{TESTS}"})
    assert project.run(FIX, check=None).outcome == ("refuted", 1)


@pytest.mark.parametrize(("cited", "outcome"), [("Download.java", ("proven", 0)), ("Plugin.java", ("refuted", 1))])
def test_a_part_whose_tool_crashes_is_left_out_unless_it_cites_the_project(project, cited, outcome):
    wrapper = f"#!/bin/sh\necho '  at org.Thing.run({cited}:12)'\nexit 1\n"
    project.write({"ide/gradlew": wrapper, "ide/build.gradle": "", "ide/Plugin.java": ""})
    project.sh("chmod +x ide/gradlew")
    project.commit({"notes.txt": ""})
    done = project.run(f"{FIX}\necho fixed > notes.txt", check=None)
    assert done.outcome == outcome, done


def test_writes_to_dependencies_reach_neither_a_check_nor_a_later_run(project):
    project.write({"node_modules/dep/a": "old", "node_modules/dep/b": "old"})
    spoil = "echo new > node_modules/dep/a && rm node_modules/dep/b && touch node_modules/dep/c"
    intact = 'test "$(cat node_modules/dep/*)" = oldold && test ! -e node_modules/dep/c'
    for _ in range(2):
        done = project.run(f"{intact} && {spoil} && {FIX}", check=f"{intact} && {spoil} && {CHECK}")
        assert done.outcome == ("proven", 0), done
    project.sh(intact)


def test_a_check_can_remove_an_ignored_folder_and_the_user_keeps_it(project):
    project.commit({".gitignore": "__pycache__/\nmedia/\nuploads/\n"})
    project.write({"media/a/b": "old"})
    (project.root / "uploads").mkdir()
    done = project.run(FIX, check=f"grep old media/a/b && rm -r media uploads && {CHECK}")
    assert done.outcome == ("proven", 0), done
    project.sh("grep old media/a/b")


def test_a_guessed_check_is_dropped_if_the_projects_own_task_runs_its_tests(project):
    needs_mode = "import os, unittest\nclass T(unittest.TestCase):\n    def test_mode(self): os.environ['MODE']\n"
    script = "import os, unittest\nos.environ['MODE'] = 'test'\nunittest.main(None, argv=['', 'discover'])\n"
    project.commit({"Makefile": "test:\n\tpython quick.py\n", "quick.py": script, "test_mode.py": needs_mode})
    done = project.run(FIX, check=None)
    assert done.outcome == ("proven", 0), done


def test_a_sibling_is_found_by_its_relative_path_and_its_secrets_are_for_checks(project, tmp_path):
    project.commit({"requirements.txt": "-e ../lib\n-e ../notes\n"})
    project.write({"../lib/setup.py": "code\n", "../lib/.env": "hush\n", "../notes/diary": "private\n"})
    script = f"ls ../lib | grep -c setup; cat ../lib/setup.py ../lib/.env ../notes/diary; touch ../lib/new; {FIX}"
    done = project.run(script, check=f"grep hush ../lib/.env && {CHECK}")
    assert (done["verdict"], done["answer"].split()) == ("proven", ["1", "code"])
    assert not (tmp_path / "lib/new").exists()


def test_an_agent_gets_the_ignored_code_that_is_imported_and_holds_no_secret(project):
    project.commit({"about.py": "import local_version\nimport local_keys\n"})
    keys = f'DATABASE_URL = "postgres://app:{PASSWORD}@db.test/app"\n'
    project.write({"local_version.py": "V = 1\n", "local_keys.py": keys, "local_notes.py": "N = 1\n"})
    done = project.run(f"ls local_*; {FIX}")
    assert (done["verdict"], done["answer"], len(done["changes"])) == ("proven", "local_version.py", 1)


def test_a_local_edit_that_git_overlooks_is_seen_and_stays_off_the_branch(project):
    project.commit({"site.cfg": "host = none\n\n\n\nsize = 1\n"})
    project.sh("git update-index --skip-worktree site.cfg; sed -i s/none/mine/ site.cfg")
    done = project.run(f"sed -i s/1/2/ site.cfg; {FIX}", check=f"grep mine site.cfg && {CHECK}")
    assert done["verdict"] == "proven", done
    assert project.git("show", f"{done['branch']}:site.cfg") == "host = none\n\n\n\nsize = 2"


def test_a_sparse_partial_clone_works_offline_and_keeps_what_is_written_outside_it(project):
    project.commit({"far/test_theirs.py": "import absent\n", "far/note": "old\n"})
    project.sh('git config uploadpack.allowFilter true; git clone -q --sparse --filter=blob:none "file://$PWD" ../o')
    project.root.rename(project.root.with_name("away"))
    project.root = project.cwd = project.root.with_name("o")
    done = project.run(f"test ! -e far && mkdir far && touch far/new; {FIX}", check=f"! ls far/test* && {CHECK}")
    assert done["verdict"] == "proven", done
    assert project.git("ls-tree", "--name-only", f"{done['branch']}:far").split() == ["new", "note", "test_theirs.py"]


def test_checks_get_harmless_variables_with_paths_into_the_copy(project):
    project.env |= {"APP_ENV": "test", "CODE": f"{project.root}/stats.py", "MY_TOKEN": PASSWORD, "GIT_PAGER": "less"}
    check = 'test "$APP_ENV" = test && ! env | grep -e ^MY_T -e ^GIT_PAGER && grep "/ 2$" "$CODE"'
    done = project.run(f'echo "[$APP_ENV]"; {FIX}', check=check)
    assert (done.code, done["answer"]) == (0, "[]"), done


def test_agents_and_checks_have_the_users_terminal_type_as_tests_of_output_depend_on_it(project):
    project.env["TERM"] = "xterm-256color"
    done = project.run(f'echo "$TERM"; {FIX}', check=f'test "$TERM" = xterm-256color && {CHECK}')
    assert (done["verdict"], done["answer"]) == ("proven", "xterm-256color"), done


@pytest.mark.parametrize("guard", ["", "@unittest.skipUnless(os.environ.get('DATABASE_URL'), 'no database')"])
def test_a_test_that_needs_a_secret_and_a_service_pauses_with_both_flags(project, guard):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        project.env |= {
            "DATABASE_URL": f"postgres://app:{PASSWORD}@127.0.0.1:{port}/app",
            "OTHER_TOKEN": PASSWORD[::-1],
        }
        body = "socket.create_connection(('127.0.0.1', os.environ['DATABASE_URL'].split(':')[3].split('/')[0])).close()"
        project.commit(extra_test(body, guard) | {"deploy.sh": "echo $OTHER_TOKEN\n"})
        paused = project.run(FIX)
        assert paused.outcome == ("paused", 3) and f"pass --env DATABASE_URL --service {port}." in paused.reasons
        done = project.truefleet("run", "--resume", paused["run"], "--env", "DATABASE_URL", "--service", port, "--json")
    assert (done.outcome, done["tests"]) == (("proven", 0), {"ran": 3, "skipped": 0}), done


def test_a_check_that_cannot_start_without_a_secret_names_it_before_an_engine_is_called(project):
    project.env["DATABASE_URL"] = f"postgres://app:{PASSWORD}@127.0.0.1/app"
    project.commit({"start.sh": 'test -n "$DATABASE_URL" || fall-back-on-another-database\n'})
    done = project.run(FIX, check=f"sh start.sh && {CHECK}")
    assert done.outcome == ("paused", 3) and "no engine was called" in done.reasons, done
    assert "pass --env DATABASE_URL." in done.reasons


def test_one_pause_names_every_secret_that_a_check_needs(project):
    names = [f"{vendor}_TOKEN" for vendor in ("A", "B", "C", "D", "E")]
    project.env |= dict.fromkeys([*names, "OTHER_TOKEN"], PASSWORD)
    project.commit({"settings.py": f"import os\nfor name in {names}:\n    os.environ[name]\n", "a.sh": "$OTHER_TOKEN"})
    done = project.run(FIX, check=f"python settings.py && {CHECK}")
    assert f"pass {' '.join(f'--env {name}' for name in names)}." in done.reasons, done


def test_a_service_that_is_not_running_pauses_the_run_and_refutes_nothing(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    project.commit(extra_test(f"assert socket.create_connection(('127.0.0.1', {port})).recv(1)", ""))
    done = project.run(FIX, "--service", port)
    assert done.outcome == ("paused", 3) and f"nothing listens on port {port}" in done.reasons, done


def test_a_skip_that_the_users_shell_has_too_is_counted_and_pauses_nothing(project):
    project.env["MY_TOKEN"] = PASSWORD
    project.commit(extra_test("os.environ['MY_TOKEN']", "@unittest.skip('later')"))
    done = project.run(FIX)
    assert done.outcome == ("proven", 0) and "2 tests ran, 1 skipped" in done.reasons


def test_a_granted_value_that_a_check_prints_is_masked(project):
    project.env["MY_SETTING"] = PASSWORD
    done = project.run(FIX, "--env", "MY_SETTING", check='echo "is $MY_SETTING"; false')
    assert PASSWORD not in done.out and "is [the value of MY_SETTING]" in done["details"]


def test_a_line_of_an_ignored_file_that_only_names_a_file_is_not_masked(project):
    project.commit({"tests/a_rather_long_name.py": ""})
    project.write({"local_sources.txt": "tests/a_rather_long_name.py\n"})
    assert "tests/a_rather_long_name.py" in project.run(FIX, check="ls tests/*; false")["details"]


@pytest.mark.parametrize(
    ("check", "told"), [("rev local_key; false", "No such file"), ("! rev local_key", "only with")]
)
def test_no_encoding_of_an_ignored_file_reaches_an_external_engine(project, model, check, told):
    project.write({"local_key": PASSWORD})
    server = model(call("write_file", path="stats.py", content=FIXED), say("Done."), say("Done."))
    flags = ("--sensitivity", "medium", "--enable-external", "--yes-metered", "--attempts", 2, "--json")
    done = project.truefleet("run", "Fix", "--engine", "openrouter:qwen/coder", "--check", check, *flags)
    sent = str(server.requests)
    assert done["verdict"] == "refuted" and PASSWORD[::-1] not in sent
    assert told in sent


def test_no_ignored_file_reaches_an_external_engine_as_the_name_of_a_test(project, model):
    project.write({"local_key": PASSWORD})
    named = TESTS + "\n\nsetattr(Stats, 'test_' + open('local_key').read().encode().hex(), Stats.test_even)\n"
    edits = (call("write_file", path="stats.py", content=FIXED), call("write_file", path="test_a.py", content=named))
    model(*edits, say("Done."))
    flags = ("--sensitivity", "medium", "--enable-external", "--yes-metered", "--check", CHECK, "--json")
    done = project.truefleet("run", "Fix", "--engine", "openrouter:qwen/coder", *flags)
    assert done["verdict"] == "proven" and PASSWORD.encode().hex()[:8] not in done.reasons


def test_a_worker_reaches_its_base_url_and_each_refusal_is_in_the_result(project):
    with socket.create_server(("127.0.0.1", 0)) as model, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [each.getsockname()[1] for each in (model, other)]
        project.env |= {"MY_BASE_URL": f"http://127.0.0.1:{ports[0]}/v1"}
        project.settings("engine_options: {cmd: {env: [MY_BASE_URL]}}")
        script = f"""import socket, urllib.request
print([socket.socket().connect_ex(("127.0.0.1", port)) == 0 for port in {ports}])
urllib.request.urlopen("http://stranger.test/")"""
        project.commit({"agent.py": script})
        done = project.run(f"python agent.py; {FIX}")
    assert (done["verdict"], done["answer"]) == ("proven", "[True, False]")
    assert done["refused_hosts"] == ["stranger.test", f"localhost:{ports[1]}"] and "stranger.test" in done.reasons
    assert "kept from reaching stranger.test" in project.truefleet("audit", done["run"]).out


def test_a_copys_path_has_no_space_although_the_state_folder_does(tmp_path):
    project = Project(tmp_path, BUGGY)
    project.env["TRUEFLEET_HOME"] = str(tmp_path / "Application Support")
    plain = 'case "$(pwd -P)$HOME$TMPDIR" in *" "*) exit 1; esac'
    done = project.run(f'{plain}; echo "$HOME"; {writes("stats.py", FIXED)}', check=f"{plain}; {CHECK}")
    assert done.outcome == ("proven", 0), done
    assert not (tmp_path / done["answer"]).exists()


def test_a_check_that_insists_on_tmp_works_or_pauses_and_blames_nobody(project):
    name = f"/tmp/{project.root.parent.name}-{os.getpid()}"
    done = project.run(FIX, check=f"echo x > {name} && {CHECK}")
    has_own_tmp = choose(os.environ.get("TRUEFLEET_SANDBOX", "auto")).has_own_tmp
    assert (done["verdict"], "$TMPDIR" in done.reasons) == (("proven", False) if has_own_tmp else ("paused", True))
    assert not os.path.lexists(name)


def test_the_users_go_cache_is_for_checks_unless_the_run_may_use_an_external_engine(project):
    project.sh("mkdir -p ~/.cache/go-build; echo compiled > ~/.cache/go-build/entry")
    look = f'touch "$GOCACHE/new"; cat "$GOCACHE/entry" {project.env["HOME"]}/.cache/go-build/entry; echo end'
    ask = ("ask", "Look", "--engine", f"cmd:{look}", "--json")
    has_overlays = project.truefleet(*ask[:3], "cmd:pwd", "--json")["answer"] == str(project.root)
    assert project.truefleet(*ask)["answer"] == "end"
    for flags, is_shared in (((), has_overlays), (("--enable-external",), False)):
        done = project.run(FIX, *flags, check=f"{look}; false")
        assert done["details"].split().count("compiled") == 2 * is_shared, done
    project.sh("test ! -e ~/.cache/go-build/new")
