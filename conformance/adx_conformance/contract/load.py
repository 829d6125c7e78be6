"""Loading a contract from wherever people keep it: a folder, a checkout, files, URLs or a lock."""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from adx_conformance.contract import lock, openapi, schemas
from adx_conformance.contract.model import Contract
from adx_conformance.values import documents
from adx_conformance.values.documents import Document
from adx_conformance.values.errors import CannotRun

CHECKOUT_FOLDER = "platform/api/openapi"
# Upstream has two files, of about 60 kB each.
MAX_FILES = 32
FETCH_SECONDS = 20


def load(sources: Sequence[str], base: Contract | None = None) -> Contract:
    """Load one contract. With no sources it is the built-in lock.

    An action that shares a name with one of `base`, by default the built-in lock, takes its id.
    """
    if not sources:
        return lock.built_in()
    files = list(dict.fromkeys(file for source in sources for file in _files(source)))
    if len(files) > MAX_FILES:
        raise CannotRun(f"{sources[0]}: {len(files)} files, over the limit of {MAX_FILES} for one contract")
    found = [documents.read(file) if isinstance(file, Path) else _fetch(file) for file in files]
    if len(found) == 1 and lock.is_lock(found[0]):
        return read_lock(found[0])
    base = base or lock.built_in()
    contract = openapi.build(found, base)
    if lock.digest(contract) == lock.digest(base):
        return replace(contract, commit=base.commit or _commit(files))
    return replace(contract, commit=_commit(files))


def read_lock(document: Document) -> Contract:
    """Read a lock that may have been edited by hand."""
    contract = lock.read(document)
    for operation in contract.operations.values():
        for schema in operation.schemas():
            if fault := schemas.fault_in(schema):
                line = document.line(["actions" if operation.actions else "endpoints", operation.id])
                raise document.error(line, f"{operation.id!r} is damaged: {fault}")
    return contract


def _files(source: str) -> Sequence[Path | str]:
    if source.lower().startswith(("http://", "https://")):
        return [source]
    path = Path(source)
    try:
        if not path.is_dir():
            return [path]
        folder = path / CHECKOUT_FOLDER if (path / CHECKOUT_FOLDER).is_dir() else path
        files = documents.files_in(folder)
    except OSError as error:
        raise CannotRun(f"{source}: {error.strerror}") from None
    if not files:
        raise CannotRun(f"{source}: no YAML or JSON file here or in {CHECKOUT_FOLDER}")
    return files


def _fetch(url: str) -> Document:
    from http.client import HTTPException
    from urllib.request import urlopen

    # A query or a user name may hold a token, and the name ends up in reports.
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    name = f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
    if "@" in host:
        raise CannotRun(f"{name}: a URL cannot carry a user name or password; download the file instead")
    deadline = time.monotonic() + FETCH_SECONDS
    data = bytearray()
    try:
        with urlopen(url, timeout=FETCH_SECONDS) as response:
            while len(data) <= documents.MAX_BYTES and (chunk := response.read1(1 << 16)):
                data += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError(f"not finished after {FETCH_SECONDS} s")
            if response.length and len(data) <= documents.MAX_BYTES:
                raise ConnectionError("the download was cut short")
    except (OSError, HTTPException, ValueError) as error:
        raise CannotRun(f"{name}: {str(error).replace(url.partition('?')[2] or url, '...')}") from None
    return documents.parse(bytes(data), name)


def _commit(files: Sequence[Path | str]) -> str | None:
    """The commit of the checkout that the files are in, if they are as committed."""
    paths = [file.resolve() for file in files if isinstance(file, Path)]
    if len(paths) < len(files) or not all(path.parent.match(CHECKOUT_FOLDER) for path in paths):
        return None

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
        return subprocess.check_output(
            command, cwd=paths[0].parent, stderr=subprocess.DEVNULL, timeout=10
        ).decode()

    try:
        edited = git("status", "--porcelain", "--ignored", "--untracked-files=all", "--", *map(str, paths))
        return None if edited else git("rev-parse", "HEAD").strip()
    except (OSError, subprocess.SubprocessError):
        return None
