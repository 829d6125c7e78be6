"""Starting the shim and an execd binary as processes, and leaving nothing of them behind."""

import asyncio
import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from adx_conformance.scenarios.scenario import RECORDED_VARIABLES, ROOT, Need, Scenario
from adx_conformance.values.errors import CannotRun
from adx_conformance.values.processes import as_child

# The shim is ready in about a second; the rest is for a loaded CI machine.
START_SECONDS = 60
STOP_SECONDS = 15
POLL_SECONDS = 0.005
MEMORY_FOLDER, MIN_FREE_BYTES = "/dev/shm", 2 * 2**30
READ_ONLY_SANDBOX = (
    *("bwrap", "--unshare-pid", "--die-with-parent"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# Runs inside execd's sandbox, and hands out sockets of its network, which is how the harness gets in.
DOORMAN = """
import os, signal, socket, sys
door = socket.socket(fileno=int(sys.argv[1]))
if not os.fork():
    door.send(b".")
    while door.recv(1):
        with socket.socket() as inside:
            socket.send_fds(door, [b"."], [inside.fileno()])
    os._exit(0)
door.close()
for number in signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(number, signal.SIG_DFL)
os.execv(sys.argv[2], sys.argv[2:])
"""


@cache
def has_bubblewrap() -> bool:
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and subprocess.run(probe, capture_output=True).returncode == 0


def _in_memory() -> str | None:
    """Scenarios with 20,000 files take seconds on a disk. TMPDIR is the user's own choice of a place."""
    with contextlib.suppress(OSError):
        mounts = Path("/proc/self/mounts").read_text()
        found = os.statvfs(MEMORY_FOLDER)
        is_usable = f" {MEMORY_FOLDER} tmpfs " in mounts and not found.f_flag & os.ST_NOEXEC
        has_room = found.f_bavail * found.f_frsize >= MIN_FREE_BYTES and os.access(MEMORY_FOLDER, os.W_OK)
        if is_usable and has_room and not os.environ.get("TMPDIR"):
            return MEMORY_FOLDER
    return None


class Process:
    """A server that the harness owns. It is started at once, and listens once `ready` returns."""

    def __init__(self, name: str, *, isolated: bool) -> None:
        self.name = name
        self.isolated = isolated
        self.token = secrets.token_hex(16)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = int(listener.getsockname()[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory(
            prefix="adx-server-", dir=_in_memory(), ignore_cleanup_errors=True
        )
        self.folder = self._folder.name
        self._door: socket.socket | None = None

    def start(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        *,
        doorman: int | None = None,
        umask: int = 0o022,
    ) -> None:
        """The word at `doorman` and those after it are the server's own command."""
        self._door, theirs = socket.socketpair() if doorman else (None, None)
        if theirs:
            python = [os.path.realpath(sys.executable), "-I", "-S", "-c", DOORMAN, str(theirs.fileno())]
            command = [*command[:doorman], *python, *command[doorman:]]
        try:
            with open(f"{self.folder}/log", "wb") as log, theirs or contextlib.nullcontext():
                self._process = subprocess.Popen(
                    command,
                    env=variables,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()] if theirs else [],
                    # Its own session keeps Ctrl-C from it until the harness has cleaned up through it.
                    start_new_session=True,
                    preexec_fn=as_child,
                    umask=umask,
                )
        except OSError as error:
            raise CannotRun(f"{self.name} did not start: {error}") from error

    def new_socket(self, address: object = None) -> socket.socket:
        if not self._door:
            return socket.socket()
        self._door.send(b".")
        if not (descriptors := socket.recv_fds(self._door, 1, 1)[1]):
            raise ConnectionError("its sandbox has ended")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    async def ready(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                if self._door:
                    self._door.setblocking(False)
                    await asyncio.get_running_loop().sock_recv(self._door, 1)
                    self._door.settimeout(STOP_SECONDS)
                while not self._listens():
                    if (code := self._process.poll()) is not None:
                        said = Path(self.folder, "log").read_text(errors="replace")[-2000:].strip()
                        raise CannotRun(f"{self.name} exited with code {code} before it listened: {said}")
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            raise CannotRun(f"{self.name} did not listen on its port within {START_SECONDS} s") from None

    def _listens(self) -> bool:
        with contextlib.suppress(OSError), self.new_socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
        return False

    def stop(self) -> None:
        if not os.path.exists(self.folder):
            return
        if self._process.returncode is None:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        if self._door:
            self._door.close()
        self._folder.cleanup()


def shim(dialect: str, isolation: str | None, scenario: Scenario | None = None) -> Process:
    isolation = isolation or ("bubblewrap" if has_bubblewrap() else "none")
    process, command = Process("the shim", isolated=isolation == "bubblewrap"), []
    if scenario and Need.UNISOLATED in scenario.needs and process.isolated:
        # The whole shim goes into one sandbox, in place of each of its environments.
        isolation = "none"
        command += [*READ_ONLY_SANDBOX, "--bind", *[process.folder] * 2, "--setenv", "TMPDIR", process.folder]
    command += [sys.executable, "-m", "adx_shim", "serve", "--bind", f"127.0.0.1:{process.port}"]
    command += ["--dialect", dialect, "--isolation", isolation, "--state-dir", f"{process.folder}/state"]
    # The caller's own settings for a shim or a yr cluster must not steer this one.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ADX_", "YR"))}
    # A second shim ignores little, so that its scenario can see what is refused.
    ignored = (
        "extra_config,rootfs.readonly,runtime" if scenario and Need.UNISOLATED in scenario.needs else "all"
    )
    settings = {"ADX_SHIM_TOKEN": process.token, "ADX_SHIM_IGNORE": ignored, "ADX_SHIM_PULL": "never"}
    # Its environments must not inherit this, and so have the usual one.
    process.start(command, inherited | settings, umask=0o077)
    return process


def execd(binary: Path, isolation: str | None, limits: Mapping[str, str] | None = None) -> Process:
    if not (binary.is_file() and os.access(binary, os.X_OK)):
        raise CannotRun(f"--execd {binary}: neither an http(s) URL nor an executable file")
    if not has_bubblewrap() and isolation != "none":
        raise CannotRun(
            "execd listens on every address, and bubblewrap, which keeps it off the network, "
            "cannot run here; install bubblewrap, or give --isolation none"
        )
    binary, process = binary.resolve(), Process("execd", isolated=has_bubblewrap())
    variables = {"EXECD_HTTP_PORT": str(process.port), "EXECD_HTTP_TOKEN": process.token}
    variables = RECORDED_VARIABLES | dict(limits or {}) | variables
    if not process.isolated:
        process.start([str(binary)], variables)
        return process
    # It can write only to a /tmp of its own.
    mounts = ["--tmpfs", "/tmp", "--dir", ROOT]
    # That would hide a binary under /tmp, or the Python and the packages that a wrapper script runs.
    for needed in (binary, Path(sys.prefix), Path(sys.base_prefix), Path(__file__)):
        mounts += ["--ro-bind", *[str(Path(*needed.parts[:3]))] * 2] * needed.is_relative_to("/tmp")
    user = ["--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"]
    sandbox = [*READ_ONLY_SANDBOX, "--unshare-net", *user, *mounts, "--chdir", ROOT]
    process.start([*sandbox, str(binary)], variables, doorman=len(sandbox))
    return process
