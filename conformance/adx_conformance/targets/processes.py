"""Starting the shim and an execd binary as processes, and leaving nothing of them behind."""

import asyncio
import contextlib
import ctypes
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from adx_conformance.needs import RECORDED_VARIABLES
from adx_conformance.values.errors import CannotRun

# The shim is ready in about a second; the rest is for a loaded CI machine.
START_SECONDS = 60
STOP_SECONDS = 15
PR_SET_PDEATHSIG = 1
NOT_ISOLATED = "not isolated, since bubblewrap cannot run here"


class Server(Struct, frozen=True):
    url: str
    token: str
    isolation: str


@cache
def has_bubblewrap() -> bool:
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and subprocess.run(probe, capture_output=True).returncode == 0


@contextlib.asynccontextmanager
async def shim(dialect: str, isolation: str | None) -> AsyncIterator[Server]:
    chosen = isolation or ("bubblewrap" if has_bubblewrap() else "none")
    note = (
        "isolated with bubblewrap"
        if chosen == "bubblewrap"
        else "not isolated"
        if isolation
        else NOT_ISOLATED
    )
    port, token = _free_port(), secrets.token_hex(16)
    # The caller's own settings for a shim or a yr cluster must not steer this one.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ADX_", "YR"))}
    settings = {"ADX_SHIM_TOKEN": token, "ADX_SHIM_IGNORE": "all", "ADX_SHIM_PULL": "never"}
    with tempfile.TemporaryDirectory(prefix="adx-shim-") as folder:
        command = [sys.executable, "-m", "adx_shim", "serve", "--bind", f"127.0.0.1:{port}"]
        command += ["--dialect", dialect, "--isolation", chosen, "--state-dir", f"{folder}/state"]
        async with _serving("the shim", command, inherited | settings, folder, port):
            yield Server(f"http://127.0.0.1:{port}", token, note)


@contextlib.asynccontextmanager
async def execd(binary: Path) -> AsyncIterator[Server]:
    if not (binary.is_file() and os.access(binary, os.X_OK)):
        raise CannotRun(f"--execd {binary}: neither an http(s) URL nor an executable file")
    binary, port, token = binary.resolve(), _free_port(), secrets.token_hex(16)
    variables = RECORDED_VARIABLES | {"EXECD_HTTP_PORT": str(port), "EXECD_HTTP_TOKEN": token}
    command = [str(binary)]
    if has_bubblewrap():
        # It can write only to a /tmp of its own. The network stays, since the harness must reach it.
        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        # That would hide a binary under /tmp, or the Python and the packages that a wrapper script runs.
        for needed in (binary, Path(sys.prefix), Path(__file__)):
            mounts += ["--ro-bind", *[str(Path(*needed.parts[:3]))] * 2] * needed.is_relative_to("/tmp")
        mounts += ["--chdir", "/tmp"]
        user = ["--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"]
        command = ["bwrap", "--unshare-pid", "--die-with-parent", *user, *mounts, *command]
    with tempfile.TemporaryDirectory(prefix="adx-execd-") as folder:
        async with _serving("execd", command, variables, folder, port):
            note = "isolated with bubblewrap" if has_bubblewrap() else NOT_ISOLATED
            yield Server(f"http://127.0.0.1:{port}", token, note)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def end_with_parent() -> None:
    """Run in a child before it starts, so that it stops even if the harness is killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


@contextlib.asynccontextmanager
async def _serving(
    name: str, command: Sequence[str], variables: Mapping[str, str], folder: str, port: int
) -> AsyncIterator[None]:
    log = Path(folder, "log")
    try:
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                env=variables,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Its own session keeps Ctrl-C from it until the harness has cleaned up through it.
                start_new_session=True,
                preexec_fn=end_with_parent,
                umask=0o022,
            )
    except OSError as error:
        raise CannotRun(f"{name} did not start: {error}") from error
    try:
        for _ in range(START_SECONDS * 20):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None:
                said = log.read_text(errors="replace")[-2000:].strip()
                raise CannotRun(f"{name} exited with code {process.returncode} before it listened: {said}")
            await asyncio.sleep(0.05)
        else:
            raise CannotRun(f"{name} did not listen on port {port} within {START_SECONDS} s")
        yield
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
