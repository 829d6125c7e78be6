"""Short spellings, in the built-in rules, for bodies that are too long to write out."""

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
    """
    if not isinstance(value, dict):
        return [expanded(item) for item in value] if isinstance(value, list) else value
    if "$repeat" in value:
        return value["$repeat"][0] * value["$repeat"][1]
    if "$join" in value:
        return "".join(msgspec.convert(expanded(value["$join"]), list[str]))
    if "$hex" in value:
        return msgspec.convert(expanded(value["$hex"]), str).encode().hex()
    if "$tar" in value:
        return archive(msgspec.convert(value["$tar"], list[Member])).hex() + "00" * value.get("padding", 0)
    return {key: expanded(item) for key, item in value.items()}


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
