"""The right answers to the file actions, uploads and downloads."""

import posixpath
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from adx_conformance.calls import Call
from adx_conformance.generation import vocabulary
from adx_conformance.generation.tree import Node
from adx_conformance.model.filesystem import Filesystem, Refused
from adx_conformance.model.prediction import ANY_REFUSAL, RECENTLY, Unpredictable, failure, success
from adx_conformance.scenario import Expectation

Args = dict[str, Any]
# Where execd's globs are known to agree with fnmatch: few wildcards, and only the plainest classes.
PLAIN_GLOB = re.compile(r"(?:[^\[]|\[!?[a-c](?:-c)?\])*", re.DOTALL)
MAX_WILDCARDS = 50


class Files:
    def __init__(self, nodes: dict[str, Node]) -> None:
        self.system = Filesystem(nodes)
        # Resumable uploads that are not committed, by path and id.
        self._parts: dict[tuple[str, str], bytes] = {}

    def expect(self, call: Call) -> Expectation | None:
        if call.id.startswith("file."):
            action: Callable[[Args], Expectation | None] | None = getattr(self, "_" + call.id[5:], None)
            if action is None or (self._parts and call.id in {"file.list", "file.search"}):
                raise Unpredictable
            try:
                return action(call.args)
            except Refused as refusal:
                has_code = call.id in {"file.list", "file.search"}
                return failure(entries=[], error_code=refusal.code) if has_code else failure()
        transfers = {
            "uploadFile": self._upload,
            "getUploadStatus": self._status,
            "commitUpload": self._commit,
            "downloadFile": self._download,
        }
        try:
            return transfers[call.id](call)
        except Refused:
            return failure(ANY_REFUSAL)

    def _read(self, args: Args) -> Expectation:
        data = self.system.read(args["path"])
        return success(data=data.hex() if args.get("binary") else data.decode(errors="replace"), error=None)

    def _write(self, args: Args) -> Expectation:
        self.system.write(
            args["path"], bytes.fromhex(args["data"]) if args.get("binary") else args["data"].encode()
        )
        entry = self.system.entry(args["path"])
        return success(**{name: entry[name] for name in ("name", "path", "type", "size")}, error=None)

    def _read_chunk(self, args: Args) -> Expectation:
        whole, offset = self.system.read(args["path"]), int(args.get("offset", 0))
        end = offset + int(args.get("limit", 65536))
        chunk = {
            "data": whole[offset:end].hex(),
            "bytes_read": len(whole[offset:end]),
            "eof": end >= len(whole),
        }
        return success(path=args["path"], offset=offset, **chunk, error=None)

    def _write_chunk(self, args: Args) -> Expectation:
        data, offset = bytes.fromhex(args["data"]), int(args.get("offset", 0))
        node = self.system.find(args["path"])
        before = node.data if node and offset else b""
        after = before[:offset].ljust(offset, b"\0") + data + before[offset + len(data) :] if data else before
        # Writing no bytes need not touch the file.
        self.system.write(args["path"], after, RECENTLY if data else None)
        return success(path=args["path"], offset=offset, bytes_written=len(data), error=None)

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
        for glob in [wanted, *excluded]:
            if not PLAIN_GLOB.fullmatch(glob) or glob.count("*") + glob.count("?") > MAX_WILDCARDS:
                raise Unpredictable
        found = [entry for entry in scanned if _matches(entry, [wanted]) and not _matches(entry, excluded)]
        found.sort(key=lambda entry: entry["path"].encode())
        whole = success(entries=found, scanned_entries=len(scanned), error=None)
        for name, count, default in (
            ("max_entries", len(scanned), 100_000),
            ("max_results", len(found), 1000),
        ):
            if count > args.get(name, default):
                error = replace(failure().json["error"], example=f"{name} exceeded")
                return replace(
                    failure(429, entries=[], error_code="RESOURCE_EXHAUSTED", error=error),
                    otherwise=whole.json,
                )
        return whole

    def _exists(self, args: Args) -> Expectation:
        return success(exists=self.system.find(args["path"]) is not None)

    def _stat(self, args: Args) -> Expectation:
        self.system.existing(args["path"])
        return success(**self.system.entry(args["path"]), error=None)

    def _mkdir(self, args: Args) -> Expectation:
        return success(created=self.system.make_directories(args["path"]), error=None)

    def _remove(self, args: Args) -> Expectation:
        self.system.remove(self.system.existing(args["path"], follow=False))
        return success(error=None)

    def _rename(self, args: Args) -> Expectation | None:
        self.system.rename(args["old_path"], args["new_path"])
        # The answer describes the new path, which may now lead nowhere.
        return self._stat({"path": args["new_path"]}) if self.system.find(args["new_path"]) else None

    def _upload(self, call: Call) -> Expectation:
        path, data = call.args["path"], call.request.body() or b""
        if "uploadId" in call.args:
            part = self._parts.get(key := self._part(call), b"")
            if int(call.args.get("offset", 0)) != len(part):
                if not self.system.find(posixpath.dirname(path)):
                    raise Unpredictable
                self.system.directory(posixpath.dirname(path))
                return failure(409, offset=len(part))
            self.system.make_directories(posixpath.dirname(path))
            self._parts[key] = part + data
            return success(offset=len(part + data), bytes_written=len(data), committed=False, error=None)
        if call.args.get("type") == "tar":
            if data != vocabulary.ARCHIVE:
                raise Unpredictable
            for name, content in vocabulary.ARCHIVED.items():
                self.system.write(f"{path}/{name}", content, modified=None)
        else:
            self.system.write(path, data)
        return success(
            path=path, name=posixpath.basename(path), size=len(data), bytes_written=len(data), error=None
        )

    def _part(self, call: Call) -> tuple[str, str]:
        """A part is a file named after its target and id, so odd ones fail in ways of their own."""
        path, upload_id = call.args["path"], call.args["uploadId"]
        is_plain = re.fullmatch(r"[\w-]{1,40}", upload_id, re.ASCII) and re.fullmatch(
            r"[\w./-]{1,100}", path, re.ASCII
        )
        if not is_plain or call.args.get("type") == "tar":
            raise Unpredictable
        return posixpath.normpath(path), upload_id

    def _status(self, call: Call) -> Expectation:
        size = len(self._parts.get(self._part(call), b""))
        return success(uploadId=call.args["uploadId"], offset=size, exists=size > 0, error=None)

    def _commit(self, call: Call) -> Expectation:
        part = self._parts.get(key := self._part(call))
        if part is None:
            return failure(404)
        if int(call.args.get("totalSize", len(part))) != len(part):
            return failure(409, offset=len(part))
        if self.system.find(call.args["path"], follow=False):
            raise Unpredictable
        self.system.write(call.args["path"], self._parts.pop(key))
        return success(path=call.args["path"], size=len(part), committed=True, error=None)

    def _download(self, call: Call) -> Expectation:
        is_archive = call.args.get("type") == "tar"
        key = self.system.locate(call.args["path"])
        node = self.system.nodes.get(key)
        if node is None or (node.kind == "dir") != is_archive:
            return failure(404)
        if is_archive:
            inside = {
                name.removeprefix(f"{key}/"): self.system.nodes[name] for name in self.system.below(key)
            }
            return success(
                members=sorted([name, node.kind, node.data.hex()] for name, node in inside.items())
            )
        data = node.data
        if asked := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", call.request.header("Range") or ""):
            first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
            if first <= last:
                headers = {"content-range": f"bytes {first}-{last}/{len(data)}"}
                return Expectation(status=206, headers=headers, body_hex=data[first : last + 1].hex())
        elif call.request.header("Range"):
            raise Unpredictable
        return Expectation(body_hex=data.hex())


def _matches(entry: dict[str, Any], globs: list[str]) -> bool:
    return any(fnmatchcase(entry["name"], glob) or fnmatchcase(entry["path"], glob) for glob in globs)
