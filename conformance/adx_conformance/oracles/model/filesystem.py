"""The scratch root in memory, with the kernel's rules for links and names."""

import posixpath
from collections.abc import Iterator
from functools import cache

from adx_conformance.oracles.model.prediction import Unpredictable
from adx_conformance.scenarios.scenario import ROOT
from adx_conformance.scenarios.tree import Node
from adx_conformance.values.difference import Loose, Usual

MAX_LINKS = 40
MAX_NAME_BYTES = 255


class Refused(Exception):
    def __init__(self, code: str = "FILESYSTEM_ERROR") -> None:
        self.code = code


class Filesystem:
    def __init__(self, nodes: dict[str, Node]) -> None:
        # By path below the root, with no link in it. The root is "".
        self.nodes = {"": Node("dir"), **nodes}
        # Whether the request has met something that a server need not go through, such as a link.
        self.detoured = self.through_link = False

    def locate(self, path: str, *, follow: bool = True) -> str:
        """The key of a path whose directory exists. The last name need not."""
        if not f"{path}/".startswith(f"{ROOT}/") or path.endswith(("/", "/.")) or ".." in path.split("/"):
            raise Unpredictable("a path that ends in a slash or a dot")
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
                links, self.detoured, self.through_link = links + 1, True, True
                pending[:0] = node.data.decode().split("/")
            else:
                here = key
        return here

    def approach(self, path: str) -> str:
        """The key that a path would have, were its missing directories made."""
        above, name = posixpath.split(posixpath.normpath(path))
        try:
            return self.locate(posixpath.join(above, name))
        except Refused:
            return posixpath.join(self.approach(above), name)
        except Unpredictable:
            return ""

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
        self.make_parents(path)
        key = self.locate(path, follow=False)
        if key in self.nodes:
            raise Refused
        self.nodes[key] = Node("dir")
        return True

    def make_parents(self, path: str) -> None:
        self.detoured |= self.make_directories(posixpath.dirname(path))

    def write(self, path: str, data: bytes, modified: Loose | None) -> None:
        self.make_parents(path)
        key = self.locate(path)
        before = self.nodes.get(key, Node("file"))
        if before.kind != "file":
            raise Refused
        # A server that writes through a temporary file gives it a new mode.
        mode = Usual(before.permissions) if isinstance(before.permissions, str) else before.permissions
        self.nodes[key] = Node("file", data, mode, modified)

    def below(self, key: str) -> list[str]:
        """Depth first, with the names in one directory in byte order."""
        inside = [name for name in self.nodes if name and name.startswith(f"{key}/" if key else "")]
        return sorted(inside, key=lambda name: name.encode().split(b"/"))

    def remove(self, key: str) -> dict[str, Node]:
        if not key:
            raise Unpredictable("the scratch root was removed or moved")
        return {name.removeprefix(key): self.nodes.pop(name) for name in [key, *self.below(key)]}

    def rename(self, old_path: str, new_path: str) -> None:
        old, new = self.existing(old_path, follow=False), self.locate(new_path, follow=False)
        self.detoured |= new in self.nodes
        if old == new:
            return
        replaced = self.nodes.get(new)
        kinds_differ = replaced and (replaced.kind == "dir") != (self.nodes[old].kind == "dir")
        if kinds_differ or self.below(new) or new.startswith(f"{old}/"):
            raise Refused
        self.nodes |= {new + rest: node for rest, node in self.remove(old).items()}

    def entry(self, path: str, key: str | None = None) -> dict[str, object]:
        """What is certain of the entry for a path, which describes a link itself."""
        node = self.nodes[key or self.existing(path, follow=False)]
        entry: dict[str, object] = {
            "name": posixpath.basename(path),
            "path": spelled(path),
            "type": node.kind,
        }
        if node.kind == "symlink":
            return entry | {
                "size": Usual(len(node.data)),
                "permissions": Usual(node.permissions),
                "modified_time": Usual(node.modified),
            }
        if node.kind == "file":
            entry["size"] = len(node.data)
        if node.permissions:
            entry["permissions"] = (
                _mode(node.permissions) if isinstance(node.permissions, str) else node.permissions
            )
        if node.modified:
            entry["modified_time"] = (
                _time(node.modified) if isinstance(node.modified, float) else node.modified
            )
        return entry

    def walk(self, path: str, depth: int) -> Iterator[dict[str, object]]:
        top = self.directory(path)
        for key in self.below(top):
            relative = key.removeprefix(f"{top}/") if top else key
            if relative.count("/") < depth:
                yield self.entry(f"{path}/{relative}", key)


def spelled(path: str) -> Usual:
    """execd repeats a path as it was spelled. Any spelling of it is right."""
    return Usual(
        path,
        Loose(
            path,
            lambda got: isinstance(got, str) and posixpath.normpath(got) == posixpath.normpath(path),
            path,
        ),
    )


@cache
def _mode(digits: str) -> Usual:
    return Usual(
        digits, Loose(f"the mode {digits}", lambda got: isinstance(got, str) and got.endswith(digits), digits)
    )


@cache
def _time(seconds: float) -> Usual:
    return Usual(
        seconds,
        Loose(f"{seconds}", lambda got: isinstance(got, int | float) and abs(got - seconds) < 1, seconds),
    )
