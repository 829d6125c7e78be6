"""Arguments of the process and shell actions."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType

from adx_shim.actions.base import (
    INT64_MAX,
    Args,
    InvalidRequest,
    Name,
    Number,
    Order,
    Seconds,
    first_given,
    whole,
)
from adx_shim.dialect import Dialect

Variables = dict[str, str] | None
CommandId = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9._:-]{1,128}\Z")]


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
        command = first_given(self.cmd, self.command, default="")
        if dialect.command_required and command == "":
            raise InvalidRequest("cmd or command is required, and must not be empty")
        if isinstance(command, list):  # Nested values could be too deep to pass on.
            command = [word if isinstance(word, str) else None for word in command]
        options = {
            "command": command,
            "cwd": self.working_dir if self.cwd is None else self.cwd,
            "env": first_given(self.envs, self.env),
            "replace_env": dialect.env_replaces,
            "timeout": first_given(self.timeout),
            "exit_signal": not dialect.no_exit_signal,
        }
        return Order("processes.execute", options)


class Start(Args):
    command_id: CommandId | UnsetType = UNSET
    command: str | UnsetType = UNSET
    cmd: str = ""
    cwd: str | None = None
    envs: Variables = None
    want_stdin: bool = False
    timeout: Seconds | UnsetType = UNSET

    def order(self, dialect: Dialect) -> Order:
        options = {
            "command_id": first_given(self.command_id),
            "command": first_given(self.command, self.cmd),
            "cwd": self.cwd,
            "env": self.envs or {},
            "want_stdin": self.want_stdin,
            "timeout": first_given(self.timeout),
        }
        return Order("commands.start", options)

    @classmethod
    def refusal_fields(cls, dialect: Dialect) -> Mapping[str, object]:
        return {"error_code": "INVALID_ARGUMENT", "pid": -1}


class _OnCommand(Args):
    command_id: Name | UnsetType = UNSET
    pid: Number | UnsetType = UNSET

    def on_command(self, operation: str, **options: object) -> Order:
        if self.command_id is UNSET and self.pid is UNSET:
            raise InvalidRequest("command_id or pid is required")
        pid = whole("pid", first_given(self.pid, -1), -INT64_MAX - 1)
        return Order(operation, {"command_id": first_given(self.command_id), "pid": pid, **options})


class Get(_OnCommand):
    def order(self, dialect: Dialect) -> Order:
        return self.on_command("commands.get")


class Poll(_OnCommand):
    read_only = True

    wait_timeout: Seconds = 0

    def order(self, dialect: Dialect) -> Order:
        return self.on_command("commands.poll", seconds=self.wait_timeout)


class Wait(_OnCommand):
    read_only = True

    timeout: Seconds | UnsetType = UNSET

    def order(self, dialect: Dialect) -> Order:
        return self.on_command("commands.wait", seconds=first_given(self.timeout))


class Kill(_OnCommand):
    def order(self, dialect: Dialect) -> Order:
        return self.on_command("commands.kill")


class SendStdin(_OnCommand):
    data: str = ""
    eof: bool = False

    def order(self, dialect: Dialect) -> Order:
        return self.on_command("commands.send_stdin", data=self.data.encode(), eof=self.eof)


class List(Args):
    def order(self, dialect: Dialect) -> Order:
        return Order("commands.listing", {})


class Capabilities(Args):
    def order(self, dialect: Dialect) -> Order:
        return Order("commands.capabilities", {})


class EntrypointPoll(Args):
    wait_timeout: Seconds = 10

    def order(self, dialect: Dialect) -> Order:
        return Order("lifecycle.entrypoint", {})


class ShellCreate(Args):
    session_id: Name
    shell: str = "/bin/bash"

    def order(self, dialect: Dialect) -> Order:
        return Order("terminals.create", {"session_id": self.session_id, "shell": self.shell})


class ShellRun(Args):
    session_id: Name
    command: str
    timeout: Seconds = 0  # The contract says that it has no effect.

    def order(self, dialect: Dialect) -> Order:
        return Order("terminals.run", {"session_id": self.session_id, "command": self.command.encode()})


class ShellPoll(Args):
    session_id: Name
    wait_timeout: Seconds = 0  # Likewise.

    def order(self, dialect: Dialect) -> Order:
        return Order("terminals.poll", {"session_id": self.session_id})


class ShellClose(Args):
    session_id: Name

    def order(self, dialect: Dialect) -> Order:
        return Order("terminals.close", {"session_id": self.session_id})
