"""Start one command, and exit only after everything that the command starts has ended.

The arguments are LIFELINE and SIZE. The first SIZE bytes of stdin say what to run, and the rest is the command's input.
LIFELINE is a pipe that closes when truefleet wants the command ended, or has itself died.
"""

# ruff: noqa: PTH113, PTH118, PTH123, PTH208
import _signal as signal  # type: ignore[import-not-found]  # `signal` would bring in enum
import _thread
import marshal
import os
import select
import sys

from . import limits

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from _socket import socket
    from typing import Any

    Request = dict[str, Any]  # as `process` encodes it

WATCH_SECONDS = 1
KILLED = 128 + 9
LINUX = sys.platform == "linux"
MARK = b"TRUEFLEET_COMMAND_%s" % os.urandom(8).hex().encode()

if LINUX:
    from . import kernel


def apply_restraints(restraints: "Request", pipes: "dict[str, socket]") -> None:
    """Apply `process.Restraints` to this process, permanently. `pipes` lead to the supervisor."""
    if pipes:  # import now, while our own files can still be read
        from .channel import send
        from .forwarding import CHANNEL
    if restraints["overlays"]:
        kernel.mount_overlays(restraints["overlays"])
    if restraints["handled"] or restraints["scoped"]:
        ports = restraints["ports"] if restraints["connections"] == "ports" else []
        kernel.apply_landlock(
            restraints["handled"], restraints["tcp"], restraints["scoped"], restraints["rules"], ports
        )
    if restraints["drops_capabilities"]:
        kernel.drop_capabilities()
    if restraints["seccomp"]:
        notifications = kernel.apply_seccomp(restraints["seccomp"], listen="notifications" in pipes)
        if "notifications" in pipes:
            send(pipes["notifications"], notifications)
    if "listeners" in pipes:
        os.dup2(pipes["listeners"].fileno(), CHANNEL)


def exec_command(request: "Request", pipes: "dict[str, socket]") -> None:
    """Exec the command in this forked process. On failure, exit with the code that a shell would."""
    code, subject = 126, b"cannot start the sandbox"
    argv, env = request["argv"], request["env"]
    try:
        os.setpgid(0, 0)  # so that the command's `kill 0` spares the supervisor
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        if LINUX:
            kernel.call("prctl", kernel.PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        else:
            env[MARK] = b"1"
        if request["limits"]:
            limits.lower_priority(request["limits"]["processes"])
        if request["restraints"]:
            apply_restraints(request["restraints"], pipes)
        subject = request["cwd"]
        os.chdir(subject)
        subject = argv[0]
        folders = [b""] if b"/" in subject else env.get(b"PATH", os.defpath.encode()).split(b":")
        found = [path for folder in folders if os.path.isfile(path := os.path.join(folder, subject))]
        if not found:
            code = 127
            raise OSError("command not found")
        os.execve(next((path for path in found if os.access(path, os.X_OK)), found[0]), argv, env)
    except (OSError, ValueError) as error:
        os.write(2, b"%s: %s\n" % (subject, os.fsencode(str(error))))
    finally:
        os._exit(code)


def open_pipes(restraints: "Request | None") -> "dict[str, tuple[socket, socket]]":
    """Return a socket pair for each kind of descriptor that the command's side will send to the supervisor."""
    kinds = [
        kind
        for kind, key in (("notifications", "connections"), ("listeners", "forwards"))
        if restraints and restraints[key]
    ]
    if not kinds:
        return {}
    from _socket import socketpair

    return {kind: socketpair() for kind in kinds}


def serve(kind: str, pipe: "socket", request: "Request") -> None:
    """Serve the command's connections, in a thread that runs until the supervisor exits."""
    restraints = request["restraints"]
    if kind == "listeners":
        from .forwarding import forward

        return forward(pipe)
    from .channel import receive
    from .connections import Connections

    if (notifications := receive(pipe)) is not None:
        mode, has_unix = restraints["connections"], restraints["has_unix_sockets"]
        Connections(notifications, restraints["ports"], request["notes"], mode=mode, has_unix=has_unix).serve()
    return None


def wait(child: int, lifeline: int, signals_read: int, request: "Request") -> int:
    """Wait for the command and return its exit code, or `KILLED` if it has to be stopped."""
    poll = select.poll()
    poll.register(lifeline, select.POLLIN)
    poll.register(signals_read, select.POLLIN)
    watch, due = limits.Watch(**request["limits"]) if request["limits"] else None, os.times().elapsed + WATCH_SECONDS
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        ready = dict(poll.poll(0 if pid else 1000 * WATCH_SECONDS if watch else None))
        if lifeline in ready or (signals_read in ready and signal.SIGTERM in os.read(signals_read, 4096)):
            return KILLED
        if watch and os.times().elapsed >= due:
            pids = descendants()
            if setting := watch.overrun(pids):
                with open(request["notes"], "ab") as notes:
                    notes.write(b"limit %s\n" % setting.encode())
                return KILLED
            limits.lower_sessions(pids)
            due = os.times().elapsed + WATCH_SECONDS


def parents() -> dict[int, int]:
    if not LINUX:
        # On macOS, orphans are adopted by launchd, so find them by a variable that they inherited.
        import subprocess

        listing = subprocess.run(
            ["/bin/ps", "-AEww", "-o", "pid=", "-o", "ppid=", "-o", "command="], capture_output=True
        )
        rows = [row for row in map(bytes.split, listing.stdout.splitlines()) if len(row) > 1]
        return {int(row[0]): os.getpid() if b"%s=1" % MARK in row else int(row[1]) for row in rows}
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                found[int(pid)] = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
    return found


def kill(pid: int) -> None:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return


def descendants() -> list[int]:
    table, generation, found = parents(), {os.getpid()}, list[int]()
    while generation := {pid for pid in list(table) if table[pid] in generation and table.pop(pid)}:
        found += generation
    return found


def kill_descendants() -> None:
    for pid in descendants():
        kill(pid)


def clean_up(child: int) -> None:
    """Kill and reap all descendants. On Linux every orphan becomes our child, so no children means none are left."""
    if not LINUX:
        kill_descendants()
        kill(-child)
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                kill_descendants()
                os.wait()
    except ChildProcessError:
        return


def main() -> None:
    lifeline, size = map(int, sys.argv[1:])
    os.set_inheritable(lifeline, False)
    encoded = b""
    while len(encoded) < size:
        encoded += os.read(0, size - len(encoded)) or sys.exit(1)
    request = marshal.loads(encoded)
    pipes = open_pipes(request["restraints"])
    signals_read, signals_write = os.pipe()
    os.set_blocking(signals_write, False)
    signal.set_wakeup_fd(signals_write, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if LINUX:
        kernel.call("prctl", kernel.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (child := os.fork()):
        exec_command(request, {kind: theirs for kind, (_, theirs) in pipes.items()})
    os.close(0)
    for kind, (ours, theirs) in pipes.items():
        theirs.close()
        _thread.start_new_thread(serve, (kind, ours, request))
    code = wait(child, lifeline, signals_read, request)
    clean_up(child)
    os._exit(code)
