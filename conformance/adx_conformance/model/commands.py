"""The right answers to commands and shells from the vocabulary."""

import posixpath
from typing import Any

from msgspec import Struct

from adx_conformance.calls import Call
from adx_conformance.checks.difference import Loose
from adx_conformance.generation import vocabulary
from adx_conformance.generation.vocabulary import Outcome
from adx_conformance.model.filesystem import Filesystem, Refused
from adx_conformance.model.prediction import SOME_TEXT, Unpredictable, failure, success
from adx_conformance.scenario import ROOT, Answer, Expectation
from adx_conformance.values import pointers

Args = dict[str, Any]
KILLED = Outcome(code=-1, signal=9)
# Any command of the vocabulary but the slow one ends within this many seconds.
LONG_WAIT = 5


class Command(Struct, kw_only=True):
    id: str
    pid: Any
    line: str
    # None while it waits for input.
    outcome: Outcome | None
    status: str | None = None
    heard: str = ""
    # Until somebody has waited for it, a command that is ending may be in either state.
    seen_to_end: bool = False


def _first(args: Args, *names: str) -> Any:
    return next((args[name] for name in names if args.get(name) is not None), None)


class Commands:
    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}
        self._sessions: dict[str, Outcome | None] = {}

    def expect(self, call: Call, answer: Answer, system: Filesystem) -> Expectation | None:
        match call.id:
            case "process.exec":
                return self._exec(call.args, system)
            case "process.start":
                return self._start(call.args, answer, system)
            case "process.list":
                named = Loose("every command that was started", self._lists_all)
                return success(processes=named)
            case "process.get" | "process.poll" | "process.wait" | "process.kill" | "process.stdin":
                return self._on_command(call)
            case "shell.create" | "shell.run" | "shell.poll" | "shell.close":
                return self._on_shell(call)
        return None if call.id in {"process.capabilities", "entrypoint.poll"} else _unpredictable()

    def _exec(self, args: Args, system: Filesystem) -> Expectation:
        variables = args["envs"] if "envs" in args else args.get("env")
        outcome = _outcome(
            _first(args, "cmd", "command"), _first(args, "cwd", "working_dir"), variables, args, system
        )
        if outcome is None:
            return success(stdout="", stderr=SOME_TEXT, exit_code=-1)
        stderr = SOME_TEXT if outcome is KILLED else outcome.stderr
        return success(
            stdout=outcome.stdout, stderr=stderr, exit_code=outcome.code, exit_signal=outcome.signal
        )

    def _start(self, args: Args, answer: Answer, system: Filesystem) -> Expectation | None:
        line = _first(args, "command", "cmd") or ""
        command_id = args.get("command_id") or pointers.resolve(answer.json, "/command_id")
        if not isinstance(command_id, str) or command_id in self._commands:
            raise Unpredictable
        command = Command(id=command_id, pid=pointers.resolve(answer.json, "/pid"), line=line, outcome=None)
        if line != vocabulary.ECHO_INPUT:
            command.outcome = _outcome(line, args.get("cwd"), args.get("envs"), args, system)
            if command.outcome is None:
                command.status, command.outcome, command.seen_to_end = "FAILED", Outcome(), True
                self._commands[command_id] = command
                spawn_failed: Args = {"error_code": "SPAWN_FAILED", "pid": -1, "exit_code": None}
                return (
                    success(status="FAILED", **spawn_failed)
                    if "command_id" in args
                    else failure(**spawn_failed)
                )
            command.status = "TIMED_OUT" if command.outcome is KILLED else None
        self._commands[command_id] = command
        return success(command_id=command_id, status="RUNNING", error=None, error_code=None)

    def _lists_all(self, listed: Any) -> bool:
        ids = [pointers.resolve(item, "/command_id") for item in listed] if isinstance(listed, list) else []
        return all(ids.count(command_id) == 1 for command_id in self._commands)

    def _on_command(self, call: Call) -> Expectation | None:
        args, by_pid = call.args, "command_id" not in call.args
        by_identity = (
            command for command in self._commands.values() if by_pid and command.pid == args["pid"]
        )
        command = self._commands.get(args.get("command_id", "")) or next(by_identity, None)
        if command is None:
            not_found = success(status="NOT_FOUND", killed=False)
            return not_found if call.id == "process.kill" else failure(404, error_code="COMMAND_NOT_FOUND")
        if call.id == "process.wait" and command.outcome and args.get("timeout", LONG_WAIT) >= LONG_WAIT:
            command.seen_to_end = True
        if command.outcome and not command.seen_to_end:
            return None
        if call.id == "process.kill":
            if command.outcome:
                return success(status="ALREADY_EXITED", killed=False)
            command.outcome, command.status = KILLED, "KILLED"
            return success(status="KILLED", killed=True)
        if call.id == "process.stdin":
            if command.outcome:
                return failure(error_code="COMMAND_NOT_RUNNING")
            command.heard += args.get("data", "")
            command.outcome = Outcome(stdout=command.heard) if args.get("eof") else None
            return success(error=None)
        if call.id == "process.wait" and not command.outcome:
            return success(status="running", error_code="WAIT_TIMEOUT")
        return success(**_record(command, by_pid))

    def _on_shell(self, call: Call) -> Expectation | None:
        session, known = call.args["session_id"], call.args["session_id"] in self._sessions
        if call.id == "shell.close":
            self._sessions.pop(session, None)
        elif call.id == "shell.create":
            if known or call.args.get("shell") == vocabulary.MISSING_SHELL:
                return failure()
            self._sessions[session] = None
        elif not known:
            return failure()
        elif call.id == "shell.run":
            self._sessions[session] = vocabulary.SHELL_COMMANDS.get(call.args["command"]) or _unpredictable()
        elif outcome := self._sessions[session]:
            # Generated scenarios wait for each command to end before they poll again.
            said = outcome.stdout.strip()
            shows = Loose(f"output that holds {said!r}", lambda text: isinstance(text, str) and said in text)
            return success(status="done", exit_code=outcome.code, stdout=shows)
        else:
            return success(status="running")
        return success(error=None)


def _unpredictable() -> Any:
    raise Unpredictable


def _outcome(
    line: str | None, cwd: str | None, variables: Args | None, args: Args, system: Filesystem
) -> Outcome | None:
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
        return Outcome(stdout=posixpath.join(ROOT, directory) + "\n" if directory else "")
    if line == vocabulary.SHOW_VARIABLES:
        return Outcome(stdout="|".join(variables.get(name, "unset") for name in vocabulary.VARIABLES[:2]))
    return vocabulary.FIXED_COMMANDS.get(line or "") or _unpredictable()


def _record(command: Command, by_pid: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"command_id": command.id, "cmd": command.line, "pid": command.pid}
    outcome = command.outcome
    if outcome is None:
        return record | {"status": "running" if by_pid else "RUNNING", "running": True, "exit_code": None}
    status = command.status or ("SUCCEEDED" if outcome.code == 0 else "FAILED")
    record |= {"status": "done" if by_pid else status, "running": False, "exit_signal": outcome.signal}
    record |= {"exit_code": None if command.status and not by_pid else outcome.code, "truncated": False}
    return record | {"stdout": outcome.stdout, "stderr": outcome.stderr}
