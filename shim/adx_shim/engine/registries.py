"""Reads images from registries, with skopeo."""

import errno
import hashlib
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple, Self

from adx_shim import limits
from adx_shim.settings import is_loopback

# The grammar of Docker's references. It has no room for a transport or a path, so none names a host's file.
_STEP = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?P<repository>(?:(?P<host>\[[0-9A-Fa-f:]+\]|[A-Za-z0-9][A-Za-z0-9.-]*)(?::[0-9]{1,5})?/)?"
    rf"{_STEP}(?:/{_STEP})*)(?::\w[\w.-]{{0,127}})?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)
# The name that a pulled image has in its OCI layout.
TAG = "image"


class ImageFailed(Exception):
    """An image cannot be had. The text says why, and what to do."""


class Reference(NamedTuple):
    name: str
    repository: str
    digest: str | None
    on_loopback: bool

    @classmethod
    def parse(cls, name: str) -> Self:
        parts = _REFERENCE.fullmatch(name) if len(name) <= limits.MAX_IMAGE_NAME_LENGTH else None
        if not parts:
            shown = name[: limits.MAX_IMAGE_NAME_LENGTH]
            raise ImageFailed(
                f"{shown!r} is not the name of an image; write it as [REGISTRY/]NAME[:TAG][@DIGEST]"
            )
        return cls(name, parts["repository"], parts["digest"], is_loopback((parts["host"] or "").strip("[]")))

    def resolve(self) -> str:
        """Ask the registry for the digest that the name stands for."""
        options = ["inspect", "--raw", *(["--tls-verify=false"] if self.on_loopback else [])]
        manifest = self._skopeo([*options, f"docker://{self.name}"], limits.REGISTRY_SECONDS)
        return f"sha256:{hashlib.sha256(manifest).hexdigest()}"

    def pull(self, digest: str, directory: Path) -> None:
        """Make the OCI layout `layout` in `directory`. umoci reads no zstd, so such layers become gzip."""
        options = ["copy", "--quiet", "--remove-signatures", "--dest-compress-format=gzip"]
        options += ["--src-tls-verify=false"] if self.on_loopback else []
        # A relative path, since skopeo would split one at a colon.
        places = [f"docker://{self.repository}@{digest}", f"oci:layout:{TAG}"]
        self._skopeo([f"--tmpdir={directory}", *options, *places], limits.PULL_SECONDS, directory)

    def _skopeo(self, arguments: list[str], seconds: int, directory: Path | None = None) -> bytes:
        # It keeps the service's variables, which name its proxy and its credentials.
        command = ["setpriv", "--pdeathsig=KILL", "skopeo", *arguments]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, cwd=directory, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise ImageFailed(
                f"the registry did not give {self.name} within {seconds} s; try again"
            ) from None
        if not done.returncode:
            return done.stdout
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if os.strerror(errno.ENOSPC).lower() in complaint:
            raise OSError(errno.ENOSPC, complaint)
        cause = complaint.partition(' msg="')[2].removesuffix('"').replace('\\"', "'") or complaint
        raise ImageFailed(
            f"the image {self.name} could not be pulled ({cause[-500:]}); "
            "check its name, or run `skopeo login`"
        )
