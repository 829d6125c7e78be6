"""Replace a file whole or not at all, since the old one may be the only copy."""

import os
from pathlib import Path


def write(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
