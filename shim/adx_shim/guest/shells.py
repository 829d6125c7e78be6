"""Persistent shells.

A command is typed as the argument of `eval`, with every odd byte escaped. So neither the terminal nor the
shell's line editor and history can change it, and one that is incomplete fails instead of waiting for more.
"""

from __future__ import annotations

import os
import re
import threading

from . import lifecycle, limits
from .server import Call, Failure, describe
from .terminals import Terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .server import Json

# execd's framing, which the official client strips: the command's echo, its output, a prompt and this.
_PROMPT = "__EXECD_PROMPT__ "
_LAST_LINE = "echo __EXECD_DONE_$?__\r\n"
_MARKER_BYTES = 40
# A terminal takes lines of 4,095 bytes, and an escape is five for one.
_LINE_BYTES = 600
_ESCAPES = {code: f"\\0{code:03o}" for code in range(256) if not 32 <= code < 127 or chr(code) in "\\'!"}
_UNFINISHED = re.compile(r"(?:&&|[|\\!]|\(\))\s*+(?:#|$)")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<(?!<)-?[ \t]*+['\"\\]?([^\s'\";&|)<>]*+)")
# Programs that fit their output to the terminal then cut nothing.
_COLUMNS = 32_000


class _Run:
    """One command, and what the shell prints between its two markers."""

    def __init__(self, command: str) -> None:
        self.command = command
        self.tag = os.urandom(4).hex()
        self.begun = self.truncated = False
        self.output = bytearray()
        self.result: Json | None = None

    def keys(self) -> bytes:
        begin, end = (
            f"{{ printf __EXECD_DONE_%s_{self.tag}__ {word}; }} >/dev/tty 2>/dev/null" for word in ("-", "$?")
        )
        # Under `set -e` a failed `a && b` does not end the shell, but an `eval` with its status would.
        script = f"{self.command}\n{end}" if _may_be_followed(self.command) else self.command
        text = script.encode().decode("latin-1")
        parts = (text[at : at + _LINE_BYTES].translate(_ESCAPES) for at in range(0, len(text), _LINE_BYTES))
        quoted = "'\\\n'".join(parts)
        # The end on this line is for a command that reads the next from the terminal. That one is for a
        # shell that gives up this line after an error, and for a shell that the command has started.
        return f"{begin}; eval \" $(printf %b '{quoted}')\"; {end}\n{end}\n".encode()

    def take(self, data: bytes) -> None:
        unsearched = max(len(self.output) - _MARKER_BYTES, 0)
        self.output += data
        while (at := self.output.find(ending := f"_{self.tag}__".encode(), unsearched)) >= 0:
            start = self.output.rfind(b"__EXECD_DONE_", max(at - _MARKER_BYTES, 0), at)
            word, unsearched = self.output[start:at].rpartition(b"_")[2], at + len(ending)
            if word == b"-":
                del self.output[:unsearched]
                self.begun, unsearched = True, 0
            elif word.isdigit():
                self.truncated |= start > limits.MAX_SHELL_OUTPUT_BYTES
                del self.output[min(start, limits.MAX_SHELL_OUTPUT_BYTES) :]
                return self.finish(int(word), _PROMPT + _LAST_LINE)
        if not self.begun:
            del self.output[:-_MARKER_BYTES]
        elif len(self.output) > limits.MAX_SHELL_OUTPUT_BYTES + _MARKER_BYTES:
            del self.output[limits.MAX_SHELL_OUTPUT_BYTES : -_MARKER_BYTES]
            self.truncated = True
        return None

    def finish(self, exit_code: int, framing: str = "") -> None:
        stdout = ""
        if self.begun:
            echo = f"\r\n{_PROMPT}".join(re.split("\r\n?|\n", self.command))
            stdout = f"{echo}\r\n{self.output.decode(errors='replace')}{framing}"
        notice = f"output past {limits.MAX_SHELL_OUTPUT_BYTES} bytes was dropped" if self.truncated else ""
        self.result = {"status": "done", "stdout": stdout, "stderr": notice, "exit_code": exit_code}
        self.output.clear()


def _may_be_followed(command: str) -> bool:
    """Whether another line would surely not become part of the command."""
    lines = [line.strip() for line in command.split("\n")]
    last = next((line for line in reversed(lines) if line and not line.startswith("#")), "")
    closed = {line.lstrip("\t") for line in command.split("\n")}
    return not _UNFINISHED.search(last) and closed.issuperset(_HERE_DOCUMENT.findall(command))


class _Shell:
    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal
        self.typing = threading.Lock()
        self.changed = threading.Condition()
        self.run = _Run("")
        self.exit_code: int | None = None

    def take(self, data: bytes) -> None:
        with self.changed:
            if self.run.result is None:
                self.run.take(data)
                self.changed.notify_all()

    def result(self) -> Json | None:
        """As in execd, a shell that has exited answers every command with its own exit code."""
        if self.run.result is None and self.exit_code is not None:
            self.run.finish(self.exit_code)
        return self.run.result


_shells: dict[str, _Shell] = {}
_creating = threading.Lock()


def create(call: Call, session_id: str, shell: str) -> None:
    call.detach()
    with _creating:
        if session_id in _shells:
            raise Failure(400, f"session {session_id} already exists")
        if len(_shells) >= limits.MAX_SHELLS:
            message = f"{limits.MAX_SHELLS} shells are open; close some"
            raise Failure(429, message, error_code="RESOURCE_EXHAUSTED")
        argv = (
            [shell, "--noprofile", "--norc", "--noediting"] if os.path.basename(shell) == "bash" else [shell]
        )
        env = lifecycle.variables | {"PS1": _PROMPT, "HISTFILE": ""}
        session = _shells[session_id] = _Shell(Terminal(call, argv, env, 24, _COLUMNS, echo=False))
    call.answer({"error": None})
    exit_code = session.terminal.pump(session.take)
    with session.changed:
        session.exit_code = exit_code
        session.changed.notify_all()


def run(call: Call, session_id: str, command: str) -> Json:
    if not (session := _shells.get(session_id)):
        raise Failure(400, f"session {session_id} not found")
    call.detach()
    with session.typing:
        with session.changed:
            session.run = _Run(command)
        try:
            session.terminal.type(session.run.keys(), limits.STALL_SECONDS)
        except BrokenPipeError:
            pass
        except OSError as error:
            session.terminal.discard_input()  # Half a command would swallow the next.
            raise Failure(400, f"write failed: {describe(error)}") from None
    return {"error": None}


def poll(call: Call, session_id: str) -> Json:
    if not (session := _shells.get(session_id)):
        raise Failure(400, f"session {session_id} not found", status="error")
    call.detach()
    with session.changed:
        return session.changed.wait_for(session.result, limits.SHELL_POLL_SECONDS) or {"status": "running"}


def close(call: Call, session_id: str) -> Json:
    if session := _shells.pop(session_id, None):
        session.terminal.hang_up()
    return {"error": None}
