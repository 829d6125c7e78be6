"""Frames on the channel between host and guest.

Options travel to the guest marshalled. The guest is untrusted, so only JSON and raw bytes come back.
"""

import struct

# Kinds of frame. A call's final reply carries its HTTP status in place of a kind.
CALL = 1  # To the guest: an operation and its options.
PIECE = 2  # Either way: part of a stream.
ACK = 3  # Either way: one piece was consumed.
CANCEL = 4  # To the guest: the caller has gone.
BUSY = 5  # To the host: background work began (a payload) or has all ended (none).

# Pieces that may be in flight on one stream, and their usual size. Their product bounds its memory.
WINDOW = 4
PIECE_BYTES = 2**20

# The first byte of a piece that goes to a terminal.
KEYS = b"k"
RESIZE = b"r"

_HEADER = struct.Struct("<QHI")
header = _HEADER.pack


def frame(call_id: int, kind: int, payload: bytes = b"") -> bytes:
    return header(call_id, kind, len(payload)) + payload


class Frames:
    """Cuts a byte stream into (call id, kind, payload)."""

    def __init__(self) -> None:
        # What has arrived stays as it came until a frame is whole, so that a payload is copied only once.
        self._chunks: list[memoryview] = []
        self._size = 0
        self._header: tuple[int, int, int] | None = None

    def feed(self, data: bytes) -> None:
        self._chunks.append(memoryview(data))
        self._size += len(data)

    def pop(self) -> tuple[int, int, bytes] | None:
        if self._header is None:
            if self._size < _HEADER.size:
                return None
            self._header = _HEADER.unpack(self._take(_HEADER.size))
        call_id, kind, size = self._header
        if self._size < size:
            return None
        self._header = None
        return call_id, kind, self._take(size)

    def _take(self, size: int) -> bytes:
        self._size -= size
        count = 0
        while size > 0:
            size -= len(self._chunks[count])
            count += 1
        taken = self._chunks[:count]
        self._chunks[:count] = [taken[-1][size:]] if size else []
        if size:
            taken[-1] = taken[-1][:size]
        return b"".join(taken)
