"""The scratch root in memory, with the kernel's rules for links and names."""

import posixpath
from collections.abc import Iterator
from typing import Any

from adx_conformance.checks.difference import Loose
from adx_conformance.generation.tree import Node
from adx_conformance.model.prediction import RECENTLY, Unpredictable
from adx_conformance.scenario import ROOT

MAX_LINKS = 40
MAX_NAME_BYTES = 255


class Refused(Exception):
    def __init__(self, code: str = "FILESYSTEM_ERROR") -> None:
        self.code = code


class Filesystem:
    def __init__(self, nodes: dict[str, Node]) -> None:
        # By path below the root, with no link in it. The root is "".
        self.nodes = {"": Node("dir"), **nodes}

    def locate(self, path: str, *, follow: bool = True) -> str:
        """The key of a path whose directory exists. The last name need not."""
        if not f"{path}/".startswith(f"{ROOT}/") or path.endswith(("/", "/.")) or ".." in path.split("/"):
            raise Unpredictable
        if "\0" in path:
            raise Refused
        here, links, pending = "", 0, path.removeprefix(ROOT).split("/")
        while pending:
            if here not in self.nodes:
                raise Refused("FILE_NOT_FOUND")
            if self.nodes[here].kind != "dir":
                raise Refused("NOT_A_DIRECTORY")
            name = pending.pop(0)
            if len(name.encode()) > MAX_NAME_BYTES or links > MAX_LINKS:
                raise Refused
            key = here if name in {"", "."} else posixpath.join(here, name)
            node = self.nodes.get(key)
            if node and node.kind == "symlink" and (pending or follow):
                links += 1
                pending[:0] = node.data.decode().split("/")
            else:
                here = key
        return here

    def existing(self, path: str, *, follow: bool = True) -> str:
        key = self.locate(path, follow=follow)
        if key not in self.nodes:
            raise Refused("FILE_NOT_FOUND")
        return key

    def find(self, path: str, *, follow: bool = True) -> Node | None:
        try:
            return self.nodes[self.existing(path, follow=follow)]
        except Refused:
            return None

    def directory(self, path: str) -> str:
        key = self.existing(path)
        if self.nodes[key].kind != "dir":
            raise Refused("NOT_A_DIRECTORY")
        return key

    def read(self, path: str) -> bytes:
        node = self.nodes[self.existing(path)]
        if node.kind != "file":
            raise Refused
        return node.data

    def make_directories(self, path: str) -> bool:
        path = posixpath.normpath(path)
        if (node := self.find(path)) and node.kind == "dir":
            return False
        self.make_directories(posixpath.dirname(path))
        key = self.locate(path, follow=False)
        if key in self.nodes:
            raise Refused
        self.nodes[key] = Node("dir")
        return True

    def write(self, path: str, data: bytes, modified: Loose | None = RECENTLY) -> None:
        self.make_directories(posixpath.dirname(path))
        key = self.locate(path)
        before = self.nodes.get(key, Node("file"))
        if before.kind != "file":
            raise Refused
        self.nodes[key] = Node("file", data, before.permissions, modified)

    def below(self, key: str) -> list[str]:
        """Depth first, with the names in one directory in byte order."""
        inside = [name for name in self.nodes if name and name.startswith(f"{key}/" if key else "")]
        return sorted(inside, key=lambda name: name.encode().split(b"/"))

    def remove(self, key: str) -> dict[str, Node]:
        if not key:
            raise Unpredictable
        return {name.removeprefix(key): self.nodes.pop(name) for name in [key, *self.below(key)]}

    def rename(self, old_path: str, new_path: str) -> None:
        old, new = self.existing(old_path, follow=False), self.locate(new_path, follow=False)
        if old == new:
            return
        replaced = self.nodes.get(new)
        kinds_differ = replaced and (replaced.kind == "dir") != (self.nodes[old].kind == "dir")
        if kinds_differ or self.below(new) or new.startswith(f"{old}/"):
            raise Refused
        self.nodes |= {new + rest: node for rest, node in self.remove(old).items()}

    def entry(self, path: str, key: str | None = None) -> dict[str, Any]:
        """What is certain of the entry for a path, which describes a link itself."""
        node = self.nodes[key or self.existing(path, follow=False)]
        known: dict[str, Any] = {"permissions": node.permissions, "modified_time": node.modified}
        known["size"] = None if node.kind == "dir" else len(node.data)
        described = {"name": posixpath.basename(path), "path": path, "type": node.kind}
        return described | {name: value for name, value in known.items() if value is not None}

    def walk(self, path: str, depth: int) -> Iterator[dict[str, Any]]:
        top = self.directory(path)
        for key in self.below(top):
            relative = key.removeprefix(f"{top}/") if top else key
            if relative.count("/") < depth:
                yield self.entry(f"{path}/{relative}", key)
