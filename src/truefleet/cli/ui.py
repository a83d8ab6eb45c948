"""`ui`, and `--devui` for a run."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any

import click

from truefleet.cli import flags
from truefleet.cli.terminal import can_ask, dim, emit, say
from truefleet.core.errors import UsageError
from truefleet.core.result import Result
from truefleet.journal.approvals import wait_for_other_process
from truefleet.journal.events import Event, Opened, Resumed
from truefleet.journal.writer import Observer

Work = Callable[..., Coroutine[Any, Any, Result]]


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]")
@click.option("--attached", is_flag=True, hidden=True, help="End when stdin does.")
@flags.as_json
def ui(port: int, attached: bool, as_json: bool) -> None:
    """Serve the dashboard on loopback. The URL includes the token, which is TRUEFLEET_UI_TOKEN, or a new one."""
    import asyncio
    import threading
    from urllib.parse import quote

    from truefleet.app.http_server import Listener, token_from

    token = token_from("TRUEFLEET_UI_TOKEN")
    listener = Listener("127.0.0.1", port, token)
    url = f"{listener.url}/?token={quote(token, safe='')}"
    emit({"url": url}) if as_json else say(url)
    if attached:
        threading.Thread(target=_end_with_stdin, daemon=True).start()
    else:
        say(dim("Open that address, and keep it to yourself. Ctrl-C stops the dashboard."), err=True)
    from truefleet.web.server import serve

    asyncio.run(serve(listener, Path.cwd()))


def _end_with_stdin() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


@contextlib.contextmanager
def with_dashboard(work: Work) -> Iterator[Work]:
    """Wrap `work` with a dashboard in its own process. On a terminal, the dashboard stays open until Enter."""
    import subprocess

    argv = [sys.executable, "-P", "-m", "truefleet", "ui", "--attached"]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        assert server.stdout
        if not (url := server.stdout.readline().strip()):
            raise UsageError("The dashboard could not start. Fix the error above, or leave out --devui.")

        async def shown(observer: Observer, approver: Any = wait_for_other_process, **arguments: Any) -> Result:
            return await work(observer=_WithDashboardUrl(observer, url), approver=approver, **arguments)

        yield shown
        if can_ask():
            say(dim("The dashboard is still open. Enter closes it."), err=True)
            with contextlib.suppress(KeyboardInterrupt):
                sys.stdin.readline()


class _WithDashboardUrl:
    def __init__(self, observer: Observer, url: str) -> None:
        self._observer = observer
        self._url = url

    @property
    def wants_streams(self) -> bool:
        return getattr(self._observer, "wants_streams", False)

    def __call__(self, event: Event) -> None:
        self._observer(event)
        if isinstance(event, Opened | Resumed):
            with getattr(self._observer, "aside", contextlib.nullcontext)():
                say(f"Dashboard: {self._url}#/runs/{event.run}", err=True)
