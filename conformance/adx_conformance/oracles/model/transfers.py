"""The right answers to uploads and downloads."""

import posixpath
import re

from msgspec.structs import replace

from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Call
from adx_conformance.oracles.model.files import Files
from adx_conformance.oracles.model.prediction import (
    Unpredictable,
    failure,
    if_present,
    optional,
    success,
    usual,
)
from adx_conformance.scenarios.scenario import Expectation
from adx_conformance.values.difference import Loose, Usual


def upload(files: Files, call: Call) -> Expectation:
    path, data, system = call.args["path"], call.request.body() or b"", files.system
    if "uploadId" in call.args and call.args.get("type") != "tar":
        part = files.parts.get(key := _part(call), b"")
        if (offset := int(call.args.get("offset", 0))) != len(part):
            files.unsure |= system.make_directories(posixpath.dirname(path))
            # Going back over what was sent may be allowed. Leaving a hole is not.
            return optional(failure(409, offset=len(part), expected_offset=len(part)), offset < len(part))
        system.make_parents(path)
        files.parts[key] = part + data
        return success(
            offset=if_present(len(part + data)), bytes_written=Usual(len(data)), committed=Usual(False)
        )
    described = {
        "path": Usual(path),
        "name": Usual(posixpath.basename(path)),
        "bytes_written": Usual(len(data)),
    }
    if call.args.get("type") != "tar":
        # execd passes over an offset that comes without an id.
        files.unsure |= int(call.args.get("offset", 0)) > 0
        files.write(path, data)
        return optional(success(**described, size=if_present(len(data))), "offset" in call.args)
    # execd passes over an upload id, where another server may wait for the commit.
    files.unsure |= "uploadId" in call.args or "offset" in call.args
    if data != vocabulary.ARCHIVE:
        raise Unpredictable("an archive that the model does not know")
    for name, content in vocabulary.ARCHIVED.items():
        files.write(f"{path}/{name}", content.encode(), touched=False)
    return success(**described, size=Usual(len(data)))


def status(files: Files, call: Call) -> Expectation:
    size = len(files.parts.get(_part(call), b""))
    return optional(success(uploadId=call.args["uploadId"], offset=size, exists=Usual(size > 0)), not size)


def commit(files: Files, call: Call) -> Expectation:
    part = files.parts.get(key := _part(call))
    if part is None:
        # A server may take it for a retry.
        return optional(replace(failure(404), otherwise={})) if key in files.committed else failure(404)
    if int(call.args.get("totalSize", len(part))) != len(part):
        return failure(409, offset=len(part))
    if files.system.find(call.args["path"], follow=False):
        raise Unpredictable("a commit over something that exists")
    files.write(call.args["path"], files.parts.pop(key))
    files.committed |= {key}
    return success(path=Usual(call.args["path"]), size=if_present(len(part)), committed=Usual(True))


def download(files: Files, call: Call) -> Expectation:
    is_archive, system = call.args.get("type") == "tar", files.system
    node = system.nodes.get(key := system.locate(call.args["path"]))
    if node is None or (node.kind == "dir") != is_archive:
        return optional(failure(404), node and is_archive)
    asked = call.request.header("Range")
    if is_archive:
        inside = {name.removeprefix(f"{key}/"): system.nodes[name] for name in system.below(key)}
        members = sorted([name, node.kind, node.data.hex()] for name, node in inside.items())
        # The contract does not say what the members are called, so only their contents are promised.
        contents = {node.data.hex() for node in inside.values() if node.kind == "file"}
        return usual(success(members=Usual(members, _holding(contents))), asked)
    data = node.data
    if ends := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", asked or ""):
        first, last = int(ends[1]), min(int(ends[2] or len(data)), len(data) - 1)
        if first <= last:
            headers: dict[str, object] = {"content-range": f"bytes {first}-{last}/{len(data)}"}
            return Expectation(status=206, headers=headers, body_hex=data[first : last + 1].hex())
    elif asked:
        raise Unpredictable("a range beyond 64 bits")
    return usual(Expectation(body_hex=data.hex()), asked)


def _holding(contents: set[str]) -> Loose:
    return Loose(
        "every file", lambda got: isinstance(got, list) and contents <= {member[2] for member in got}
    )


def _part(call: Call) -> tuple[str, str]:
    """A part is a file named after its target and id, so odd ones fail in ways of their own."""
    path, upload_id = call.args["path"], call.args["uploadId"]
    is_plain = re.fullmatch(r"[\w-]{1,40}", upload_id, re.ASCII) and re.fullmatch(
        r"[\w./-]{1,100}", path, re.ASCII
    )
    if not is_plain:
        raise Unpredictable("a resumable upload under an odd name")
    return posixpath.normpath(path), upload_id


TRANSFERS = {
    "uploadFile": upload,
    "getUploadStatus": status,
    "commitUpload": commit,
    "downloadFile": download,
}
