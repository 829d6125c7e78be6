"""The process and shell actions."""

from typing import Annotated, Any, TypedDict

from msgspec import UNSET, Meta, UnsetType

from adx_shim.actions.base import (
    INT64_MAX,
    INVALID_ARGUMENT,
    Args,
    Fields,
    InvalidRequest,
    Name,
    Number,
    Order,
    Seconds,
    action,
    call,
    given,
    whole,
)
from adx_shim.dialect import Dialect
from adx_shim.guest import commands, processes, shells, workload

Variables = dict[str, str] | None
CommandId = Annotated[
    str, Meta(pattern=r"\A[A-Za-z0-9._:-]{1,128}\Z", description="1 to 128 of A-Z a-z 0-9 . _ : -")
]


@action("process.exec", "process.run")
class Exec(Args):
    # The design judges the elements of an array when it runs them.
    cmd: str | list[Any] | UnsetType = UNSET
    command: str | list[Any] | UnsetType = UNSET
    cwd: str | None = None
    working_dir: str | None = None
    envs: Variables | UnsetType = UNSET
    env: Variables = None
    timeout: Seconds | UnsetType = UNSET

    def order(self, dialect: Dialect) -> Order:
        if not dialect.argv_command and list in (type(self.cmd), type(self.command)):
            raise InvalidRequest("cmd and command must be strings")
        command = given(self.cmd, given(self.command, ""))
        if dialect.command_required and command == "":
            raise InvalidRequest("cmd (or command) is required")
        if isinstance(command, list):  # Nested values could be too deep to pass on.
            command = [word if isinstance(word, str) else None for word in command]
        return call(
            processes.execute,
            command=command,
            cwd=self.working_dir if self.cwd is None else self.cwd,
            env=given(self.envs, self.env),
            replace_env=dialect.env_replaces,
            timeout=given(self.timeout, None),
            exit_signal=not dialect.no_exit_signal,
        )

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Fields:
        return {} if dialect.failure_is_200 else INVALID_ARGUMENT


@action("process.start")
class Start(Args):
    command_id: CommandId | UnsetType = UNSET
    command: str | UnsetType = UNSET
    cmd: str = ""
    cwd: str | None = None
    envs: Variables = None
    want_stdin: bool = False
    timeout: Seconds | UnsetType = UNSET

    def order(self, dialect: Dialect) -> Order:
        return call(
            commands.start,
            command_id=given(self.command_id, None),
            command=given(self.command, self.cmd),
            cwd=self.cwd,
            env=self.envs or {},
            want_stdin=self.want_stdin,
            timeout=given(self.timeout, None),
        )

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Fields:
        return {**INVALID_ARGUMENT, "pid": -1}


class _Identity(TypedDict):
    command_id: str | None
    pid: int


class _OnCommand(Args):
    command_id: Name | UnsetType = UNSET
    pid: Number | UnsetType = UNSET

    def identity(self) -> _Identity:
        if self.command_id is UNSET and self.pid is UNSET:
            raise InvalidRequest("command_id or pid is required")
        pid = whole("pid", given(self.pid, -1), -INT64_MAX - 1)
        return {"command_id": given(self.command_id, None), "pid": pid}


class _ForRecord(_OnCommand):
    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 404, {"status": "error", "error_code": "COMMAND_NOT_FOUND"}


@action("process.get")
class Get(_ForRecord):
    def order(self, dialect: Dialect) -> Order:
        return call(commands.get, **self.identity())


@action("process.poll")
class Poll(_ForRecord):
    read_only = True

    wait_timeout: Seconds = 0

    def order(self, dialect: Dialect) -> Order:
        return call(commands.poll, **self.identity(), seconds=self.wait_timeout)


@action("process.wait")
class Wait(_ForRecord):
    read_only = True

    timeout: Seconds | UnsetType = UNSET

    def order(self, dialect: Dialect) -> Order:
        return call(commands.wait, **self.identity(), seconds=given(self.timeout, None))


@action("process.kill")
class Kill(_OnCommand):
    def order(self, dialect: Dialect) -> Order:
        return call(commands.kill, **self.identity())


@action("process.send_stdin", "process.stdin")
class SendStdin(_OnCommand):
    data: str = ""
    eof: bool = False

    def order(self, dialect: Dialect) -> Order:
        return call(commands.send_stdin, **self.identity(), data=self.data.encode(), eof=self.eof)

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 404, {"error_code": "COMMAND_NOT_FOUND"}


@action("process.list")
class List(Args):
    def order(self, dialect: Dialect) -> Order:
        return call(commands.listing)


@action("process.capabilities")
class Capabilities(Args):
    def order(self, dialect: Dialect) -> Order:
        return call(commands.capabilities)


@action("entrypoint.poll")
class EntrypointPoll(Args):
    wait_timeout: Seconds = 10

    def order(self, dialect: Dialect) -> Order:
        return call(workload.poll, seconds=self.wait_timeout)


@action("shell.create", "shell.init")
class ShellCreate(Args):
    session_id: Name
    shell: str = "/bin/bash"

    def order(self, dialect: Dialect) -> Order:
        return call(shells.create, session_id=self.session_id, shell=self.shell)


@action("shell.run", "shell.submit")
class ShellRun(Args):
    session_id: Name
    command: str
    timeout: Seconds = 0  # The contract says that it has no effect.

    def order(self, dialect: Dialect) -> Order:
        return call(shells.run, session_id=self.session_id, command=self.command)


@action("shell.poll")
class ShellPoll(Args):
    session_id: Name
    wait_timeout: Seconds = 0  # Likewise.

    def order(self, dialect: Dialect) -> Order:
        return call(shells.poll, session_id=self.session_id)

    @classmethod
    def without_args(cls, dialect: Dialect) -> tuple[int, Fields]:
        return 400, {"status": "error"}


@action("shell.close", "shell.delete", "shell.destroy")
class ShellClose(Args):
    session_id: Name

    def order(self, dialect: Dialect) -> Order:
        return call(shells.close, session_id=self.session_id)
