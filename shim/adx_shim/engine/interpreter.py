"""Shows a guest the service's own Python, at a place that nothing in the environment can touch."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Below /dev, which is made afresh for each guest and is read-only.
_PLACE = "/dev/.adx"


class View(NamedTuple):
    """Host paths by where they are shown, and the commands that start Python and GNU tar there."""

    mounts: dict[str, str]
    python: list[str]
    tar: list[str]
    library_path: str


class Interpreter:
    def __init__(self) -> None:
        self._python = os.path.realpath(sys._base_executable)  # type: ignore[attr-defined]
        self.prefix = prefix = os.path.realpath(sys.base_prefix)
        directories = {os.path.dirname(self._python), f"{prefix}/lib", f"{prefix}/{sys.platlibdir}"}
        # Empty for the system's own Python.
        self.directories = [
            path for path in sorted(directories) if not any(Path(path).is_relative_to(top) for top in SYSTEM)
        ]

    def beside_system(self) -> View:
        """For a root that has the host's system directories."""
        place = _PLACE if self.directories else ""
        mounts = {place + path: path for path in self.directories}
        return View(mounts, [place + self._python], ["tar"], f"{place}{self.prefix}/lib")

    def alone(self) -> View:
        """For an image, which may have another libc or none. The host's loader brings the host's."""
        mapped = re.findall(r"/.*/(?:ld-|libc[.-]|libpython)[^/\n]*", Path("/proc/self/maps").read_text())
        # A library that a package upgrade has replaced is marked so.
        files = [path.removesuffix(" (deleted)") for path in mapped]
        loader = [path for path in files if os.path.basename(path).startswith("ld-")][:1]
        libraries = [f"{self.prefix}/lib"] if self.directories else []
        for directory in map(os.path.dirname, files):
            libraries += [directory, os.path.realpath(f"/usr{directory}")]
        libraries = [path for path in dict.fromkeys(libraries) if os.path.isdir(path)]
        # Directories travel as archives, and an image may have another tar or none.
        tar = os.path.realpath("/bin/tar")
        shown = _outermost([self._python, tar, os.path.realpath(sysconfig.get_path("stdlib")), *libraries])
        search = ":".join(_PLACE + path for path in libraries)
        command = [_PLACE + loader[0], "--library-path", search] if loader else []
        mounts = {_PLACE + path: path for path in shown if os.path.exists(path)}
        return View(mounts, [*command, _PLACE + self._python], [*command, _PLACE + tar], "")


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(paths):
        if not any(Path(path).is_relative_to(other) for other in kept):
            kept.append(path)
    return kept
