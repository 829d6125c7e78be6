"""Arguments of the file actions."""

import binascii
from collections.abc import Mapping
from typing import Annotated, ClassVar

from msgspec import UNSET, Meta, UnsetType

from adx_shim.actions.base import Args, InvalidRequest, Name, Number, Order, whole
from adx_shim.dialect import Dialect

# All from the contract.
MAX_DEPTH = 64
MAX_CHUNK_BYTES = 4 * 2**20
MAX_SEARCH_PATH_BYTES = 4096
MAX_PATTERN_BYTES = 1024
MAX_EXCLUDE_PATTERNS = 64
MAX_SEARCH_RESULTS = 10_000
MAX_SEARCH_ENTRIES = 1_000_000
MAX_SEARCH_MS = 30_000

_REFUSED_SEARCH = {"entries": (), "error_code": "INVALID_ARGUMENT"}


class _OnPath(Args):
    operation: ClassVar[str]

    path: Name

    def order(self, dialect: Dialect) -> Order:
        return Order(self.operation, {"path": self.path})

    def failure_status(self, dialect: Dialect) -> int:
        return 200 if dialect.failure_is_200 else 400

    def walk_options(self, depth: Number, dialect: Dialect) -> dict[str, object]:
        return {
            "path": self.path,
            "depth": whole("depth", depth, 1, MAX_DEPTH, clamp=dialect.limits_clamped),
            "permissions": not dialect.permissions_null,
            "skip_unreadable": dialect.unreadable_skipped,
            "failure_status": self.failure_status(dialect),
            "error_codes": not dialect.failure_is_200,
        }


class Exists(_OnPath):
    operation = "files.exists"


class Stat(_OnPath):
    operation = "files.info"


class MakeDir(_OnPath):
    operation = "files.make_dir"


class Remove(_OnPath):
    operation = "files.remove"


class Rename(Args):
    old_path: Name
    new_path: Name

    def order(self, dialect: Dialect) -> Order:
        return Order("files.rename", {"old_path": self.old_path, "new_path": self.new_path})


class Read(_OnPath):
    read_only = True

    binary: bool = False

    def order(self, dialect: Dialect) -> Order:
        status = self.failure_status(dialect)
        return Order("files.read", {"path": self.path, "binary": self.binary, "failure_status": status})


class Write(_OnPath):
    data: str
    binary: bool = False
    append: bool | UnsetType = UNSET

    def order(self, dialect: Dialect) -> Order:
        if self.append is not UNSET and not dialect.append_write:
            raise InvalidRequest("unknown field `append`")
        options = {
            "path": self.path,
            "data": _from_hex(self.data) if self.binary else self.data.encode(),
            "append": self.append is True,
            "failure_status": self.failure_status(dialect),
        }
        return Order("files.write", options)


class ReadChunk(_OnPath):
    offset: Number = 0
    limit: Number = 65_536

    def order(self, dialect: Dialect) -> Order:
        offset, limit = whole("offset", self.offset, 0), whole("limit", self.limit, 1, MAX_CHUNK_BYTES)
        return Order("files.read_chunk", {"path": self.path, "offset": offset, "limit": limit})


class WriteChunk(_OnPath):
    data: str
    offset: Number = 0

    def order(self, dialect: Dialect) -> Order:
        offset = whole("offset", self.offset, 0)
        return Order("files.write_chunk", {"path": self.path, "data": _from_hex(self.data), "offset": offset})


class List(_OnPath):
    read_only = True

    depth: Number = 1

    def order(self, dialect: Dialect) -> Order:
        return Order("tree.listing", self.walk_options(self.depth, dialect))


class Search(_OnPath):
    read_only = True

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
        query = {
            "pattern": self.pattern,
            "exclude_patterns": self.exclude_patterns,
            "directories": not dialect.search_skips_directories,
            "max_results": whole("max_results", self.max_results, 1, MAX_SEARCH_RESULTS, clamp=clamp),
            "max_entries": None if dialect.max_entries_not_enforced else max_entries,
            "timeout_ms": None if dialect.no_408 else timeout_ms,
        }
        return Order("tree.search", self.walk_options(self.depth, dialect) | {"query": query})

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Mapping[str, object]:
        return {} if dialect.failure_is_200 else _REFUSED_SEARCH


def _limit_bytes(what: str, text: str, most: int) -> None:
    """The schema counts characters, so this may refuse a valid request, and then answers as execd does."""
    if len(text.encode()) > most:
        raise InvalidRequest(f"{what} must be at most {most} UTF-8 bytes", **_REFUSED_SEARCH)


def _from_hex(text: str) -> bytes:
    try:
        return binascii.a2b_hex(text)
    except ValueError:
        raise InvalidRequest("data must be pairs of hex digits") from None
