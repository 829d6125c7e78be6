"""The places that a contract's files are read from: the disk, a git commit and URLs."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from adx_conformance.values import documents
from adx_conformance.values.documents import Document
from adx_conformance.values.errors import CannotRun

FETCH_SECONDS = 20
# A partial clone may have to download what is asked for.
_GIT_SECONDS = 60


class Disk:
    def has(self, path: Path) -> bool:
        return os.path.exists(path)

    def listing(self, path: Path) -> list[Path] | None:
        """The YAML and JSON files directly in a folder. None if this is no folder."""
        try:
            return documents.files_in(path) if path.is_dir() else None
        except OSError as error:
            raise CannotRun(f"{path}: {error.strerror}") from None

    def read(self, path: Path) -> Document:
        return documents.read(path)


class Commit(Disk):
    """The paths of a checkout as they were at a git ref. The working tree is not touched."""

    def __init__(self, ref: str, inside: Path) -> None:
        """A ref that ends in `...` means its merge base with HEAD, as it does to `git checkout`."""
        self.ref = ref
        folder = next(each for each in (inside.resolve(), *inside.resolve().parents) if each.is_dir())
        try:
            self._root = Path(_git(folder, "rev-parse", "--show-toplevel"))
        except CannotRun as error:
            raise CannotRun(f"--base-ref needs {inside} to be in a git checkout: {error}") from None
        try:
            name = ref.removesuffix("...")
            self.id = _git(folder, "rev-parse", "--verify", "--end-of-options", name + "^{commit}")
            if name != ref:
                self.id = _git(folder, "merge-base", self.id, "HEAD")
        except CannotRun:
            raise CannotRun(
                f"--base-ref: {self._root} has no commit {ref!r}. If it is a shallow clone, fetch that first"
            ) from None

    def has(self, path: Path) -> bool:
        return self._object(path) is not None

    def listing(self, path: Path) -> list[Path] | None:
        found = self._object(path)
        if not found or found[1] != "tree":
            return None
        names = _git(self._root, "ls-tree", "--name-only", "-z", found[0]).split("\0")
        return sorted(path / name for name in names if documents.is_document(name))

    def read(self, path: Path) -> Document:
        name, found = f"{self.ref}:{path}", self._object(path)
        if not found or found[1] != "blob":
            raise CannotRun(f"{name}: no such file in that commit")
        documents.check_size(int(found[2]), name)
        return documents.parse(_git_bytes(self._root, "cat-file", "blob", found[0]), name)

    def _object(self, path: Path) -> list[str] | None:
        """Its id, type and size."""
        # A link inside the checkout is followed as it was then, and not as it is now.
        whole = Path(os.path.abspath(path))
        top = next((each for each in (*reversed(whole.parents), whole) if each.resolve() == self._root), None)
        if top is None and not (whole := path.resolve()).is_relative_to(self._root):
            raise CannotRun(f"--base-ref: {path} is outside the checkout {self._root}")
        asked = f"{self.id}:{'/'.join(whole.relative_to(top or self._root).parts)}"
        found = _git(self._root, "cat-file", "--batch-check", "--follow-symlinks", stdin=asked).split()
        return found if len(found) == 3 and found[1] in ("blob", "tree") and found[2].isdecimal() else None


def commit_of(paths: Sequence[Path]) -> str | None:
    """The commit of the checkout that the files are in, if they are as committed."""
    folder, names = paths[0].parent, map(str, paths)
    try:
        edited = _git(folder, "status", "--porcelain", "--ignored", "--untracked-files=all", "--", *names)
        return None if edited else _git(folder, "rev-parse", "HEAD")
    except CannotRun:
        return None


def _git(folder: Path, *arguments: str, stdin: str = "") -> str:
    return os.fsdecode(_git_bytes(folder, *arguments, stdin=stdin)).removesuffix("\n")


def _git_bytes(folder: Path, *arguments: str, stdin: str = "") -> bytes:
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    # git sets these for its hooks, and they would make it take `folder` for the root of the checkout.
    hidden = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=variables,
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotRun(f"cannot run git: {error}") from None
    if done.returncode:
        raise CannotRun(os.fsdecode(done.stderr).strip())
    return done.stdout


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def fetch(url: str) -> Document:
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
