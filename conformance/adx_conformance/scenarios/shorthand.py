"""Short spellings, in the built-in rules, for bodies that are too long to write out."""

import io
import tarfile

import msgspec


class Member(msgspec.Struct, forbid_unknown_fields=True):
    """A name that ends in a slash is a directory."""

    name: str
    data: str = ""
    mode: str | None = None
    symlink: str | None = None
    hardlink: str | None = None


def expanded(value: object) -> object:
    """`{$repeat: [TEXT, TIMES]}` is a string. `{$tar: MEMBERS, padding: BYTES}` is an archive in hex."""
    if not isinstance(value, dict):
        return [expanded(item) for item in value] if isinstance(value, list) else value
    if "$repeat" in value:
        return value["$repeat"][0] * value["$repeat"][1]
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
            info.size, info.mode = len(data), int(member.mode, 8) if member.mode else info.mode
            file.addfile(info, io.BytesIO(data))
    return buffer.getvalue()
