"""The content of files as JSON strings, a piece at a time, so that no large answer is ever held whole."""

from __future__ import annotations

import codecs
import os
from _json import encode_basestring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

# Larger ones, and their escaped copies, make malloc return memory to the kernel and fault it in again.
_PIECE_BYTES = 2**18
# The backslash comes first, since the other escapes add some.
_ESCAPES = [(bytes([code]), encode_basestring(chr(code))[1:-1].encode()) for code in (92, 34, *range(32))]
_PLAIN = bytes(code for code in range(32, 256) if code not in b'\\"')


def pieces(descriptor: int, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a file, or all that it still has."""
    offset = 0
    while piece := os.pread(descriptor, min(size - offset, _PIECE_BYTES), offset):
        offset += len(piece)
        yield piece


def as_text(content: Iterable[bytes]) -> Iterator[bytes]:
    """What stands between the quotes. Invalid UTF-8 becomes U+FFFD."""
    cut_short = b""
    for piece in content:
        if cut_short or not piece.isascii():
            piece = cut_short + piece
            text, used = codecs.utf_8_decode(piece, "replace", False)
            piece, cut_short = text.encode(), piece[used:]
        yield _escaped(piece)
    if cut_short:
        yield cut_short.decode(errors="replace").encode()


def _escaped(text: bytes) -> bytes:
    """Most text has two or three kinds of special byte, and `replace` is far faster than json's loop."""
    if special := text.translate(None, _PLAIN):
        if len(special) > len(text) // 8:
            return encode_basestring(text.decode())[1:-1].encode()
        for byte, escape in _ESCAPES:
            if byte in special:
                text = text.replace(byte, escape)
    return text
