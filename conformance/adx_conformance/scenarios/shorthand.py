"""Short spellings, in the built-in rules, for bodies and lists that are too long to write out."""

import io
import tarfile
from typing import Literal

import msgspec


class Member(msgspec.Struct, forbid_unknown_fields=True):
    """A name that ends in a slash is a directory."""

    name: str
    data: str = ""
    mode: str | None = None
    symlink: str | None = None
    hardlink: str | None = None
    special: Literal["fifo", "device"] | None = None
    modified: int = 0


def expanded(value: object) -> object:
    """`{$repeat: [TEXT, TIMES]}` and `{$join: TEXTS}` are strings.

    `{$hex: TEXT}` is its UTF-8 in hex, and `{$tar: MEMBERS, padding: BYTES}` an archive in hex.
    In a list, `{$times: COUNT, item: ITEM}` is that many items, which have their number in place of `$N`.
    """
    if isinstance(value, list):
        return [expanded(copy) for item in value for copy in _copies(item)]
    if not isinstance(value, dict):
        return value
    if "$repeat" in value:
        return value["$repeat"][0] * value["$repeat"][1]
    if "$join" in value:
        return "".join(msgspec.convert(expanded(value["$join"]), list[str]))
    if "$hex" in value:
        return msgspec.convert(expanded(value["$hex"]), str).encode().hex()
    if "$tar" in value:
        members = msgspec.convert(expanded(value["$tar"]), list[Member])
        return archive(members).hex() + "00" * value.get("padding", 0)
    return {key: expanded(item) for key, item in value.items()}


def _copies(item: object) -> list[object]:
    if not (isinstance(item, dict) and "$times" in item):
        return [item]
    text = msgspec.json.encode(item["item"])
    return [msgspec.json.decode(text.replace(b"$N", b"%d" % number)) for number in range(item["$times"])]


def archive(members: list[Member]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as file:
        for member in members:
            info, data = tarfile.TarInfo(member.name), member.data.encode()
            if member.name.endswith("/"):
                info.type, info.mode = tarfile.DIRTYPE, 0o755
            elif link := member.symlink or member.hardlink:
                info.type, info.linkname = tarfile.SYMTYPE if member.symlink else tarfile.LNKTYPE, link
            elif member.special:
                info.type = tarfile.FIFOTYPE if member.special == "fifo" else tarfile.CHRTYPE
            info.mtime = member.modified
            info.size, info.mode = len(data), int(member.mode, 8) if member.mode else info.mode
            file.addfile(info, io.BytesIO(data))
    return buffer.getvalue()
