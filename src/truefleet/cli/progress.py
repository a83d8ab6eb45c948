"""Progress on stderr: a live line on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

from truefleet.cli.terminal import dim, duration, line, money, say
from truefleet.core.result import Result
from truefleet.journal.bill import Bill
from truefleet.journal.event_text import governed
from truefleet.journal.events import (
    Acted,
    Alerted,
    Billed,
    Called,
    Closed,
    Decided,
    Ended,
    Entered,
    Event,
    Finished,
    Flagged,
    Gated,
    Opened,
    Planned,
    Resumed,
    Streamed,
)

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from truefleet.cli.subtask_table import SubtaskTable

STREAMED_LINES = 6
UNPRINTED = {Called, Billed, Finished, Ended}  # the most frequent events, which only a live display needs


class Progress:
    """An observer of one run's events."""

    def __init__(self, *, verbose: bool = False, started: float | None = None) -> None:
        self.verbose = verbose
        self.started = started or time.time()
        self.result: Result | None = None
        self.bill = Bill()
        self.actor, self.action, self.streamed = "truefleet", "starting", ""
        self._is_terminal = sys.stderr.isatty()
        self._live: Live | None = None
        self._table: SubtaskTable | None = None

    @property
    def wants_streams(self) -> bool:
        return bool(self._live) and not self._table

    def __enter__(self) -> Self:
        if self._is_terminal:
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, highlight=False)
            self._live = Live(console=console, get_renderable=self._draw, transient=True, refresh_per_second=10)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, event: Event) -> None:
        if not self._is_terminal and type(event) in UNPRINTED:
            return
        self.bill.add(event)
        if isinstance(event, Planned) and self._live and not self._table:
            from truefleet.cli.subtask_table import SubtaskTable

            self._table = SubtaskTable(self.bill)
        if self._table:
            self._table.add(event)
        if isinstance(event, Streamed):
            self.streamed = (self.streamed + event.text)[-2000:]
        elif isinstance(event, Called):
            self.streamed = ""
        elif isinstance(event, Acted):
            self.actor, self.action, self.streamed = event.actor, event.action, ""
            if event.lasting or self.verbose:
                self._print(f"{line(event.actor, 40)}: {line(event.action)}")
        elif isinstance(event, Decided) and event.action == "allow":
            if self._is_terminal or self.verbose:
                self(Acted(event.engine, f"{event.tool} {event.subject}"))
        elif isinstance(event, Entered):
            self(Acted(event.agent, "has the turn", lasting=True))
        elif isinstance(event, Decided | Flagged | Alerted | Gated):
            self._print(line(governed(event)))
        elif isinstance(event, Opened | Resumed):
            self._print(f"run {event.run}")
        elif isinstance(event, Closed):
            self.result = event.result

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Stop the live display while a question is asked."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def _print(self, text: str) -> None:
        if self._live:
            self._live.console.print(text, style="dim", markup=False, emoji=False)
            return
        try:
            say(dim(text), err=True)
        except BrokenPipeError:  # nobody reads the progress any more, which is no reason to stop the work
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stderr.fileno())

    def _draw(self) -> RenderableType:
        from rich.console import Group
        from rich.spinner import Spinner
        from rich.text import Text

        cost = money(None if self.bill.is_unknown else self.bill.settled)
        meter = f"  {duration(time.time() - self.started)}  {cost}  "
        status = Text.assemble(
            (line(self.actor, 40), "bold"), (meter, "cyan"), line(self.action), no_wrap=True, overflow="ellipsis"
        )
        spinner = Spinner("dots", status, style="cyan")
        spinner.start_time = 0
        if self._table:
            return Group(self._table, spinner)
        tail = self.streamed.strip().splitlines()[-STREAMED_LINES:]
        return Group(spinner, *(Text(f"  {line(each)}", "dim", no_wrap=True, overflow="ellipsis") for each in tail))
