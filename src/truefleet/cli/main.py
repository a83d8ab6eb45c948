"""The entry point, and the one place where errors become exit codes."""

import atexit
import contextlib
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from truefleet import __version__
from truefleet.core.errors import ConflictError, TruefleetError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Heading, then each command's module and line of help. A module is imported only when its command runs.
COMMANDS = {
    "Every day": {
        "run": ("run", "Change the project, and prove the change"),
        "runs": ("runs", "Show what needs you, and what is done"),
        "diff": ("runs", "Show a run's change"),
        "reply": ("run", "Answer a run's question, or ask for more"),
        "apply": ("runs", "Bring a run's change into your files"),
        "land": ("land", "Prove runs together, and commit them to your branch"),
        "pr": ("land", "Open a run's pull request, or catch up on it"),
        "queue": ("queue", "Keep tasks for later, and work them off"),
    },
    "Other ways to work": {
        "ask": ("run", "Ask about the project, with read-only tools"),
        "fuse": ("fuse", "Split a task across the fleet, and join the results"),
        "prove": ("prove", "Judge work made elsewhere, with no model"),
        "repl": ("repl", "Chat with one agent; the same as no command"),
        "demo": ("run", "Watch a whole run on a small bundled project"),
    },
    "Pipelines and their parts": {
        "init": ("pipelines", "Write a pipeline, from a template or a description"),
        "validate": ("pipelines", "Check a pipeline, and draw it"),
        "schema": ("pipelines", "Print the JSON Schema of a pipeline file"),
        "context": ("pipelines", "Keep reference material for the agents"),
        "export": ("pipelines", "Print a pipeline's change log or events"),
        "plugins": ("pipelines", "List the tools that agents can be given"),
        "personas": ("fuse", "List the specialists that sub-tasks can go to"),
    },
    "Work with a run": {
        "show": ("runs", "Show a run's verdict and receipt"),
        "transcript": ("transcript", "Show what a run's agents said and called"),
        "undo": ("runs", "Take an applied change out again"),
        "verify": ("runs", "Check that a run's record is intact"),
        "watch": ("runs", "Follow a run from another terminal"),
        "approve": ("audit", "Answer a run that waits for a person"),
        "audit": ("audit", "Show what a run's agents did, and were refused"),
        "steer": ("gateway_tasks", "Tell a live run or a gateway's agent something new"),
        "kill": ("runs", "Stop a run; it can be resumed"),
    },
    "What the project has learnt": {
        "knowledge": ("knowledge", "Decisions, objectives and claims"),
        "graph": ("graph", "Files, symbols and what refers to them"),
        "arch": ("graph", "Check imports against the project's layers"),
        "skills": ("skills", "List, approve and remove skills"),
    },
    "A standing fleet": {
        "task": ("gateway_tasks", "Give a task to a gateway's agent"),
        "parallel": ("gateway_tasks", "Split a task across the gateways"),
        "log": ("trust", "List dispatched tasks and their outcomes"),
        "trust": ("trust", "Show each agent's trust"),
        "score": ("trust", "Show one agent's record, by type of task"),
        "policy": ("policy", "Edit the constitution that every agent is given"),
        "health": ("monitor", "Check gateways, endpoints and services"),
        "agents": ("monitor", "List the gateways' agents"),
        "sitrep": ("monitor", "Report the fleet's state, and what changed"),
        "ci": ("monitor", "Show the CI state of your repositories"),
        "adapters": ("runtimes", "List the kinds of runtime"),
        "runtime": ("runtimes", "Add, test, list and remove runtimes"),
        "backup": ("backup", "Save settings and state, without secrets"),
        "restore": ("backup", "Bring a backup back"),
    },
    "Serve": {
        "ui": ("ui", "Serve the dashboard"),
        "mcp": ("serve", "Serve the fleet to another agent, over MCP"),
        "a2a": ("serve", "Serve a pipeline as an A2A agent"),
        "worker": ("worker", "Serve this machine's engines to a cluster"),
    },
    "The installation": {
        "setup": ("setup", "Choose engines, and store their keys"),
        "doctor": ("doctor", "Check that all is ready, and say what is not"),
        "providers": ("providers", "Show each engine's state, caps and trust"),
        "settings": ("settings", "Show the settings in force, and their files"),
        "spend": ("spend", "Show what was spent, by day, engine and project"),
        "update": ("update", "Update truefleet from where it was installed"),
        "completion": ("completion", "Print the script for shell completion"),
        "redact": ("audit", "Show a text as an external engine would get it"),
    },
}
ALIASES = {
    "sessions": "runs",
    "models": "providers",
    "employees": "agents",
    "status": "sitrep",
    "check": "audit",
    "runtimes": "runtime",
    "constitution": "policy",
}
SUGGESTIONS = {
    "keychain": "setup",
    "config": "settings",
    "resume": "run --resume",
    "chat": "repl",
    "version": "--version",
}
# FleetFuse's flags that are commands here.
MOVED_FLAGS = {
    "--list-agents": "personas",
    "--providers": "providers",
    "--list-openrouter-models": "providers --models",
    "--viapi-smoke": "providers --smoke viapi",
    "--doctor": "doctor",
    "--heal": "doctor --heal",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for group in COMMANDS.values() for name in group]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        for group in COMMANDS.values():
            if name in group:
                command: click.Command = getattr(import_module(f"truefleet.cli.{group[name][0]}"), name)
                return command
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (ctx.resilient_parsing or args[0].startswith("-") or self.get_command(ctx, args[0])):
            ctx.fail(f"There is no command {args[0][:80]!r}.{_suggestion(args[0], self.list_commands(ctx))}")
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Complete a command's name without importing every command."""
        from click.shell_completion import CompletionItem

        lines = ((name, line) for group in COMMANDS.values() for name, (_, line) in group.items())
        return [CompletionItem(name, help=line) for name, line in lines if name.startswith(incomplete)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, group in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, line) for name, (_, line) in group.items()])


def _suggestion(typed: str, names: list[str]) -> str:
    from difflib import get_close_matches

    if " " in typed.strip():
        return ' A task goes after a command, as in `truefleet run "TASK"`.'
    near = [SUGGESTIONS[typed]] if typed in SUGGESTIONS else get_close_matches(typed.lower(), names, 1)
    return f" Did you mean `{near[0]}`?" if near else ""


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="truefleet")
def cli() -> None:
    """Run the AI agents you already have, and count nothing as done until it is proven."""
    from truefleet.records.apply_lock import recover

    recover(None)


def main() -> None:
    # Our HTTP client would start a thread for each core. One is plenty for one event loop, and wakes it less often.
    os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
    code: int | None = None
    atexit.register(lambda: _exit_without_teardown(code))  # the first to be registered runs last
    code = _run_command()
    sys.exit(code)


def _exit_without_teardown(code: int | None) -> None:
    """End the process once its threads and exit handlers are done. Freeing every object would only cost time."""
    if code is None:  # an exception is ending the process
        return
    with contextlib.suppress(OSError, ValueError):  # Python's own exit then reports the output that was lost
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(code)


def _run_command() -> int:
    try:
        code = cli.main(_rewritten_arguments(sys.argv[1:]), prog_name="truefleet", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "truefleet"
        moved = MOVED_FLAGS.get(error.option_name) if isinstance(error, click.NoSuchOption) else None
        hint = f"Use `truefleet {moved}`." if moved else f"See `{command} --help`."
        code = _fail(f"{_sentence(error.format_message())} {hint}", 2)
    except click.Abort:
        code = 130
    except ConflictError as error:
        code = _fail(str(error), 1)
    except TruefleetError as error:
        code = _fail(str(error), 2)
    except OSError as error:
        code = _fail(f"{error}. Check the path, its permissions and the free space, then try again.", 2)
    return int(code or 0)


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "?)")) else f"{text}."


def _rewritten_arguments(words: list[str]) -> list[str] | None:
    """Rewrite `help` to `--help`, and no arguments to `repl`. None leaves the arguments as they were typed."""
    if words[:1] == ["help"]:
        return [*words[1:], "--help"]
    return ["repl"] if not words and sys.stdin.isatty() and sys.stderr.isatty() else None


def _fail(message: str, code: int) -> int:
    from truefleet.cli.terminal import emit, safe, say
    from truefleet.core.result import Result
    from truefleet.core.text import printable

    say(f"{click.style('Error:', 'red', bold=True)} {safe(message)}", err=True)
    if "--json" in sys.argv[1:]:
        emit(Result(run=None, verdict="failed", reasons=(printable(message),)))
    return code
