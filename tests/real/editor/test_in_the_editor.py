"""The packaged extension in code-server, which is VS Code served to a browser."""

import contextlib
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import Error, expect

from tests.support.browser import chromium
from tests.support.model_server import call, say
from tests.support.project import CHECK, FIXED, TESTS, wait_for

TASK = '--help; $(touch pwned) `touch pwned` ${env:HOME} "it\'s" <b>bold</b>'
TASK_FILE = "do $(touch pwned) ${env:HOME}.md"
PRICES = "prices: {openai:m: {input: 10, output: 50}}"
SPREAD = f"{FIXED}\n\ndef spread(xs):\n    return max(xs) - min(xs)\n"
WEAK = f"{TESTS}\n    def test_spread(self):\n        from stats import spread\n\n        spread([1])\n"
DOCUMENTED = f'"""Statistics."""\n{FIXED}'
DECORATIONS = "line => [...line.querySelectorAll('span')].map(each => getComputedStyle(each, '::after').content).join()"
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "terminal.integrated.gpuAcceleration": "off",
    "json.schemaDownload.enable": False,
}


@pytest.fixture
def page(project, model, vsix, code_server, tmp_path):
    project.model = model(default=say("BLOCKED: that is no task"))
    project.settings(f"engines: [openai:m]\nchecks: [{CHECK}]\nattempts: 1\n{PRICES}")
    project.commit({TASK_FILE: "From a file", "notes.txt": "Notes", "a.pipeline.json": '{"Orchestration": {\n\n}}'})
    data = tmp_path / "editor"
    (data / "User").mkdir(parents=True)
    (data / "User/settings.json").write_text(json.dumps(SETTINGS))
    env = project.env | {"EXTENSIONS_GALLERY": "{}"}
    env["PATH"] = f"{code_server.parent}{os.pathsep}{env['PATH']}"
    # The editor asks a login shell for its environment, and the system's profile sets a PATH of its own.
    Path(env["HOME"], ".profile").write_text(f"export PATH={shlex.quote(env['PATH'])}\n")
    editor = [code_server, "--extensions-dir", data / "extensions"]
    editor += ["--user-data-dir", data, "--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    subprocess.run([*editor, "--install-extension", vsix], env=env, check=True)
    log = tmp_path / "editor.log"
    with log.open("w") as out:
        server = psutil.Popen([*editor, "--auth=none", "--bind-addr=127.0.0.1:0", project.root], env=env, stdout=out)
    try:
        url = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0]
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            page.set_default_timeout(60_000)
            page.goto(url)
            yield page
            page.screenshot(path=tmp_path / "editor.png")
    finally:
        for process in [server, *server.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def answer(page, title, text):
    box = page.locator(".quick-input-widget")
    expect(box.locator(".quick-input-title")).to_have_text(title)
    box.locator("input[type=text]").fill(text)
    page.keyboard.press("Enter")


def choose(page, text):
    """From the quick pick of files or, with `>`, of commands."""
    page.locator(".command-center").click()
    page.locator(".quick-input-widget input[type=text]").fill(text)
    page.locator(".quick-input-list .monaco-list-row", has_text=text.lstrip(">")).first.click()


def in_webview(page, selector):
    def find():
        page.wait_for_timeout(100)
        frames = (frame for frame in page.frames if frame.name.endswith("-frame") and not frame.is_detached())
        with contextlib.suppress(Error):  # a webview replaces its frame as it loads
            return next((frame.locator(selector) for frame in frames if frame.locator(selector).count()), None)

    return wait_for(find)


def suggests(page, word):
    """Until the language server has its schema, it offers nothing, and that list is not refreshed."""
    for key in ("Escape", "Control+Space"):
        page.keyboard.press(key)
    with contextlib.suppress(AssertionError):
        expect(page.locator(".suggest-widget")).to_contain_text(word, timeout=5000)
        return True


def opens_side_bar(page):
    """The status bar's items move while the editor starts, so a first click may miss."""
    page.locator(".statusbar-item", has_text="truefleet").click()
    with contextlib.suppress(AssertionError):
        expect(page.locator(".sidebar").get_by_text("This project has no runs yet.")).to_be_visible(timeout=5000)
        return True


def row(page, text):
    return page.locator(".sidebar").get_by_role("treeitem").filter(has_text=text)


def act_on(page, text, action):
    row(page, text).hover()
    row(page, text).get_by_role("button", name=action).click()


def test_each_view_and_command(page, project, tmp_path):
    terminal = page.locator(".terminal-wrapper.active .xterm-rows")
    wait_for(lambda: opens_side_bar(page), 120)

    project.model.unused += [call("write_file", path="stats.py", content=FIXED), say("<i>Fixed.</i>")]
    in_webview(page, "textarea").fill(TASK)
    in_webview(page, "input[value=tools]").check()
    in_webview(page, "form button").click()
    expect(terminal).to_contain_text("Exit 0.")
    assert project.truefleet("show", "--json")["task"] == TASK
    expect(row(page, "--help")).to_contain_text("proven")
    act_on(page, "--help", "Preview Transcript")
    expect(in_webview(page, "main")).to_contain_text(re.compile(r"100 in · 20 out.*<i>Fixed\.</i>", re.DOTALL))

    expect(row(page, "Ready to land")).to_be_visible()
    row(page, "--help").click(position={"x": 70, "y": 10})
    expect(row(page, "stats.py")).to_contain_text("1 of 1 pinned")
    row(page, "stats.py").click()
    changed = page.locator(".monaco-diff-editor .modified .view-line", has_text=re.compile(r"len\(s\)\s-\s1"))
    wait_for(lambda: "pinned" in changed.evaluate(DECORATIONS))
    page.screenshot(path=tmp_path / "diff.png")
    project.model.unused += [call("write_file", path="stats.py", content=DOCUMENTED), say("Describe it")]
    changed.click(position={"x": 20, "y": 5})
    choose(page, ">Reply on This Line")
    answer(page, "Reply on stats.py:7", "Say what this does")
    wait_for(lambda: (shown := project.truefleet("show", "--json"))["replies"] and shown["state"] == "proven")
    assert "stats.py:7\\nSay what this does" in json.dumps(project.model.requests[-1])
    choose(page, ">View: Close All Editors")

    choose(page, TASK_FILE[:8])
    expect(page.locator(".view-lines")).to_contain_text("From a file")
    choose(page, ">Run as a truefleet Task")
    answer(page, "Pipeline", "default")
    expect(row(page, "From a file")).to_contain_text("paused")
    assert project.truefleet("watch").code == 3  # which returns once its process has let go of it
    project.model.unused += [call("write_file", path="stats.py", content=FIXED), say("Fixed.")]
    expect(row(page, "Needs you")).to_be_visible()
    act_on(page, "From a file", "Reply")
    answer(page, re.compile("Reply to run"), "It is one")
    expect(row(page, "From a file")).to_contain_text("proven")
    act_on(page, "--help", "Apply")
    expect(row(page, "--help")).to_contain_text("applied")
    assert project.read("stats.py") == DOCUMENTED and not list(project.root.rglob("pwned"))

    project.model.unused.append(say("So."))
    asked = project.truefleet("ask", "Why so?", "--hitl", "--json")["run"]
    expect(row(page, "Why so?")).to_contain_text("paused")
    row(page, "Why so?").click()
    page.get_by_role("dialog").get_by_role("button", name="Allow").click()
    answer(page, "A note for the agent", "Be brief")
    wait_for(lambda: project.truefleet("show", asked, "--json")["state"] == "answered")
    assert "Be brief" in json.dumps(project.model.requests[-1])

    project.commit()
    writing = call("write_file", path="stats.py", content=SPREAD) + call(
        "write_file", path="test_stats.py", content=WEAK
    )
    project.model.unused += [writing, say("Add spread")]
    assert project.truefleet("run", "Add spread", "--budget", 0).code == 3
    expect(row(page, "Add spread")).to_contain_text("paused")
    row(page, "Add spread").click()
    answer(page, "New --budget", "5")
    expect(row(page, "Add spread")).to_contain_text("unbroken")
    row(page, "Add spread").click(position={"x": 70, "y": 10})
    row(page, "0 of 1 pinned").click()
    expect(page.locator(".monaco-diff-editor .squiggly-warning")).to_be_visible()
    page.screenshot(path=tmp_path / "mutant.png")
    choose(page, ">View: Close All Editors")
    act_on(page, "Add spread", "Land")
    wait_for(lambda: project.read("stats.py") == SPREAD)

    choose(page, ">Create a Pipeline")
    for title, text in (("Template", "dev-team"), ("Model", "openai:m"), ("File", "team.yaml")):
        answer(page, title, text)
    expect(row(page, "team.yaml")).to_be_visible()
    lenses = page.locator(".codelens-decoration a:visible")
    expect(lenses).to_have_text([re.compile(name) for name in ("Run Task", "Validate", "Diagram")])
    lenses.nth(1).click()
    expect(page.locator(".notifications-toasts")).to_contain_text("is valid")
    lenses.nth(2).click()
    expect(in_webview(page, ".mermaid svg")).to_contain_text("Developer")

    row(page, "a.pipeline.json").click()
    page.locator(".view-line", has_text='"Orchestration"').click()
    page.keyboard.press("ArrowDown")
    wait_for(lambda: suggests(page, "Agents"), 120)
    page.keyboard.press("Escape")
    choose(page, ">truefleet: Validate")
    expect(page.locator(".markers-panel")).to_contain_text("Orchestration lacks 'Agents'")

    choose(page, ">Add Context")
    answer(page, "Add context", "Files")
    page.locator(".quick-input-list .monaco-list-row", has_text="notes.txt").click()
    expect(row(page, "notes")).to_contain_text("1 file")
    act_on(page, "notes", "Remove")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(row(page, "notes")).to_have_count(0)

    project.model.unused.append(say("Hello from the model."))
    choose(page, ">Open REPL")
    expect(terminal).to_contain_text("/help")
    page.keyboard.type("Hello\n")
    expect(terminal).to_contain_text("Hello from the model.")
