"""The fixture tree that generated paths are drawn from, and the command that makes it.

Stored scenarios name its files, so one may be added and none may change.
"""

from functools import lru_cache
from shlex import quote
from typing import Literal

from msgspec import Struct

MODIFIED = 1700000000.25


class Node(Struct, frozen=True):
    """A link's `data` is its target. What is None is not known."""

    kind: Literal["file", "dir", "symlink"]
    data: bytes = b""
    permissions: object = None
    modified: object = None


def _file(data: bytes, permissions: str = "644") -> Node:
    return Node("file", data, permissions, MODIFIED)


def _link(target: str) -> Node:
    return Node("symlink", target.encode(), "777", MODIFIED)


# Longer than a chunk's default 64 KiB.
LARGE = 70_000
# No link holds `..` or an absolute path, so none leads out of the root, wherever it is moved.
TREE = {
    "a.py": _file(b"print('a')\n"),
    "B.txt": _file(b"upper\r\ncase\r\n", "600"),
    "a-b": _file(b"sorts between a and a/z"),
    ".hidden.py": _file(b""),
    "run.sh": _file(b"# not run\n", "755"),
    "bytes.bin": _file(bytes(range(256))),
    "large.txt": _file(b"0" * LARGE),
    "two words.txt": _file(b"  padded \t\n\n"),
    "中文😀.log": _file("\ufeff中文 é 😀".encode()),
    "line\nbreak": _file(b"nul\x00inside"),
    "*[x]?'\"%41+\\": _file(b"odd"),
    "empty": Node("dir", permissions="755"),
    "a": Node("dir", permissions="755"),
    "a/z": _file(b"z"),
    "a/c.py": _file(b"print('c')\n"),
    "a/again": _link("."),
    "a/deep": Node("dir", permissions="755"),
    "a/deep/d.log": _file(b"log\n"),
    "a/deep/er": Node("dir", permissions="755"),
    "a/deep/er/still": Node("dir", permissions="755"),
    "a/deep/er/still/e.py": _file(b"print('e')\n"),
    "to-file": _link("a.py"),
    "to-dir": _link("a/deep"),
    "dangling": _link("nothing"),
    "loop": _link("loop"),
}


def _command(name: str, node: Node) -> str:
    path = quote(f"./{name}")
    if node.kind == "symlink":
        return f"ln -s {quote(node.data.decode())} {path}"
    text = f"%0{LARGE}d" if len(node.data) == LARGE else "".join(f"\\{byte:o}" for byte in node.data)
    mode = "" if node.permissions == "644" else f"; chmod {node.permissions} {path}"
    return f"printf '{text}' >{path}{mode}"


def names(kind: str) -> list[str]:
    return [name for name, node in TREE.items() if node.kind == kind]


@lru_cache(256)
def command(chosen: tuple[str, ...]) -> str:
    if not chosen:
        return ""
    directories = " ".join(quote(f"./{name}") for name in chosen if TREE[name].kind == "dir")
    others = [_command(name, TREE[name]) for name in chosen if TREE[name].kind != "dir"]
    touch = "find . -exec touch -h -d 2023-11-14T22:13:20.25Z {} +"
    return "\n".join([f"mkdir {directories}"] * bool(directories) + [*others, touch])
