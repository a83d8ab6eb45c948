import json
import os
import re

from tests.support.project import CHECK, COMMENT, FIX, FIXED, TESTS, on_terminal, writes

RUN = ("run", "Fix median().", "--check", CHECK, "--attempts", 1)


def plain(text):
    return re.sub(r"\x1b\[[\d;?]*\w", "", text)


def test_a_terminal_shows_live_progress_then_the_verdict_and_the_next_command(project):
    code, shown = on_terminal(project, *RUN, "--engine", f"cmd:sleep 1; {FIX}")
    assert code == 0
    assert re.search(r"cmd:sleep 1.*  \ds  \$0\.00  \$ sleep 1", plain(shown))
    assert re.search(r"PROVEN.*test_even failed before.*stats\.py \| +2 \+-.*truefleet apply \w{8}", plain(shown), re.S)


def test_no_color_is_honoured(project):
    project.env["NO_COLOR"] = "1"
    assert not re.search(r"\x1b\[(\d;)?3\dm", on_terminal(project, *RUN, "--engine", f"cmd:{COMMENT}")[1])


def test_what_an_agent_writes_cannot_drive_the_terminal(project):
    script = "printf '\\033]0;owned\\007' | tee notes; touch \"$(printf 'a\\033]0;b')\""
    for args in [
        (*RUN, "--engine", f"cmd:{script}"),
        ("show",),
        ("diff",),
        ("ask", "Why?", "--engine", f"cmd:{script}"),
    ]:
        assert "\x1b]" not in on_terminal(project, *args)[1]


def test_the_owner_can_grant_a_waiver_on_the_spot(project):
    project.commit({"stats.py": FIXED})
    lower = FIXED.replace(FIXED.splitlines()[-1], "    return s[(len(s) - 1) // 2]")
    script = writes("stats.py", lower) + writes("test_stats.py", TESTS.replace("2.5", "2"))
    script += "echo 'This task needs that test changed, because the median is now the lower one.'"
    code, shown = on_terminal(project, *RUN, "--engine", f"cmd:{script}", typed="y\n")
    assert "Allow --may-change test_stats.py" in shown
    assert (code, "PROVEN" in shown) == (0, True)


def test_runs_and_show_tell_what_happened(project):
    run = project.run(FIX)["run"]
    listed = project.truefleet("sessions").out
    assert re.match(rf"Ready to land\n{run} .* run +proven +\$0\.00 +Fix median\(\)\.\n", listed)
    assert re.search(r"base .* 1 passed, 1 failed\n +head .* 2 passed\n", project.truefleet("show", run[:3]).out)


def test_a_run_goes_on_when_nobody_reads_its_progress(project):
    reader, writer = os.pipe()
    os.close(reader)
    process = project.start(*RUN, "--engine", f"cmd:{FIX}", "--json", stderr=writer)
    os.close(writer)
    out, _ = process.communicate(timeout=240)
    assert (json.loads(out)["verdict"], process.returncode) == ("proven", 0)
