"""The file actions."""

import binascii
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from adx_shim.actions.base import (
    INVALID_ARGUMENT,
    Args,
    Fields,
    InvalidRequest,
    Name,
    Number,
    Order,
    action,
    call,
    whole,
)
from adx_shim.dialect import Dialect
from adx_shim.guest import files, tree

# All from the contract.
MAX_DEPTH = 64
MAX_CHUNK_BYTES = 4 * 2**20
MAX_SEARCH_PATH_BYTES = 4096
MAX_PATTERN_BYTES = 1024
MAX_EXCLUDE_PATTERNS = 64
MAX_SEARCH_RESULTS = 10_000
MAX_SEARCH_ENTRIES = 1_000_000
MAX_SEARCH_MS = 30_000

_REFUSED_WALK = {"entries": (), **INVALID_ARGUMENT}


def _failure_status(dialect: Dialect) -> int:
    return 200 if dialect.failure_is_200 else 400


def _unless_designed(dialect: Dialect, fields: Fields) -> Fields:
    """In the design, a refusal of one of its own actions has nothing but `error`."""
    return {} if dialect.failure_is_200 else fields


class _OnPath(Args):
    path: Name


@action("file.exists")
class Exists(_OnPath):
    def order(self, dialect: Dialect) -> Order:
        return call(files.exists, path=self.path)


@action("file.stat", "file.info")
class Stat(_OnPath):
    def order(self, dialect: Dialect) -> Order:
        return call(files.info, path=self.path)


@action("file.make_dir", "file.mkdir")
class MakeDir(_OnPath):
    recursive: bool = True

    def order(self, dialect: Dialect) -> Order:
        return call(files.make_dir, path=self.path, parents=self.recursive)

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Fields:
        return INVALID_ARGUMENT


@action("file.remove")
class Remove(_OnPath):
    def order(self, dialect: Dialect) -> Order:
        return call(files.remove, path=self.path)


@action("file.rename")
class Rename(Args):
    old_path: Name
    new_path: Name

    def order(self, dialect: Dialect) -> Order:
        return call(files.rename, old_path=self.old_path, new_path=self.new_path)


@action("file.read")
class Read(_OnPath):
    """Not `read_only`: what it takes from a FIFO cannot be read again."""

    binary: bool = False

    def order(self, dialect: Dialect) -> Order:
        return call(files.read, path=self.path, binary=self.binary, failure_status=_failure_status(dialect))

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 400, _unless_designed(dialect, {"data": None})


@action("file.write")
class Write(_OnPath):
    data: str
    binary: bool = False
    append: bool | UnsetType = UNSET

    @property
    def data_is_hex(self) -> bool:
        return self.binary

    def order(self, dialect: Dialect) -> Order:
        if self.append is not UNSET and not dialect.append_write:
            raise InvalidRequest("unknown field append")
        return call(
            files.write,
            path=self.path,
            data=from_hex(self.data) if self.binary else self.data.encode(),
            append=self.append is True,
            failure_status=_failure_status(dialect),
        )

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 400, _unless_designed(dialect, {"name": "", "path": "", "type": "", "size": 0})


@action("file.read_chunk", "file.download.chunk")
class ReadChunk(_OnPath):
    offset: Number = 0
    limit: Number = 65_536

    def order(self, dialect: Dialect) -> Order:
        offset, limit = whole("offset", self.offset, 0), whole("limit", self.limit, 1, MAX_CHUNK_BYTES)
        return call(files.read_chunk, path=self.path, offset=offset, limit=limit)

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 400, {"path": "", "offset": 0, "data": "", "bytes_read": 0, "eof": True}


@action("file.write_chunk", "file.upload.chunk")
class WriteChunk(_OnPath):
    data: str
    offset: Number = 0

    @property
    def data_is_hex(self) -> bool:
        return True

    def order(self, dialect: Dialect) -> Order:
        offset = whole("offset", self.offset, 0)
        return call(files.write_chunk, path=self.path, data=from_hex(self.data), offset=offset)

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 400, {"path": "", "offset": 0, "bytes_written": 0}


class _Walk(_OnPath):
    read_only = True

    def scope(self, depth: Number, dialect: Dialect) -> tree.Scope:
        return tree.Scope(
            depth=whole("depth", depth, 1, MAX_DEPTH, clamp=dialect.limits_clamped),
            permissions=not dialect.permissions_null,
            skip_unreadable=dialect.unreadable_skipped,
            failure_status=_failure_status(dialect),
            error_codes=not dialect.failure_is_200,
        )

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Fields:
        return _unless_designed(dialect, _REFUSED_WALK)


@action("file.list")
class List(_Walk):
    depth: Number = 1

    def order(self, dialect: Dialect) -> Order:
        return call(tree.listing, path=self.path, scope=self.scope(self.depth, dialect))

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 400, _unless_designed(dialect, {"entries": (), "error_code": "FILE_NOT_FOUND"})


@action("file.search")
class Search(_Walk):
    pattern: str = "*"
    exclude_patterns: Annotated[tuple[str, ...], Meta(max_length=MAX_EXCLUDE_PATTERNS)] = ()
    depth: Number = MAX_DEPTH
    max_results: Number = 1000
    max_entries: Number = 100_000
    timeout_ms: Number = 10_000

    def order(self, dialect: Dialect) -> Order:
        _limit_bytes("path", self.path, MAX_SEARCH_PATH_BYTES)
        for pattern in (self.pattern, *self.exclude_patterns):
            _limit_bytes("a search pattern", pattern, MAX_PATTERN_BYTES)
        clamp = dialect.limits_clamped
        max_entries = whole("max_entries", self.max_entries, 1, MAX_SEARCH_ENTRIES, clamp=clamp)
        timeout_ms = whole("timeout_ms", self.timeout_ms, 1, MAX_SEARCH_MS, clamp=clamp)
        query = tree.Query(
            pattern=self.pattern,
            exclude_patterns=self.exclude_patterns,
            directories=not dialect.search_skips_directories,
            max_results=whole("max_results", self.max_results, 1, MAX_SEARCH_RESULTS, clamp=clamp),
            max_entries=None if dialect.max_entries_not_enforced else max_entries,
            timeout_ms=None if dialect.no_408 else timeout_ms,
        )
        return call(tree.search, path=self.path, scope=self.scope(self.depth, dialect), query=query)


def _limit_bytes(what: str, text: str, most: int) -> None:
    """The schema counts characters, so this may refuse a valid request, and then answers as execd does."""
    if len(text.encode()) > most:
        raise InvalidRequest(f"{what} must be at most {most} UTF-8 bytes", **_REFUSED_WALK)


def from_hex(text: str | bytes) -> bytes:
    try:
        return binascii.a2b_hex(text)
    except ValueError:
        raise InvalidRequest("data must be pairs of hex digits") from None
