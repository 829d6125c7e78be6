"""Takes a large invoke body apart as it arrives, so that decoding it never holds up other callers.

Only `data`, the content of a write, has a reason to be large. That string is decoded a slice at a time.
The rest is kept for the usual decoder, within limits that bound the decoder's time.
"""

import os
import re
from collections.abc import Callable

import msgspec

from adx_shim import limits
from adx_shim.errors import ApiError
from adx_shim.wording import DECODE_ERRORS

_IN_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_STRING = re.compile(b'"%b"' % _IN_STRING.pattern, re.DOTALL)
_UP_TO_AN_OPEN_STRING = re.compile(rb'(?:[^"]++|%b)*+' % _STRING.pattern, re.DOTALL)
_DATA_KEY = re.compile(rb'"data"\s*:\s*\Z')
_HIGH_SURROGATE = re.compile(rb"\\u[dD][89abAB]..")
_ESCAPE_BYTES = len(r"\u0000")

_string = msgspec.json.Decoder(str).decode


class Splitter:
    """`rest` is the body with `token` for the text of its long `data` string, and `data` is that text."""

    def __init__(self) -> None:
        self.rest = bytearray()
        self.data: list[bytes] = []
        self.token = os.urandom(16).hex()
        self._values = 0
        self._unread = b""
        # Not a bound method: that cycle would keep the data until the garbage collector next runs.
        self._take: Callable[[Splitter, bytes], int] = Splitter._between_strings

    def feed(self, text: bytes) -> None:
        text = self._unread + text
        while text and (used := self._take(self, text)):
            text = text[used:]
        self._unread = text

    def finish(self) -> None:
        self._keep(self._unread)

    def rejoin(self) -> None:
        """Put the text back, since it was some other field of that name."""
        before, _, after = self.rest.partition(self.token.encode())
        self.rest, data, self.data = before, self.data, []
        for piece in data:
            self._keep(msgspec.json.encode(piece.decode())[1:-1])
        self._keep(after)

    def _between_strings(self, text: bytes) -> int:
        whole = text[: _end(_UP_TO_AN_OPEN_STRING, text)]
        self._values += sum(map(_STRING.sub(b"", whole).count, (b",", b"[", b"{")))
        if self._values > limits.MAX_JSON_VALUES:
            raise ApiError(413, f"the request body holds more than {limits.MAX_JSON_VALUES} values")
        self._keep(whole if whole.strip(b" \t\r\n") else whole[:1])
        if len(whole) == len(text):
            return len(text)
        if not self.data and _DATA_KEY.search(self.rest[-256:]):
            self._take = Splitter._in_data
            self._keep(b'"%b' % self.token.encode())
        else:
            self._take = Splitter._in_string
            self._keep(b'"')
        return len(whole) + 1

    def _in_string(self, text: bytes) -> int:
        end = _end(_IN_STRING, text)
        self._keep(text[:end])
        return self._close_string(text, end)

    def _in_data(self, text: bytes) -> int:
        # Searching for the end is slower than decoding, which fails if the end is in here.
        if (boundary := _last_boundary(text)) and self._decode(text, boundary):
            return boundary
        closed = text.startswith(b'"', end := _end(_IN_STRING, text))
        if closed and self._decode(text, end):
            return self._close_string(text, end)
        if closed or boundary:
            raise ApiError(400, "the request body must be valid JSON: data is a malformed string")
        return 0

    def _decode(self, text: bytes, end: int) -> bool:
        try:
            self.data.append(_string(b"".join((b'"', memoryview(text)[:end], b'"'))).encode())
        except DECODE_ERRORS:
            return False
        return True

    def _close_string(self, text: bytes, end: int) -> int:
        if not text.startswith(b'"', end):
            return end
        self._take = Splitter._between_strings
        self._keep(b'"')
        return end + 1

    def _keep(self, text: bytes | bytearray) -> None:
        self.rest += text
        if len(self.rest) > limits.MAX_ARGUMENTS_BYTES:
            most = limits.MAX_ARGUMENTS_BYTES // limits.MIB
            raise ApiError(413, f"apart from data, the request body is larger than {most} MiB")


def _end(pattern: re.Pattern[bytes], text: bytes) -> int:
    match = pattern.match(text)
    assert match  # Each matches the empty text.
    return match.end()


def _last_boundary(text: bytes) -> int:
    """A place near the end that splits no escape, surrogate pair or UTF-8 character."""
    if (end := text.rfind(b"\\", -_ESCAPE_BYTES)) < 0:
        lead = next((back for back in range(1, min(len(text), 3) + 1) if text[-back] >= 0xC0), 0)
        return len(text) - lead
    end -= not _starts_escape(text, end)
    before = end - _ESCAPE_BYTES
    if before >= 0 and _HIGH_SURROGATE.match(text, before) and _starts_escape(text, before):
        return before
    return end


def _starts_escape(text: bytes, backslash: int) -> bool:
    return (backslash - len(text[:backslash].rstrip(b"\\"))) % 2 == 0
