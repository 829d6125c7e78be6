"""The right answers to commands from the vocabulary."""

import posixpath

from msgspec import UNSET, Struct

from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Call
from adx_conformance.operations.spec import Args
from adx_conformance.operations.vocabulary import Ending
from adx_conformance.oracles.model.filesystem import Filesystem, Refused
from adx_conformance.oracles.model.prediction import (
    Unpredictable,
    failure,
    if_present,
    one_of,
    optional,
    success,
    usual,
)
from adx_conformance.scenarios.scenario import ROOT, Answer, Expectation
from adx_conformance.values import pointers
from adx_conformance.values.difference import SOME_TEXT, Loose, Usual

KILLED = Ending(code=-1, signal=9)
# Any command of the vocabulary but the slow one ends within this many seconds.
LONG_WAIT = 5
NOT_ZERO = Loose("not 0", lambda code: code != 0)


class Command(Struct, kw_only=True):
    id: str
    pid: object
    line: str
    # None while it waits for input.
    ending: Ending | None = None
    # Where the server ended it, or never started it.
    status: str | None = None
    heard: str = ""
    # Until somebody has waited for it, a command that is ending may be in either state.
    seen_to_end: bool = False
    # It was given two spellings of one thing, and the contract does not say which counts.
    ambiguous: bool = False
    # Its start was answered before it ran, so it may still be pending, and gets its pid later.
    was_pending: bool = False


def _first(args: Args, *names: str) -> str | None:
    return next((args[name] for name in names if args.get(name) is not None), None)


def _is_ambiguous(args: Args) -> bool:
    pairs = ("cmd", "command"), ("cwd", "working_dir"), ("envs", "env")
    return "" in (args.get("cwd"), args.get("working_dir")) or any(
        one in args and args[one] != args.get(other, args[one]) for one, other in pairs
    )


def execute(args: Args, answer: Answer, system: Filesystem) -> Expectation:
    line, variables = _first(args, "cmd", "command"), args["envs"] if "envs" in args else args.get("env")
    ending = _ending(line, _first(args, "cwd", "working_dir"), variables, args, system)
    if ending is None:
        right = optional(success(stdout="", stderr=SOME_TEXT, exit_code=-1))
    elif ending is KILLED:
        right = success(stdout="", stderr=SOME_TEXT, exit_code=-1, exit_signal=Usual(9))
    else:
        signal = one_of(ending.signal, UNSET, *_unsignalled(ending, answer))
        code = Usual(ending.code, NOT_ZERO) if ending.signal else ending.code
        right = optional(success(**_output(ending), exit_code=code, exit_signal=signal), not line)
    return usual(right, _is_ambiguous(args))


def _unsignalled(ending: Ending, answer: Answer) -> list[None]:
    """A server that runs the command under a second shell sees an exit code, and no signal."""
    return [None] if pointers.resolve(answer.json, "/exit_code") == 128 + (ending.signal or 0) else []


def _output(ending: Ending) -> dict[str, object]:
    """What becomes of bytes that are not UTF-8 is up to the server."""
    streams = {"stdout": ending.stdout, "stderr": ending.stderr}
    return {name: Usual(text) if "\ufffd" in text else text for name, text in streams.items()}


class Commands:
    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}

    def expect(self, call: Call, answer: Answer, system: Filesystem) -> Expectation | None:
        if call.id == "process.start":
            return usual(self._start(call.args, answer, system), _is_ambiguous(call.args))
        if call.id == "process.list":
            return success(processes=Loose("every command that was started, in its state", self._are_all_in))
        args, by_pid = call.args, "command_id" not in call.args
        by_identity = (
            command for command in self._commands.values() if by_pid and command.pid == args["pid"]
        )
        command = self._commands.get(args.get("command_id", "")) or next(by_identity, None)
        if command is None:
            not_found = success(status="NOT_FOUND", killed=False)
            return not_found if call.id == "process.kill" else failure(404, error_code="COMMAND_NOT_FOUND")
        right = _on_command(command, call, answer)
        return right and usual(right, command.ambiguous)

    def _start(self, args: Args, answer: Answer, system: Filesystem) -> Expectation:
        line = _first(args, "command", "cmd") or ""
        command_id = args.get("command_id") or pointers.resolve(answer.json, "/command_id")
        if command_id in self._commands:
            raise Unpredictable("a command id that was used before")
        pid = pointers.resolve(answer.json, "/pid")
        command = Command(id=str(command_id), pid=pid, line=line, ambiguous=_is_ambiguous(args))
        command.was_pending = pointers.resolve(answer.json, "/status") == "PENDING"
        started = success(command_id=command_id, status=Usual("RUNNING"), error=None, error_code=None)
        if line not in {vocabulary.ECHO_INPUT, vocabulary.OUTLAST_INPUT}:
            command.ending = _ending(line, args.get("cwd"), args.get("envs"), args, system)
            command.status = "TIMED_OUT" if command.ending is KILLED else None
            if command.ending is None:
                command.status, command.ending, command.seen_to_end = "FAILED", Ending(), True
                failed: Args = {"error_code": "SPAWN_FAILED", "pid": Usual(-1), "exit_code": if_present(None)}
                # The contract lets a start answer before it knows, and the record tell.
                started = usual(
                    success(status="FAILED", **failed) if "command_id" in args else failure(**failed)
                )
        if answer.succeeded or (answer.status == 200 and command.status):
            self._commands[command.id] = command
        elif command.status == "FAILED" and "command_id" in args:
            raise Unpredictable("a start that failed may or may not leave a record")
        return optional(started, not line)

    def _are_all_in(self, listed: object) -> bool:
        records = listed if isinstance(listed, list) else []
        for name, command in self._commands.items():
            own = [record for record in records if pointers.resolve(record, "/command_id") == name]
            is_known = command.seen_to_end or not (command.ending or command.was_pending)
            if len(own) != 1 or (is_known and own[0].get("running") is bool(command.ending)):
                return False
        return True


def _on_command(command: Command, call: Call, answer: Answer) -> Expectation | None:
    args = call.args
    if call.id == "process.wait" and command.ending and args.get("timeout", LONG_WAIT) >= LONG_WAIT:
        command.seen_to_end = True
    if command.ending and not command.seen_to_end:
        return None
    if call.id == "process.kill":
        if command.ending:
            return success(status="ALREADY_EXITED", killed=False)
        command.ending, command.status = KILLED, "KILLED"
        return success(status="KILLED", killed=True)
    if call.id == "process.stdin":
        if command.ending:
            return optional(failure(error_code="COMMAND_NOT_RUNNING"), not args.get("data"))
        command.heard += args.get("data", "")
        command.ending = Ending(stdout=command.heard) if args.get("eof") else None
        return success(error=None)
    if call.id == "process.wait" and not command.ending:
        return success(status="running", error_code="WAIT_TIMEOUT")
    return success(**_record(command, answer, by_pid="command_id" not in args))


def _ending(
    line: str | None, cwd: str | None, variables: Args | None, args: Args, system: Filesystem
) -> Ending | None:
    """None if the command cannot start."""
    variables = variables or {}
    try:
        directory = system.directory(cwd) if cwd else ""
    except Refused:
        return None
    if any("\0" in value for value in variables.values()):
        return None
    if line == vocabulary.SLOW and 0 <= args.get("timeout", LONG_WAIT) < 1:
        return KILLED
    if line == vocabulary.SHOW_DIRECTORY:
        return Ending(stdout=posixpath.join(ROOT, directory) + "\n" if directory else "")
    if line == vocabulary.SHOW_VARIABLES:
        return Ending(stdout="|".join(variables.get(name, "unset") for name in vocabulary.VARIABLES[:2]))
    if (ending := vocabulary.FIXED_COMMANDS.get(line or "")) is None:
        raise Unpredictable("a command that the model does not know")
    return ending


def _record(command: Command, answer: Answer, *, by_pid: bool) -> dict[str, object]:
    record: dict[str, object] = {"command_id": command.id, "cmd": command.line, "pid": command.pid}
    ending, stopped = command.ending, command.status
    if command.was_pending:
        record["pid"] = Usual(command.pid)
        if ending is None and pointers.resolve(answer.json, "/status") == "PENDING":
            return record | {"status": Usual("RUNNING"), "exit_code": None}
    if ending is None:
        return record | {"status": "running" if by_pid else "RUNNING", "running": True, "exit_code": None}
    status: object = stopped or ("SUCCEEDED" if ending.code == 0 else "FAILED")
    if by_pid:
        status = "done" if status == "SUCCEEDED" else one_of("done", "error")
    elif ending.signal and not stopped:
        status = one_of(status, "KILLED")
    code = None if stopped and not by_pid else ending.code
    record |= {
        "status": status,
        "running": False,
        "exit_code": Usual(code, NOT_ZERO) if ending.signal else code,
    }
    record["exit_signal"] = (
        Usual(ending.signal) if stopped else one_of(ending.signal, *_unsignalled(ending, answer))
    )
    if stopped == "FAILED":
        record |= {"pid": Usual(command.pid), "exit_code": Usual(code, NOT_ZERO)}
    # The contract lets a server keep only part of a long output, if it says so.
    is_cut = len(ending.stdout) > 2**16 and any(
        pointers.resolve(answer.json, at) is True for at in ("/truncated", "/stdout_truncated")
    )
    output = {name: Usual(text) if is_cut or stopped else text for name, text in _output(ending).items()}
    if not (is_cut or stopped or ROOT in ending.stdout or "\ufffd" in ending.stdout):
        record["stdout_total_bytes"] = if_present(len(ending.stdout.encode()))
    return record | output | {"truncated": Usual(False) if is_cut else if_present(False)}
