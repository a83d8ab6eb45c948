"""Limit the memory, processes and disk that all of a command's processes use together.

Control groups need privileges, and resource limits count each process separately, so we measure the totals ourselves.
"""

# ruff: noqa: PTH118, PTH123
import os
import sys

NICENESS = 5
THREADS_PER_PROCESS = 8


class Watch:
    def __init__(self, memory: int, processes: int, disk: int, folders: list[bytes]) -> None:
        self.memory, self.processes, self.disk = memory, processes, disk  # bytes, a count, and bytes
        self.folders = folders  # all that the command can write
        self.free = self._free()
        self.began = os.times().elapsed

    def overrun(self, pids: list[int]) -> str:
        """Return the name of the setting whose limit is exceeded, or ""."""
        if len(pids) > self.processes:
            return "max_processes"
        # Resident sizes are cheap to read, but count a shared page once for each process.
        if _resident(pids) > self.memory and (sys.platform != "linux" or _proportional(pids) > self.memory):
            return "max_memory_gb"
        # Free disk space is cheap to read too, but other programs change it.
        if self.free - (free := self._free()) > self.disk:
            if (written := self._written()) > self.disk:
                return "max_disk_gb"
            self.free = free + written
        return ""

    def _free(self) -> int:
        disks = {status.f_fsid: status for status in map(os.statvfs, filter(os.path.exists, self.folders))}
        return sum(status.f_bavail * status.f_frsize for status in disks.values())

    def _written(self) -> int:
        """Return the bytes of the files that have changed since the command began."""
        import time

        since, total = time.time() - (os.times().elapsed - self.began) - 0.1, 0
        for folder, _, names in (found for root in self.folders for found in os.walk(root)):
            for name in names:
                try:
                    status = os.lstat(os.path.join(folder, name))
                except OSError:
                    continue
                total += status.st_blocks * 512 if status.st_ctime >= since else 0
        return total


def lower_priority(processes: int) -> None:
    """Lower this process's CPU priority, make it the first to be killed if memory runs out, and cap its forks."""
    os.nice(NICENESS)
    if sys.platform == "linux":
        import resource

        _write("self", "oom_score_adj", 1000)
        # A fork bomb is faster than our polling. This limit counts all of the user's threads, so it is generous.
        with open("/proc/loadavg", "rb") as file:
            max_threads = int(file.read().split()[3].partition(b"/")[2]) + THREADS_PER_PROCESS * processes
        soft, _ = resource.getrlimit(resource.RLIMIT_NPROC)
        if soft == resource.RLIM_INFINITY or max_threads < soft:
            resource.setrlimit(resource.RLIMIT_NPROC, (max_threads, max_threads))


def lower_sessions(pids: list[int]) -> None:
    """Lower the priority of the command's sessions, since Linux may share the processor out by session."""
    for pid in pids:
        if _read(pid, "autogroup").endswith(b" nice 0\n"):
            _write(pid, "autogroup", NICENESS)


def _write(process: int | str, name: str, value: int) -> None:
    try:
        with open(f"/proc/{process}/{name}", "wb", buffering=0) as file:
            file.write(b"%d" % value)
    except OSError:
        return


def _resident(pids: list[int]) -> int:
    if sys.platform != "linux":
        import subprocess

        listing = subprocess.run(["/bin/ps", "-o", "rss=", "-p", ",".join(map(str, pids))], capture_output=True)
        return 1024 * sum(map(int, listing.stdout.split()))
    return os.sysconf("SC_PAGE_SIZE") * sum(int((_read(pid, "statm").split() or [b"0", b"0"])[1]) for pid in pids)


def _proportional(pids: list[int]) -> int:
    sizes = (_read(pid, "smaps_rollup").partition(b"\nPss:")[2].split() for pid in pids)
    return sum(1024 * int(size[0]) if size else _resident([pid]) for pid, size in zip(pids, sizes, strict=True))


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""
