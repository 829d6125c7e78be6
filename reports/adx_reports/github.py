"""Write annotations for GitHub Actions, in which foreign text stays text."""

import os
from pathlib import Path
from typing import Literal

from adx_reports.text import plain, plain_lines

Level = Literal["error", "warning", "notice"]

_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def annotation(
    level: Level, message: str, *, title: str = "", file: str | None = None, line: int | None = None
) -> str:
    """One workflow command, on one line. A `file` that is not on this machine is left out."""
    path = _in_repository(file) if file else None
    properties = {"file": path, "line": path and line, "title": title}
    listed = ",".join(
        f"{key}={plain(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items() if value
    )
    return f"::{level}{' ' if listed else ''}{listed}::{plain_lines(message).translate(_IN_MESSAGE)}"


def _in_repository(file: str) -> str | None:
    """GitHub knows a file by its path from the root of its repository, wherever the step runs."""
    if not os.path.isfile(file):
        return None
    path = Path(file).resolve()
    root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
    return path.relative_to(root).as_posix() if root else file
