"""Count how often sandboxed code runs, by the connections that it makes to a port given with `--service`."""

import contextlib
import socket


class Counter:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=64)
        self._listener.setblocking(False)
        self.port = self._listener.getsockname()[1]

    def take(self):
        """Return how many connections there were since the last call."""
        count = 0
        with contextlib.suppress(BlockingIOError):
            while True:
                self._listener.accept()[0].close()
                count += 1
        return count

    def close(self):
        self._listener.close()
