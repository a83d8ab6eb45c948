"""A folder in which commands run confined."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field

from truefleet.core.errors import Paused
from truefleet.workspace import process
from truefleet.workspace.network.hosts import Hosts
from truefleet.workspace.sandbox import Access, Sandbox
from truefleet.workspace.sandbox.environment import through_proxy
from truefleet.workspace.sandbox.overlays import Layer

CONNECT_SECONDS = 2
NO_PORTS = (
    "The sandbox on this machine cannot open single hosts or ports: seccomp's notifications are not available. "
    "Install bubblewrap, or pass --allow-network to open all of the network."
)


class Room(Struct, frozen=True, kw_only=True):
    sandbox: Sandbox
    root: Path  # a copy of the project
    cwd: Path  # `root`, or the subfolder that the user works in
    scratch: Path  # private and writable: holds the commands' HOME
    spool: Path  # where output is kept, out of the commands' reach
    writable: bool = True
    network: bool = False
    read: tuple[Path, ...] = ()  # readable paths, besides the system and its toolchains
    hidden: tuple[Path, ...] = ()  # hidden even from toolchains: our state, the user's checkout
    env: Mapping[str, str] = field(default_factory=dict)  # on top of the sandbox's allow-list
    listed: tuple[Path, ...] = ()  # see `Access`
    layers: Callable[[], Sequence[Layer]] = tuple  # returns the current overlays, which a command may have moved
    mounted_at: Path | None = None  # the project's own path, if commands see `root` there
    checkout: Path | None = None  # the user's own files, of which `root` is a copy
    services: tuple[int, ...] = ()  # ports of the user's loopback that commands may reach
    hosts: Hosts = Hosts()  # hosts that commands may reach through our proxy
    on_refusal: Callable[[str], None] = lambda host: None  # called with each host that a command was refused
    admit: Callable[[str], Awaitable[bool]] | None = None  # may delay or refuse a connection to an allowed host
    limits: process.Limits | None = None

    @property
    def seen_root(self) -> Path:
        """Return `root` as commands see it, and as it appears in their output."""
        return self.mounted_at or self.root

    def as_seen(self, path: Path) -> Path:
        """Translate a host path to the real path that commands see."""
        real = path.resolve()
        return (
            self.mounted_at / real.relative_to(self.root)
            if self.mounted_at and real.is_relative_to(self.root)
            else real
        )

    def on_host(self, path: str | Path) -> Path:
        """Translate a path that a command has named to the host path."""
        path = Path(path)
        return self.root / path.relative_to(self.seen_root) if path.is_relative_to(self.seen_root) else path

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        env: Mapping[str, str] = {},
        read: Sequence[Path] = (),
        write: Sequence[Path] = (),
        network: bool = False,
        join_output: bool = False,
        on_line: Callable[[bytes], None] | None = None,
        on_input: Callable[[asyncio.WriteTransport], None] | None = None,
    ) -> process.Exit:
        """Run `argv` here. `env`, `read`, `write` and `network` add to what the room grants."""
        has_network = self.network or network
        hosts = Hosts() if has_network or self.sandbox.name == "none" else self.hosts
        async with contextlib.AsyncExitStack() as stack:
            ports, variables = [*self.services, *hosts.local_ports], {**self.env, **env}
            if hosts:
                from truefleet.workspace.network.proxy import Proxy

                ports.append(await stack.enter_async_context(Proxy(hosts.route, self.on_refusal, self.admit).serving()))
                variables |= through_proxy(ports[-1])
            if ports and not (has_network or self.sandbox.can_open_ports):
                raise Paused(NO_PORTS)
            access = Access(
                read=(self.root, *self.read, *read),
                write=(*([self.root] if self.writable else []), *write, *_postgresql_sockets(self.services)),
                scratch=self.scratch,
                hidden=self.hidden,
                network=has_network,
                ports=tuple(dict.fromkeys(ports)),
                listed=self.listed,
                layers=tuple(self.layers()),
                moved=(self.root, self.mounted_at) if self.mounted_at else None,
            )
            command = process.Command(tuple(argv), self.cwd, variables, stdin, timeout, join_output, limits=self.limits)
            ended = await process.run(self.sandbox.confine(command, access), self.spool, on_line, on_input)
        for port in ended.refused_ports:
            self.on_refusal(f"localhost:{port}")
        return ended

    def absent_services(self) -> list[int]:
        """Return the ports among `services` on which no server of the user's listens."""
        return [port for port in self.services if not (_postgresql_sockets([port]) or _is_listening(port))]


def _is_listening(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("localhost", port), CONNECT_SECONDS):
        return True
    return False


def _postgresql_sockets(ports: Sequence[int]) -> list[Path]:
    """Return the Unix sockets by which PostgreSQL's clients reach these ports when they are given no host."""
    folders = ("/var/run/postgresql", "/run/postgresql", "/tmp")
    return [path for port in ports for folder in folders if (path := Path(folder, f".s.PGSQL.{port}")).is_socket()]
