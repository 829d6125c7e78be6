"""The right answers to the file actions."""

import contextlib
import posixpath
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from msgspec.structs import replace

from adx_conformance.operations.calls import Call
from adx_conformance.operations.spec import Args
from adx_conformance.oracles.model.filesystem import Filesystem, Refused, spelled
from adx_conformance.oracles.model.prediction import Unpredictable, failure, optional, success, usual
from adx_conformance.scenarios.scenario import Expectation
from adx_conformance.scenarios.tree import Node
from adx_conformance.values import pointers
from adx_conformance.values.difference import SOME_TEXT, Loose, Usual, example_of

# Where execd's globs are known to agree with fnmatch: few wildcards, and only the plainest classes.
PLAIN_GLOB = re.compile(r"(?:[^\[]|\[!?[a-c](?:-c)?\])*", re.DOTALL)
MAX_WILDCARDS = 50


class Files:
    def __init__(self, nodes: dict[str, Node], now: Loose | None, *, has_root: bool = True) -> None:
        """`now` is the time of what is written, where the answers are of this run."""
        self.system = Filesystem(nodes)
        self.now = now
        self.has_root = has_root
        # Resumable uploads that are not committed, by path and id.
        self.parts: dict[tuple[str, str], bytes] = {}
        # Something was changed in a way that the contract leaves open, so the rest is execd's word.
        self.unsure = False
        # Directories that a refused request may have made on its way, or not.
        self.doubtful: frozenset[str] = frozenset()
        self.committed: frozenset[tuple[str, str]] = frozenset()

    def copy(self) -> "Files":
        twin = Files(self.system.nodes, self.now, has_root=self.has_root)
        twin.parts, twin.unsure = dict(self.parts), self.unsure
        twin.doubtful, twin.committed = self.doubtful, self.committed
        return twin

    def refuse(self, call: Call, tried: "Files") -> None:
        """Note the parents that the refused request has made in `tried`, where the model played it."""
        made = tried.system.nodes.keys() - self.system.nodes.keys()
        self.doubtful |= {key for key in made if any(_is_below(place, key) for place in self.places(call))}

    def is_in_doubt(self, call: Call) -> bool:
        """Whether such a directory bears on the whole answer. In a listing it is only one entry."""
        is_of_tree = call.id in {"file.search", "file.remove", "file.rename", "downloadFile"}
        return any(
            place == key or (is_of_tree and _is_below(key, place))
            for key in self.doubtful - self.system.nodes.keys()
            for place in self.places(call)
        )

    def places(self, call: Call) -> list[str]:
        paths = (call.args.get(name) for name in ("path", "old_path", "new_path", "cwd", "working_dir"))
        return [self.system.approach(path) for path in paths if isinstance(path, str)]

    def write(self, path: str, data: bytes, *, touched: bool = True) -> None:
        node = self.system.find(path, follow=False)
        self.unsure |= bool(node and node.kind == "symlink")
        self.system.write(path, data, self.now if touched else None)

    def expect(self, call: Call) -> Expectation | None:
        action: Callable[[Args], Expectation | None] = getattr(self, call.id.replace("file.", "_"))
        lists = call.id in {"file.list", "file.search"}
        if lists and self.parts:
            raise Unpredictable("how a resumable upload shows in a listing is each server's own")
        try:
            expectation = action(call.args)
        except Refused as refusal:
            expectation = failure(entries=[], error_code=refusal.code) if lists else failure()
            is_open = call.id == "file.remove" or (lists and refusal.code != "FILE_NOT_FOUND")
            return optional(expectation, is_open)
        # Whose path it gives to what lies behind a link is up to the server.
        if expectation and self.system.through_link and isinstance(json := expectation.json, dict):
            named = {key: Usual(example_of(json[key])) for key in ("name", "path") if key in json}
            expectation = replace(expectation, json=json | named)
        return expectation and usual(expectation, lists and self.system.detoured)

    def _read(self, args: Args) -> Expectation:
        data = self.system.read(args["path"])
        text = data.hex() if args.get("binary") else data.decode(errors="replace")
        return usual(success(data=text, error=None), not args.get("binary") and text.encode() != data)

    def _write(self, args: Args) -> Expectation:
        self.write(args["path"], bytes.fromhex(args["data"]) if args.get("binary") else args["data"].encode())
        entry = self.system.entry(args["path"])
        return success(
            **{name: entry[name] for name in ("name", "path", "size")}, type=Usual(entry["type"]), error=None
        )

    def _read_chunk(self, args: Args) -> Expectation:
        whole, offset = self.system.read(args["path"]), int(args.get("offset", 0))
        end = offset + int(args.get("limit", 65536))
        chunk, eof = whole[offset:end], Usual(True) if end == len(whole) else end > len(whole)
        right = success(
            path=spelled(args["path"]),
            offset=Usual(offset),
            data=chunk.hex(),
            bytes_read=len(chunk),
            eof=eof,
            error=None,
        )
        return optional(right, offset > len(whole))

    def _write_chunk(self, args: Args) -> Expectation:
        data, offset = bytes.fromhex(args["data"]), int(args.get("offset", 0))
        node = self.system.find(args["path"])
        before = node.data if node and offset else b""
        after = before[:offset].ljust(offset, b"\0") + data + before[offset + len(data) :] if data else before
        # Writing no bytes need not touch the file.
        self.write(args["path"], after, touched=bool(data))
        right = success(path=spelled(args["path"]), offset=Usual(offset), bytes_written=len(data), error=None)
        return optional(right, offset > len(before))

    def may_be_listed(self, entry: object) -> bool:
        """The contract says that a search does not follow links, and nothing of a listing."""
        self.system.detoured, path = False, str(pointers.resolve(entry, "/path"))
        with contextlib.suppress(Refused, Unpredictable):
            self.system.locate(path, follow=False)
        return self.system.detoured or self.system.approach(path) in self.doubtful - self.system.nodes.keys()

    def _list(self, args: Args) -> Expectation:
        return success(entries=list(self.system.walk(args["path"], args.get("depth", 1))), error=None)

    def _search(self, args: Args) -> Expectation:
        try:
            is_directory = self.system.nodes[self.system.existing(args["path"])].kind == "dir"
        except Refused as refusal:
            if refusal.code != "FILE_NOT_FOUND":
                raise
            is_directory = False
        scanned = list(self.system.walk(args["path"], args.get("depth", 64))) if is_directory else []
        wanted, excluded = args.get("pattern", "*"), args.get("exclude_patterns", [])
        globs = [wanted, *excluded]
        if any(
            not PLAIN_GLOB.fullmatch(glob) or glob.count("*") + glob.count("?") > MAX_WILDCARDS
            for glob in globs
        ):
            raise Unpredictable("the contract does not define such a glob")
        found = [entry for entry in scanned if _matches(entry, [wanted]) and not _matches(entry, excluded)]
        found.sort(key=lambda entry: str(example_of(entry["path"])).encode())
        files = sum(entry["type"] == "file" for entry in found)
        entries = [entry if entry["type"] == "file" else Usual(entry) for entry in found]
        whole = success(entries=entries, scanned_entries=Usual(len(scanned)), error=None)
        # A whole path is matched as it was spelled, and an empty pattern may mean none.
        is_open = not wanted or (
            posixpath.normpath(args["path"]) != args["path"] and any("/" in glob for glob in globs)
        )
        for name, count, certain, default in (
            ("max_entries", len(scanned), len(scanned), 100_000),
            ("max_results", len(found), files, 1000),
        ):
            if count > (limit := args.get(name, default)):
                error = replace(SOME_TEXT, example=f"{name} exceeded")
                refused = failure(429, entries=[], error_code="RESOURCE_EXHAUSTED", error=error)
                return usual(optional(replace(refused, otherwise=whole.json), certain <= limit), is_open)
        # A server may count the root too.
        return usual(optional(whole, len(scanned) == args.get("max_entries")), is_open)

    def _exists(self, args: Args) -> Expectation:
        exists = self.system.find(args["path"]) is not None
        is_dead_link = not exists and self.system.find(args["path"], follow=False)
        return optional(
            success(exists=Usual(exists) if is_dead_link else exists),
            "\0" in args["path"] or len(args["path"]) > 255,
        )

    def _stat(self, args: Args) -> Expectation:
        self.system.existing(args["path"])
        entry = self.system.entry(args["path"])
        return usual(success(**entry, error=None), entry["type"] == "symlink")

    def _mkdir(self, args: Args) -> Expectation:
        if args.get("recursive") is False:
            self.system.directory(posixpath.dirname(posixpath.normpath(args["path"])))
        created = self.system.make_directories(args["path"])
        return optional(success(created=created, error=None), not created)

    def _remove(self, args: Args) -> Expectation:
        removed = self.system.remove(self.system.existing(args["path"], follow=False))
        return optional(success(error=None), len(removed) > 1)

    def _rename(self, args: Args) -> Expectation | None:
        old, new, system = args["old_path"], args["new_path"], self.system
        system.existing(old, follow=False)
        if not system.find(posixpath.dirname(new)):
            # execd refuses. Another server makes the parents, as for a write.
            moved = Filesystem(system.nodes)
            moved.make_parents(new)
            moved.rename(old, new)
            system.nodes = moved.nodes
            return optional(replace(failure(), otherwise={}))
        system.rename(old, new)
        # The answer describes the new path, which may now lead nowhere.
        return self._stat({"path": new}) if system.find(new) else None


def _is_below(key: str, other: str) -> bool:
    return key.startswith(f"{other}/" if other else "")


def _matches(entry: dict[str, object], globs: list[str]) -> bool:
    name, path = str(entry["name"]), str(example_of(entry["path"]))
    return any(fnmatchcase(name, glob) or fnmatchcase(path, glob) for glob in globs)
