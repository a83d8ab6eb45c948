"""Parse server-sent events and lines of JSON, from bytes that may be split anywhere."""

import codecs
import re

_data_lines = re.compile(rb"(?m)^data: ?(.*)").findall


class EventReader:
    """Gives each event's data. Names and ids are dropped: both model formats repeat the name in the data."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._after_cr = False
        self._mark = codecs.BOM_UTF8  # which may open the stream

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_cr:  # a CRLF cut in two is one line end
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if blocks := _complete_parts(self._rest, chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), b"\n\n"):
            blocks[0], self._mark = blocks[0].removeprefix(self._mark), b""
        return [data for data in map(_data_of, blocks) if data.strip(b"\n")]

    def end(self) -> list[bytes]:
        """Return the last event, for a server that omits the blank line after it."""
        return self.feed(b"\r\r")


class LineReader:
    """Gives each line of newline-delimited JSON."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        return [line for line in _complete_parts(self._rest, chunk, b"\n") if line.strip()]

    def end(self) -> list[bytes]:
        return self.feed(b"\n")


def _data_of(block: bytes) -> bytes:
    is_one_line = block.startswith(b"data: ") and block.find(b"\n") < 0  # as nearly all are, and the pattern is slow
    return block[6:] if is_one_line else b"\n".join(_data_lines(block))


def _complete_parts(rest: bytearray, chunk: bytes, end: bytes) -> list[bytes]:
    """Return the parts that `chunk` completes, and leave the remainder in `rest`. Old bytes are not searched again."""
    searched = max(len(rest) - 1, 0)
    rest += chunk
    if rest.find(end, searched) < 0:
        return []
    *parts, rest[:] = bytes(rest).split(end)
    return parts
