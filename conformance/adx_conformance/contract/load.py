"""Loading a contract from wherever people keep it: a folder, a checkout, files, URLs, a lock or a git ref."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from adx_conformance.contract import lock, openapi, schemas
from adx_conformance.contract.files import Commit, Disk, commit_of, fetch, is_url
from adx_conformance.contract.model import Contract
from adx_conformance.values import documents
from adx_conformance.values.documents import Document
from adx_conformance.values.errors import CannotRun

CHECKOUT_FOLDER = "platform/api/openapi"
# Upstream has two files. A contract with a file for each schema has hundreds.
MAX_FILES = 1_000


def load(sources: Sequence[str], base: Contract | None = None) -> Contract:
    """Load one contract. With no sources it is the built-in lock.

    An action that shares a name with one of `base`, by default the built-in lock, takes its id.
    """
    return _load(sources, base, Disk()) if sources else lock.built_in()


def load_at(ref: str, sources: Sequence[str]) -> Contract:
    """Load the contract that these paths held at a ref of their git checkout."""
    if not sources or any(map(is_url, sources)):
        raise CannotRun("--base-ref needs the new contract as files or a folder in a git checkout")
    commit = Commit(ref, Path(sources[0]))
    # A file that is new since then adds its operations.
    present = [source for source in sources if commit.has(Path(source))]
    if not present:
        raise CannotRun(f"{sources[0]} does not exist at {ref}; name the old contract with --base")
    return _load(present, None, commit)


def read_lock(document: Document) -> Contract:
    """Read a lock that may have been edited by hand."""
    contract = lock.read(document)
    for operation in contract.operations.values():
        for schema in operation.schemas():
            if fault := schemas.fault_in(schema):
                line = document.line(["actions" if operation.actions else "endpoints", operation.id])
                raise document.error(line, f"{operation.id!r} is damaged: {fault}")
    return contract


def _load(sources: Sequence[str], base: Contract | None, disk: Disk) -> Contract:
    files = _Files(sources, disk)
    if len(files.named) == 1 and lock.is_lock(files.named[0]):
        return read_lock(files.named[0])
    base = base or lock.built_in()
    contract = openapi.build(files.named, base, files.beside)
    known = base.commit if lock.digest(contract) == lock.digest(base) else None
    return replace(contract, commit=known or files.commit())


class _Files:
    """The files that the sources name, and those in the same folders or below that references lead to."""

    def __init__(self, sources: Sequence[str], disk: Disk) -> None:
        self._disk = disk
        self._paths: dict[str, Path] = {}
        self._opened: dict[Path, Document] = {}
        paths = [path for source in sources if not is_url(source) for path in self._in(Path(source))]
        self._folders = {path.parent.resolve() for path in paths}
        local = {document.name: document for document in map(self._open, paths)}
        self._remote = [fetch(url) for url in dict.fromkeys(filter(is_url, sources))]
        self.named = [*local.values(), *self._remote]

    def beside(self, referrer: Document, name: str) -> Document | None:
        """The file at a path relative to another, unless that is outside the contract's folders."""
        if referrer.name not in self._paths or os.path.isabs(name) or ":" in name or "\0" in name:
            return None
        path = Path(os.path.normpath(self._paths[referrer.name].parent / name))
        inside = not self._folders.isdisjoint(Path(os.path.realpath(path)).parents)
        if _key(path) in self._opened or (
            inside and documents.is_document(path.name) and self._disk.has(path)
        ):
            return self._open(path)
        return None

    def commit(self) -> str | None:
        """Upstream's commit, if these are its files."""
        if self._remote or not all(folder.match(CHECKOUT_FOLDER) for folder in self._folders):
            return None
        if isinstance(self._disk, Commit):
            return self._disk.id
        return commit_of([path.resolve() for path in self._opened])

    def _in(self, source: Path) -> list[Path]:
        if (files := self._disk.listing(source)) is None:
            return [source]
        checkout = self._disk.listing(source / CHECKOUT_FOLDER)
        if not (files := files if checkout is None else checkout):
            raise CannotRun(f"{source}: no YAML or JSON file here or in {CHECKOUT_FOLDER}")
        return files

    def _open(self, path: Path) -> Document:
        if _key(path) not in self._opened:
            if len(self._opened) == MAX_FILES:
                raise CannotRun(f"{path}: over the limit of {MAX_FILES:,} files for one contract")
            document = self._opened[_key(path)] = self._disk.read(path)
            self._paths[document.name] = path
        return self._opened[_key(path)]


def _key(path: Path) -> Path:
    return Path(os.path.abspath(path))
