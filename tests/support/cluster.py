"""A real Temporal server on loopback, a bare git remote, and workers that each have a home of their own."""

import contextlib
import json
import random
import socket
import subprocess
from pathlib import Path

import psutil

from tests.support.project import BIN, clean_env, wait_for

TEMPORAL = Path(__file__).parents[2] / ".real/tools/bin/temporal"


def free_port():
    """Below the ports that the system hands out, so that no other process is given it before, or between, our uses."""
    while True:
        with (
            contextlib.suppress(OSError),
            socket.create_server(("127.0.0.1", random.randrange(20_000, 32_000))) as held,
        ):
            return held.getsockname()[1]


class Server:
    def __init__(self, folder, *flags):
        self.folder, self.flags = folder, flags
        self.env = clean_env(folder / "home")
        self.address = f"127.0.0.1:{free_port()}"

    def __enter__(self):
        host, port = self.address.split(":")
        argv = [TEMPORAL, "server", "start-dev", "--headless", "--ip", host, "--port", port, "--log-level", "never"]
        argv += ["--db-filename", self.folder / "temporal.db", *self.flags]
        self.process = None

        def is_up():
            if not self.process or self.process.poll() is not None:  # it picks further ports, and can lose one
                self.process = subprocess.Popen(argv, env=self.env, stdout=subprocess.DEVNULL)
            return self.ask("activity", "count").returncode == 0

        wait_for(is_up, 120)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def ask(self, *args):
        return subprocess.run([TEMPORAL, *args, "--address", self.address], env=self.env, capture_output=True)

    def stored(self):
        return b"".join(file.read_bytes() for file in self.folder.glob("temporal.db*"))


class Cluster:
    """Its key and its namespace are its own."""

    def __init__(self, server, project, namespace="default"):
        self.server, self.project = server, project
        self.folder = project.root.parent
        self.remote = self.folder / "remote.git"
        self.shared = {"TRUEFLEET_CLUSTER_KEY": f"key-of-the-{namespace}-cluster", "TEMPORAL_NAMESPACE": namespace}
        self.flags = ["--cluster", server.address, "--remote", str(self.remote)]
        self.workers = {}
        project.env |= self.shared
        project.git("init", "-q", "--bare", str(self.remote))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers.values():
            worker.terminate()
        for name, worker in self.workers.items():
            try:
                worker.wait(30)
            finally:
                worker.kill()
            assert "Traceback" not in self.log(name), self.log(name)

    def home(self, name):
        return self.folder / name / "truefleet"

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start_workers(self, names, *args, env=(), files=()):
        """Returns once they serve. `files` go in each one's settings folder."""
        for name in names:
            self.home(name).mkdir(parents=True, exist_ok=True)
            for path, text in dict(files).items():
                (self.home(name) / path).write_text(text)
            argv = [BIN / "truefleet", "worker", *self.flags, "--name", name, "--json", "--verbose", *map(str, args)]
            with (self.folder / f"{name}.log").open("w") as log:
                own = clean_env(self.folder / name) | self.shared | dict(env)
                self.workers[name] = subprocess.Popen(
                    argv, cwd=self.folder, env=own, stdout=subprocess.PIPE, stderr=log
                )
        for name in names:
            with self.workers[name].stdout as output:
                assert json.loads(output.readline() or "{}").get("name") == name, self.log(name)

    def sleepers(self):
        found = []
        for worker in (each for each in self.workers.values() if each.poll() is None):
            for each in psutil.Process(worker.pid).children(True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    found += [each] * (each.name() == "sleep")
        return found

    def refs(self):
        return self.project.git("ls-remote", str(self.remote), "refs/truefleet/*").splitlines()

    def on_remote(self):
        """The content of every object, also of those that no ref leads to any more."""
        argv = ["git", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(argv, cwd=self.remote, env=self.project.env, capture_output=True, check=True).stdout


def printed(process, words):
    """Reads its stderr up to the line that holds `words`, and returns that much."""
    text = ""
    while words not in text:
        line = process.stderr.readline().decode()
        assert line, text
        text += line
    return text
