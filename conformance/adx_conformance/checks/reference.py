"""Holding an answer against the right one: a rule's, the model's, or the other server's."""

import io
import re
import tarfile
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance import profiles
from adx_conformance.calls import Call
from adx_conformance.checks.difference import Difference, Loose, compare, example_of
from adx_conformance.checks.schemas import validator
from adx_conformance.model.prediction import SOME_TEXT
from adx_conformance.scenario import ROOT, Answer, Expectation
from adx_conformance.values import pointers

WORDING = {"error", "error_message", "message"}
TIMES = re.compile(r"modified_time|.*_at(_ms)?|runtime_ms")
# Bash turns bracketed paste on and off around each prompt, unless TERM is dumb.
TERMINAL_MODES = re.compile(r"\x1b\[\?2004(?:h|l\r?)")
SHELL_FRAMING = re.compile(r"(?:echo )?__[A-Z]+_DONE_\S*__\n?|__[A-Z]+_PROMPT__ ?")


def as_answer(expectation: Expectation) -> Answer:
    """For the allowlist to look into."""
    status = expectation.status if isinstance(expectation.status, int) else expectation.status[0]
    return Answer(status=status, json=example_of(expectation.json))


def against(expectation: Expectation, answer: Answer, *, exact: bool = False) -> Iterator[Difference]:
    right = as_answer(expectation)
    statuses = [expectation.status] if isinstance(expectation.status, int) else expectation.status
    if answer.status not in statuses:
        yield Difference("status", "", answer.status, right.status, "a 4xx" if len(statuses) > 10 else None)
    if right.succeeded != answer.succeeded:
        # The bodies have different shapes, so their fields would only repeat the one difference.
        if answer.status == right.status:
            error = pointers.resolve(answer.json, "/error")
            yield Difference("value", "/error", error, pointers.resolve(right.json, "/error"))
        yield from despite_success(expectation, answer)
        return
    for difference in compare(expectation.headers, answer.headers, exact=False):
        yield replace(difference, check="header")
    for expected, got, at in (
        (expectation.json, answer.json, ""),
        (expectation.result, answer.result, "/data"),
    ):
        if expected is not UNSET:
            yield from compare(expected, pointers.ABSENT if got is UNSET else got, exact=exact, at=at)
    if expectation.body_hex is not None and expectation.body_hex != answer.body_hex:
        yield Difference("value", "", answer.body_hex, expectation.body_hex)


def despite_success(expectation: Expectation, answer: Answer) -> Iterator[Difference]:
    """An allowlist may let a request succeed that should not. It does not let the result be wrong."""
    if expectation.otherwise is not UNSET:
        yield from compare(expectation.otherwise, answer.json, exact=False)


def from_rule(expectation: Expectation) -> Expectation:
    def loosen(value: Any) -> Any:
        if isinstance(value, dict) and "$matches" in value:
            return Loose(f"a match for {value['$matches']}", validator(value["$matches"]).is_valid, "...")
        if isinstance(value, dict):
            return {key: loosen(item) for key, item in value.items()}
        return [loosen(item) for item in value] if isinstance(value, list) else value

    return replace(
        expectation,
        **{part: loosen(getattr(expectation, part)) for part in ("headers", "json", "result", "otherwise")},
    )


def comparable(call: Call, answer: Answer, earlier: Sequence[Call]) -> Answer:
    """Put what has many right spellings into one: an archive, terminal text, the order of commands."""
    json = answer.json
    if call.id == "downloadFile" and call.args.get("type") == "tar" and answer.status == 200:
        return replace(
            answer, json={"members": _members(bytes.fromhex(answer.body_hex or ""))}, body_hex=None
        )
    if call.id == "shell.poll" and isinstance(json, dict) and isinstance(text := json.get("stdout"), str):
        runs = [run for run in earlier if run.id == "shell.run"]
        typed = {line for run in runs for line in str(run.args.get("command")).split("\n")}
        lines = SHELL_FRAMING.sub("\n", TERMINAL_MODES.sub("", text).replace("\r\n", "\n")).split("\n")
        return replace(
            answer, json=json | {"stdout": "\n".join(line for line in lines if line and line not in typed)}
        )
    if call.id == "process.list" and isinstance(listed := pointers.resolve(json, "/processes"), list):
        in_order = sorted(
            listed, key=lambda item: [str(pointers.resolve(item, at)) for at in ("/cmd", "/command_id")]
        )
        return replace(answer, json=json | {"processes": in_order})
    return answer


def _members(data: bytes) -> Any:
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            return sorted(_member(archive, member) for member in archive if member.name.strip("./"))
    except (tarfile.TarError, ValueError):
        return "not a tar archive"


def _member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> list[str]:
    name = member.name.removeprefix("./").encode(errors="replace").decode()
    file = archive.extractfile(member) if member.isfile() and not member.issparse() else None
    data = file.read() if file else member.linkname.encode(errors="replace")
    return [name, "symlink" if member.issym() else "dir" if member.isdir() else "file", data.hex()]


def from_other(call: Call, other: Answer, volatile: Sequence[str], command_ids: Sequence[Any]) -> Expectation:
    """The other server's answer, with all that may rightly differ made loose."""
    assert other.status
    if call.id in profiles.MANAGEMENT | profiles.SOCKETS:
        # Ids, sizes and nodes are each server's own, and how many events a socket sees is a matter of timing.
        return Expectation(status=other.status)
    patterns = [pointers.pattern(pointer) for pointer in volatile]

    def loosen(value: Any, key: str, parent: Any, at: str) -> Any:
        if isinstance(value, dict):
            return {
                name: loosen(item, name, value, at + pointers.join([name])) for name, item in value.items()
            }
        if isinstance(value, list):
            return [loosen(item, key, parent, f"{at}/{index}") for index, item in enumerate(value)]
        if value and (key in WORDING or (key == "stderr" and _never_ended(call, parent))):
            return replace(SOME_TEXT, example=value)
        if key == "pid" and type(value) is int and value > 0:
            return Loose("a pid", lambda pid: type(pid) is int and pid > 0, value)
        is_directory_size = key == "size" and parent.get("type") == "dir" and "permissions" in parent
        is_made_up_id = key == "command_id" and value not in command_ids
        if (
            is_directory_size
            or is_made_up_id
            # Real roots are longer than the recorded one.
            or (key.endswith("_bytes") and ROOT in str(parent.get(key.partition("_")[0])))
            or TIMES.fullmatch(key)
            or any(p.fullmatch(at) for p in patterns)
        ):
            return Loose(f"a value like {value!r}", lambda got: _kind(got) == _kind(value), value)
        return value

    headers = {name: value for name, value in other.headers.items() if name == "content-range"}
    json = UNSET if other.json is UNSET else loosen(other.json, "", {}, "")
    return Expectation(status=other.status, headers=headers, json=json, body_hex=other.body_hex)


def _never_ended(call: Call, result: Any) -> bool:
    """An exec that timed out or could not start says why in words of its own."""
    timed_out = "timeout" in call.args and pointers.resolve(result, "/exit_signal") == 9
    return (
        call.id == "process.exec"
        and result.get("exit_code") == -1
        and (timed_out or "exit_signal" not in result)
    )


def _kind(value: Any) -> Any:
    return value if value == pointers.ABSENT else float if type(value) is int else type(value)
