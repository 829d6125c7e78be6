"""Listing and searching. Entries are written straight to JSON text, which is most of their cost."""

from __future__ import annotations

import errno
import itertools
import os
import time
from json.encoder import encode_basestring_ascii as quote

from . import globs, limits
from .files import ENTRY_TYPES, UNKNOWN
from .server import Call, Failure, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import TypedDict

    class Scope(TypedDict):
        """How far to walk, how to write an entry, and how to fail."""

        depth: int
        permissions: bool
        skip_unreadable: bool
        failure_status: int
        error_codes: bool

    class Query(TypedDict):
        pattern: str
        exclude_patterns: tuple[str, ...]
        directories: bool
        max_results: int
        max_entries: int | None
        timeout_ms: int | None

else:
    Scope = Query = dict  # Importing typing would slow an environment's first listing.

_ERROR_CODES: dict[object, str] = {
    errno.ENOENT: "FILE_NOT_FOUND",
    errno.ENOTDIR: "NOT_A_DIRECTORY",
    errno.EACCES: "PERMISSION_DENIED",
    errno.EPERM: "PERMISSION_DENIED",
}
_DIRECTORY = 0o040000
_TYPE_BITS = 0o170000
# A search looks at its deadline and its caller between batches of this many entries.
_BATCH = 1024
# The size of a directory that holds about as many.
_BATCH_BYTES = 2**15


class _Modes(dict[int, str]):
    """The JSON fields that a file mode decides. A tree has only a few modes."""

    def __init__(self, permissions: bool) -> None:
        self._permissions = permissions

    def __missing__(self, mode: int) -> str:
        permissions = f'"{mode & 0o777:o}"' if self._permissions else "null"
        self[mode] = f'"type":"{ENTRY_TYPES.get(mode & _TYPE_BITS, "file")}","permissions":{permissions}'
        return self[mode]


class _Walk:
    """What a listing and a search share: how to write an entry, and how to fail."""

    def __init__(self, call: Call, scope: Scope) -> None:
        call.detach()
        self.call = call
        self.modes = _Modes(scope["permissions"])
        self.skip_unreadable = scope["skip_unreadable"]
        self.failure_status = scope["failure_status"]
        self.error_codes = scope["error_codes"]

    def entries(self, prefix: str, names: list[str], statuses: list[os.stat_result]) -> list[str]:
        # No name holds a slash, so one call can escape them all.
        start, escaped, modes = quote(prefix)[:-1], quote("/".join(names))[1:-1].split("/"), self.modes
        return [
            f'{{"name":"{name}","path":{start}{name}",{modes[status.st_mode]},"size":{status.st_size},'
            f'"modified_time":{status.st_mtime if status.st_mtime > 0 else 0.0!r}}}'
            for name, status in zip(escaped, statuses, strict=False)
        ]

    def passes_over(self, error: Exception) -> bool:
        """Whether to go on after an error below the root. What vanished meanwhile is never an error."""
        return self.skip_unreadable or isinstance(error, FileNotFoundError)

    def failure(self, doing: str, error: Exception, plain_code: str | None) -> Failure:
        code = plain_code
        if self.error_codes:
            code = _ERROR_CODES.get(getattr(error, "errno", None), "FILESYSTEM_ERROR")
        fields = {"error_code": code} if code else {}
        return Failure(self.failure_status, f"{doing}: {describe(error)}", entries=[], **fields)


def listing(call: Call, path: str, scope: Scope) -> None:
    """Depth first, parents before children, siblings by name."""
    visited = _visit(_Walk(call, scope), path, scope["depth"] - 1, is_root=True)
    runs = [f",{run}".encode() for run in visited if run] or [b""]
    runs[0] = runs[0][1:]
    call.answer_in_parts((b'{"entries":[', *runs, b'],"error":null}'))


def _visit(walk: _Walk, directory: str, levels: int, is_root: bool = False) -> Iterator[str]:
    """Yield runs of entries already joined, which take far less memory than one string each."""
    walk.call.check()
    try:
        names, statuses, below = _examine(directory, levels > 0)
    except (OSError, ValueError) as error:
        if is_root or not walk.passes_over(error):
            raise walk.failure(f"Failed to list {_lossy(directory)}", error, None) from None
        return
    prefix = _as_prefix(directory)
    entries, done = walk.entries(_lossy(prefix), names, statuses), 0
    for index, name in below:
        yield ",".join(entries[done : index + 1])
        yield from _visit(walk, prefix + name, levels - 1)
        done = index + 1
    yield ",".join(entries[done:])


def _examine(directory: str, descend: bool) -> tuple[list[str], list[os.stat_result], list[tuple[int, str]]]:
    """Names as they are shown, their statuses, and the place and true name of each subdirectory.

    As in execd, an entry is examined by the path that is shown, so one that is not UTF-8 is unknown.
    """
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        shown = names = os.listdir(descriptor)
        if "".join(names).isascii():
            names.sort()
        else:
            names.sort(key=os.fsencode)
            shown = list(map(_lossy, names))
        statuses = [UNKNOWN] * len(names)
        for index, name in enumerate(shown if _lossy(directory) == directory else ()):
            try:  # noqa: SIM105 (`suppress` would cost as much as the call)
                statuses[index] = os.lstat(name, dir_fd=descriptor)
            except OSError:
                pass
        if not descend:
            return shown, statuses, []
        if shown is names and UNKNOWN not in statuses:
            kinds = [status.st_mode & _TYPE_BITS == _DIRECTORY for status in statuses]
        else:
            directories = {one.name for one in os.scandir(descriptor) if one.is_dir(follow_symlinks=False)}
            kinds = [name in directories for name in names]
        return shown, statuses, list(itertools.compress(enumerate(names), kinds))
    finally:
        os.close(descriptor)


class _Search:
    def __init__(self, walk: _Walk, query: Query) -> None:
        self.walk = walk
        self.directories = query["directories"]
        self.max_results = query["max_results"]
        self.max_entries = query["max_entries"] or float("inf")
        self.deadline = time.monotonic() + (query["timeout_ms"] or float("inf")) / 1000
        self.found: list[tuple[str, str]] = []
        self.scanned = self.text_bytes = 0
        self._counting_device: int | None = None
        self.wanted, *self.excluded = map(self.compile, (query["pattern"], *query["exclude_patterns"]))

    def compile(self, pattern: str) -> globs.Glob:
        self.walk.call.check()
        try:
            return globs.compiled(pattern)
        except ValueError as error:
            message = f"invalid search pattern: {error}"
            raise Failure(400, message, entries=[], error_code="INVALID_ARGUMENT") from None

    def scan(self, directory: str, descend: bool) -> list[str]:
        """Take the matches in one directory, and return its subdirectories."""
        prefix = _as_prefix(directory)
        shown = _lossy(prefix)
        clue = self.wanted.clue(shown)
        if "\N{REPLACEMENT CHARACTER}" in clue:
            clue = ""
        below: list[str] = []
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for names in self._names(descriptor, below if descend else None):
                self.scanned += len(names)
                if self.scanned > self.max_entries:
                    raise _exhausted("max_entries")
                self.check()
                if candidates := [name for name in names if clue in name]:
                    self._consider(descriptor, shown, candidates)
        finally:
            os.close(descriptor)
        return [prefix + name for name in below]

    def _names(self, descriptor: int, below: list[str] | None) -> Iterator[list[str]]:
        """A directory's names in batches. Those of its subdirectories are also added to `below`.

        Plain names are cheaper than entries. As `find` knows, a directory with two links has no
        subdirectory, on a filesystem that counts them. That is believed only once it has been seen.
        """
        status = os.fstat(descriptor)
        is_leaf = status.st_nlink == 2 and status.st_dev == self._counting_device
        if (below is None or is_leaf) and 0 < status.st_size <= _BATCH_BYTES:
            yield os.listdir(descriptor)
            return
        with os.scandir(descriptor) as entries:
            while batch := list(itertools.islice(entries, _BATCH)):
                if below is not None:
                    below += [one.name for one in batch if one.is_dir(follow_symlinks=False)]
                yield [one.name for one in batch]
        if below and status.st_nlink == 2 + len(below):
            self._counting_device = status.st_dev

    def _consider(self, descriptor: int, prefix: str, candidates: list[str]) -> None:
        names, statuses = [], []
        for candidate in candidates:
            self.check()
            if not self._is_wanted(prefix, name := _lossy(candidate)):
                continue
            try:
                status = os.lstat(candidate, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            if self.directories or status.st_mode & _TYPE_BITS != _DIRECTORY:
                names.append(name)
                statuses.append(status)
        self.found += zip(
            [prefix + name for name in names], self.walk.entries(prefix, names, statuses), strict=True
        )
        self.text_bytes += len(prefix.encode()) * len(names) + 2 * len("".join(names).encode())
        if len(self.found) > self.max_results:
            raise _exhausted("max_results")
        if self.text_bytes > limits.MAX_SEARCH_TEXT_BYTES:
            raise _exhausted("response budget")

    def _is_wanted(self, prefix: str, name: str) -> bool:
        if not self.wanted.matches(prefix, name):
            return False
        return not (self.excluded and any(glob.matches(prefix, name) for glob in self.excluded))

    def check(self) -> None:
        self.walk.call.check()
        if time.monotonic() > self.deadline:
            raise Failure(408, "file search timeout_ms exceeded", entries=[], error_code="DEADLINE_EXCEEDED")


def search(call: Call, path: str, scope: Scope, query: Query) -> bytes:
    """Sorted by whole path."""
    walk = _Walk(call, scope)
    state = _Search(walk, query)
    pending = [(path, scope["depth"] - 1)]
    while pending:
        directory, levels = pending.pop()
        try:
            pending += [(below, levels - 1) for below in state.scan(directory, levels > 0)]
        except (OSError, ValueError) as error:
            if not (_has_no_entries(path, error, walk) if directory is path else walk.passes_over(error)):
                raise walk.failure(f"file search {_lossy(directory)}", error, "FILESYSTEM_ERROR") from None
    entries = ",".join([entry for _, entry in sorted(state.found)])
    return f'{{"entries":[{entries}],"scanned_entries":{state.scanned},"error":null}}'.encode()


def _has_no_entries(root: str, error: Exception, walk: _Walk) -> bool:
    """A root that is missing or no directory is empty. Only with error codes is one below a file an error."""
    if isinstance(error, NotADirectoryError):
        return not walk.error_codes or os.path.exists(root)
    return isinstance(error, FileNotFoundError)


def _exhausted(limit: str) -> Failure:
    message = f"file search {limit} exceeded; narrow the search"
    return Failure(429, message, entries=[], error_code="RESOURCE_EXHAUSTED")


def _as_prefix(directory: str) -> str:
    return directory if directory.endswith("/") else directory + "/"


def _lossy(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="replace")
