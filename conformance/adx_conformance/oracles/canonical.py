"""Puts what has many right spellings into one: an archive, hex, terminal text, orders, events."""

import io
import re
import tarfile
from collections.abc import Sequence

from msgspec.structs import replace

from adx_conformance.operations.calls import Call
from adx_conformance.operations.spec import Area
from adx_conformance.scenarios.scenario import HEX, Answer
from adx_conformance.values import pointers

# Bash turns bracketed paste on and off around each prompt, unless TERM is dumb.
TERMINAL_MODES = re.compile(r"\x1b\[\?2004(?:h|l\r?)")
SHELL_FRAMING = re.compile(r"echo __[A-Z]+_DONE_\S*__\n?|__[A-Z]+_(?:DONE_\S*__\n?|PROMPT__ ?)")


def canonical(call: Call, answer: Answer, calls: Sequence[Call]) -> Answer:
    json = answer.json
    if call.request.method == "GET" and call.args.get("type") == "tar" and answer.body_hex is not None:
        return (
            replace(answer, json=_archive(answer.body_hex), body_hex=None) if answer.status == 200 else answer
        )
    if not isinstance(json, dict):
        return answer
    is_hex = call.id == "file.read_chunk" or (call.id == "file.read" and call.args.get("binary") is True)
    if is_hex and isinstance(data := json.get("data"), str) and data != data.lower() and HEX.fullmatch(data):
        return replace(answer, json=json | {"data": data.lower()})
    if call.spec.area is Area.SHELLS and isinstance(text := json.get("stdout"), str):
        commands = (
            str(other.args["command"])
            for other in calls
            if other.spec.area is Area.SHELLS and "command" in other.args
        )
        typed = {line for command in commands for line in command.split("\n")}
        lines = SHELL_FRAMING.sub("\n", TERMINAL_MODES.sub("", text).replace("\r\n", "\n")).split("\n")
        return replace(
            answer, json=json | {"stdout": "\n".join(line for line in lines if line and line not in typed)}
        )
    if isinstance(listed := json.get("processes"), list):
        in_order = sorted(
            listed, key=lambda item: [str(pointers.resolve(item, at)) for at in ("/cmd", "/command_id")]
        )
        return replace(answer, json=json | {"processes": in_order})
    if call.request.socket and isinstance(events := json.get("events"), list):
        # How many states a watch sees on the way is a matter of timing.
        states = {
            event["commandId"]: event.get("status")
            for event in events
            if isinstance(event, dict) and isinstance(event.get("commandId"), str)
        }
        return replace(answer, json=json | {"states": states})
    return answer


def _archive(body_hex: str) -> object:
    try:
        with tarfile.open(fileobj=io.BytesIO(bytes.fromhex(body_hex)), mode="r:") as archive:
            members = [(_name(member), member) for member in archive if member.name.strip("./")]
            return {
                "members": sorted([name, *_content(archive, member)] for name, member in members),
                "modes": {name: f"{member.mode:o}" for name, member in members},
            }
    except (tarfile.TarError, ValueError, KeyError):
        return {"members": "not a tar archive"}


def _name(member: tarfile.TarInfo) -> str:
    return member.name.removeprefix("./").encode(errors="replace").decode()


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> tuple[str, str]:
    file = (
        archive.extractfile(member) if (member.isfile() and not member.issparse()) or member.islnk() else None
    )
    data = file.read() if file else member.linkname.encode(errors="replace")
    return "symlink" if member.issym() else "dir" if member.isdir() else "file", data.hex()
