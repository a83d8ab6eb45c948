"""Wrap our HTTP client. No other module uses the client directly."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

import pyqwest

from truefleet.core.errors import EngineError
from truefleet.engines.api_errors import refusal
from truefleet.engines.sse import EventReader, LineReader

DEFAULT_HEADERS = {"content-type": "application/json", "user-agent": "truefleet"}
DRAIN_SECONDS = 0.02  # to wait for a response's end after its last event
# This server advertises keep-alive but closes the connection after a stream. A call sent at that moment would be lost,
# and a lost call counts as billed.
CLOSING_SERVER = "llama.cpp"
FETCH_SECONDS, LARGEST_PAGE = 60, 2 << 20
TRANSPORT_ERRORS = (TimeoutError, pyqwest.ReadError, pyqwest.WriteError, pyqwest.RemoteProtocolError)


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def host_of(url: str) -> str:
    """Return the URL's host, or "" if it is not a valid HTTP(S) URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable() and " " not in url:
            return parts.hostname or ""
    return ""


class Endpoint:
    """An API that takes JSON and answers with events. Its connections are kept for the next call."""

    def __init__(self, url: str, headers: dict[str, str], read_timeout: float) -> None:
        self._base = urlsplit(url)
        self._where = self._base.netloc.rpartition("@")[2]  # the rest of a URL may hold a secret
        self._headers = pyqwest.Headers((DEFAULT_HEADERS | headers).items())
        self._read_timeout = read_timeout
        self._url = cache(self._full_url)
        self._open(keeps_connections=True)

    def _open(self, *, keeps_connections: bool) -> None:
        host = self._base.hostname or ""
        self._keeps_connections = keeps_connections
        try:
            self._transport = pyqwest.HTTPTransport(
                tls_include_system_certs=self._base.scheme == "https",  # loading them costs 10 ms
                # Only an explicit proxy turns off those of the environment, so name one that is never used.
                proxy=pyqwest.Proxy(f"http://{self._where}", no_proxy=host) if is_loopback(host) else None,
                read_timeout=self._read_timeout,
                pool_max_idle_per_host=256 if keeps_connections else 0,
                use_system_dns=True,  # the built-in resolver misses VPN and mDNS names
                follow_redirects=False,  # the key and the prompt go where the owner said, and nowhere else
                enable_otel=False,
            )
        except RuntimeError as error:  # a slim container may have no certificates at all
            raise EngineError("rejected", f"{error}. Install ca-certificates, or set SSL_CERT_FILE") from None

    async def ask(
        self,
        path: str,
        body: bytes | None,
        on_event: Callable[[bytes], object],
        *,
        limit: int,
        headers: Mapping[str, str] = {},
    ) -> None:
        """POST, or GET without a body. Hand each event to `on_event` until it returns True. Plain JSON is one event.

        A response of more than `limit` bytes is cut off.
        """
        method, url = "POST" if body else "GET", self._url(path)
        sent = pyqwest.Headers([*self._headers.items(), *headers.items()]) if headers else self._headers
        try:
            response = await self._transport.execute(pyqwest.Request(method, url, sent, body))
        except ConnectionError as error:
            # A retry cannot fix an untrusted certificate.
            if "certificate" in str(error).lower():
                remedy = "To trust a private authority, set SSL_CERT_FILE"
                raise EngineError("rejected", f"{self._where}: {self._cause(error)}. {remedy}") from None
            raise EngineError("outage", f"cannot connect to {self._where}: {self._cause(error)}") from None
        except TRANSPORT_ERRORS as error:
            raise self._lost(error) from None
        if self._keeps_connections and response.headers.get("server") == CLOSING_SERVER:
            self._open(keeps_connections=False)
        is_read = False
        try:
            is_read = await self._follow(response, on_event, limit)
        except TRANSPORT_ERRORS as error:
            raise self._lost(error) from None
        finally:
            if not is_read:  # otherwise nothing is left to close, and asking costs a tenth of the call
                await response.aclose()

    async def close(self) -> None:
        await self._transport.aclose()

    def _full_url(self, path: str) -> str:
        path, _, query = path.partition("?")
        query = "&".join(filter(None, (self._base.query, query)))
        return self._base._replace(path=self._base.path.rstrip("/") + path, query=query).geturl()

    async def _follow(self, response: pyqwest.Response, on_event: Callable[[bytes], object], limit: int) -> bool:
        """Deliver the response's events, and return whether all of it was read."""
        events, body, size = _reader(response.status, response.headers), bytearray(), 0
        length = response.headers.get("content-length")
        async for chunk in response.content:
            if (size := size + len(chunk)) > limit:
                raise EngineError("rejected", f"{self._where} sent over {limit >> 20} MB for one reply", unbilled=False)
            if not events:
                body += chunk
            elif any(map(on_event, events.feed(bytes(chunk)))):
                return str(size) == length or await _drain(response)
        if events:
            any(map(on_event, events.end()))
        else:
            self._deliver(response.status, response.headers, bytes(body), on_event)
        return True

    def _deliver(self, status: int, headers: pyqwest.Headers, body: bytes, on_event: Callable[[bytes], object]) -> None:
        if status >= 400:
            raise refusal(status, body, headers.get)
        if status >= 300:
            target = headers.get("location")
            raise EngineError("rejected", f"{self._where} redirects to {target}, and redirects are not followed")
        if "html" in (headers.get("content-type") or ""):
            raise EngineError("rejected", f"{self._where} answered with a web page, not as an API")
        on_event(body)

    def _lost(self, error: Exception) -> EngineError:
        if isinstance(error, TimeoutError):
            return EngineError("outage", f"{self._where} sent nothing for {self._read_timeout:g} s", unbilled=False)
        return EngineError("outage", f"lost the connection to {self._where}: {self._cause(error)}", unbilled=False)

    @staticmethod
    def _cause(error: Exception) -> str:
        """Return the client's message without the URL at its start."""
        return str(error).rpartition("): ")[2]


def _reader(status: int, headers: pyqwest.Headers) -> EventReader | LineReader | None:
    """Return a reader for the response's events, or None if it is not a stream."""
    kind = headers.get("content-type") or ""
    if status >= 300 or "html" in kind:
        return None
    return LineReader() if "ndjson" in kind else None if "json" in kind else EventReader()


async def _drain(response: pyqwest.Response) -> bool:
    """Read on to the end, since only then can HTTP/1.1 use the connection again. Return False if none comes."""
    with suppress(*TRANSPORT_ERRORS):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in response.content:
                pass
        return True
    return False


class ProbeClient:
    """Makes concurrent one-off requests to the user's own servers. The caller sets the time limit."""

    def __init__(self) -> None:
        self._transports: dict[tuple[bool, str], pyqwest.HTTPTransport] = {}

    async def visit(
        self, url: str, headers: Mapping[str, str], method: str = "GET", body: bytes | None = None, *, read: bool = True
    ) -> tuple[int, bytes]:
        """Return the status and, if `read` is set, the start of the body."""
        status, _, content = await self.exchange(url, headers, method, body, limit=LARGEST_PAGE if read else 0)
        return status, content

    async def exchange(
        self, url: str, headers: Mapping[str, str], method: str, body: bytes | None, *, limit: int
    ) -> tuple[int, dict[str, str], bytes]:
        """Return the status, the headers, and about `limit` bytes. Raise `ValueError` for a malformed request."""
        if not (host := host_of(url)):
            raise ValueError("its address is not a valid http:// or https:// URL")
        try:
            request = pyqwest.Request(
                method.upper(), url, pyqwest.Headers((DEFAULT_HEADERS | dict(headers)).items()), body
            )
        except ValueError:  # the original message may quote a token
            raise ValueError("its method, its token or one of its headers cannot be sent") from None
        content = bytearray()
        try:
            async with await self._transport(url.lower().startswith("https"), host).execute(request) as response:
                if limit:
                    await _read_start(response, content, limit)
                return response.status, dict(response.headers.items()), bytes(content)
        except (ConnectionError, RuntimeError, pyqwest.DecodingError, *TRANSPORT_ERRORS) as error:
            raise EngineError("outage", str(error).rpartition("): ")[2]) from None

    async def aclose(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._transports.values()))

    def _transport(self, is_secure: bool, host: str) -> pyqwest.HTTPTransport:
        loopback_host = host if is_loopback(host) else ""
        if (is_secure, loopback_host) not in self._transports:
            self._transports[is_secure, loopback_host] = pyqwest.HTTPTransport(
                tls_include_system_certs=is_secure,
                proxy=pyqwest.Proxy("http://localhost", no_proxy=loopback_host)
                if loopback_host
                else None,  # as in `Endpoint`
                use_system_dns=True,
                follow_redirects=False,
                enable_otel=False,
            )
        return self._transports[is_secure, loopback_host]


async def _read_start(response: pyqwest.Response, content: bytearray, limit: int = LARGEST_PAGE) -> None:
    async for chunk in response.content:
        content += chunk
        if len(content) > limit:
            return


async def fetch(
    method: str, url: str, addresses: list[str], headers: Mapping[str, str], body: bytes | None, timeout: float | None
) -> tuple[int, str | None, bytes]:
    """Make one request directly to `addresses`. Return the status, any redirect target, and the start of the body."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    transport = pyqwest.HTTPTransport(
        tls_include_system_certs=parts.scheme == "https",
        proxy=pyqwest.Proxy(f"http://{parts.netloc}", no_proxy=host),
        dns_overrides={} if host in addresses else {host: addresses},
        follow_redirects=False,
        timeout=timeout or FETCH_SECONDS,
        enable_otel=False,
    )
    request = pyqwest.Request(method, url, pyqwest.Headers((DEFAULT_HEADERS | dict(headers)).items()), body)
    content = bytearray()
    try:
        async with transport, await transport.execute(request) as response:
            await _read_start(response, content)
            location = response.headers.get("location") if 300 <= response.status < 400 else None
            return response.status, location, bytes(content)
    except (ConnectionError, pyqwest.DecodingError, *TRANSPORT_ERRORS) as error:
        raise EngineError("outage", str(error).rpartition("): ")[2]) from None
