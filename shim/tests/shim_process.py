"""Starts a real shim under gunicorn, and talks to it over real sockets."""

import base64
import collections
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import ClassVar

import httpx

import adx_shim

V1 = "/api/environment/v1"
ENVIRONMENTS = f"{V1}/environments"
SERVE = (sys.executable, "-m", "adx_shim", "serve")
TOKEN = "token-of-the-service"
# A user with no passwd entry, and with no other test's processes to count against its limit.
ORDINARY = 100_000 + os.getpid()


def eventually(condition, seconds=20):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def decoded(response):
    """The result inside a successful envelope."""
    assert response.status_code == 200, response.text
    return json.loads(base64.b64decode(response.json()["data"]))


def process_status(pid):
    """The fields of /proc/PID/stat from the state on, or none once the process has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []


def command_lines():
    lines = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            lines[int(pid)] = Path(f"/proc/{pid}/cmdline").read_bytes()
    return lines


def descendants(pid):
    children = collections.defaultdict(list)
    for child in filter(str.isdigit, os.listdir("/proc")):
        if status := process_status(child):
            children[int(status[1])].append(int(child))
    found = [pid]
    for member in found:
        found += children[member]
    return found[1:]


def running(pids):
    """Those of `pids` that have not ended. A zombie has, once it is down to one thread."""
    return [pid for pid in pids if (status := process_status(pid)) and (status[0], status[17]) != ("Z", "1")]


def as_ordinary_user(directory, *prefix):
    """Drop from root, in a mount namespace where the interpreter and this test's files can be reached."""
    os.chown(directory, ORDINARY, ORDINARY)
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, *adx_shim.__path__, directory)}
    opening, hiding, binding = [], set(), []
    for number, path in enumerate(sorted(needed), 3):
        if closed := [parent for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH]:
            quoted = shlex.quote(str(path))
            opening.append(f"exec {number}<{quoted}")
            hiding.add(f"mount -t tmpfs -o mode=755 open {shlex.quote(str(closed[-1]))}")
            binding.append(
                f"mkdir -p {quoted}; mount -c --bind /proc/self/fd/{number} {quoted}; exec {number}<&-"
            )
    drop = f'exec setpriv --reuid {ORDINARY} --regid {ORDINARY} --clear-groups "$@"'
    return [
        "unshare",
        "-m",
        "sh",
        "-ec",
        "; ".join([*opening, *hiding, *binding, drop]),
        "sh",
        *prefix,
        *SERVE,
    ]


class Shim:
    """Options become ADX_SHIM_ variables: `Shim(directory, dialect="execd", token="t")`."""

    # No test may reach a registry that it did not start.
    defaults: ClassVar = {"pull": "never"}

    def __init__(self, directory, *, command=SERVE, variables=None, **options):
        options = self.defaults | options
        self.directory = Path(directory)
        self.state = Path(options.pop("state_dir", self.directory / "state"))
        self.dialect = options.get("dialect", "py")
        self.isolation = options.get("isolation", "bubblewrap")
        self.token = options.get("token")
        self.port = 0
        self.process = None
        self._command = command
        self._log = self.directory / "shim.log"
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("ADX_", "YR_"))
        }
        chosen = {f"ADX_SHIM_{name.upper()}": str(value) for name, value in options.items() if value}
        self._variables = inherited | chosen | {"ADX_SHIM_STATE_DIR": str(self.state)} | (variables or {})

    def spawn(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        with self._log.open("wb") as log:
            variables = {"ADX_SHIM_BIND": "127.0.0.1:0"} | self._variables
            self.process = subprocess.Popen(
                self._command,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
            )

    def start(self):
        self.spawn()

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"serving http://127.0.0.1:(\d+)", self.log)

        self.port = int(eventually(announced, 60)[1])
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        headers = {"X-Auth": self.token} if self.token else {}
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=60, limits=limits, trust_env=False, verify=False
        )
        return self

    def refusal(self):
        """Start a shim that must refuse to serve, and return what it said."""
        self.spawn()
        assert self.process.wait(60) == 2, self.log
        return self.log

    def stop(self, how=signal.SIGTERM):
        if self.port:
            self.http.close()
        if self.process.poll() is None:
            self.process.send_signal(how)
        return self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def worker(self):
        return descendants(self.process.pid)[0]

    def sleeper(self, seconds):
        """Wait for an environment to run `sleep SECONDS`. Return its pid and its parent's."""

        def find():
            lines, wanted = command_lines(), f"sleep\0{seconds}\0".encode()
            return [pid for pid in descendants(self.process.pid) if lines.get(pid) == wanted]

        (pid,) = eventually(find)
        return pid, int(process_status(pid)[1])

    def create(self, **fields):
        """Create an environment from these request fields."""
        return Sandbox(self, decoded(self.http.post(ENVIRONMENTS, json=fields))["environmentId"])

    def provider(self, command, confirm=True, **arguments):
        body, headers = {"input": arguments, "confirm": confirm}, {"X-Abx-Connection": '{"provider": "yr"}'}
        return self.http.post(f"/v1/providers/yr/commands/{command}", json=body, headers=headers)

    def connection(self):
        """The official client's settings for this shim."""
        from adx_environment import ConnectionConfig

        return ConnectionConfig(server_address=self.address, token=self.token or "unused", use_tls=False)


def lowered(directory, isolation, **constants):
    """A shim run from a copy of the package with these constants changed, so that guests get them too."""
    package = shutil.copytree(Path(adx_shim.__file__).parent, directory / "adx_shim")
    sources = {path: path.read_text() for path in package.rglob("*.py")}
    for name, value in constants.items():
        definition = re.compile(rf"^{name} = .*", re.MULTILINE)
        homes = [path for path, source in sources.items() if definition.search(source)]
        assert homes, name
        for path in homes:
            path.write_text(definition.sub(f"{name} = {value}", path.read_text()))
    return Shim(directory, isolation=isolation, variables={"PYTHONPATH": str(directory)})


class Sandbox:
    """One environment of a shim."""

    def __init__(self, shim, identifier):
        self.shim = shim
        self.id = identifier
        self.direct = f"/direct/{identifier}"

    def invoke(self, action, headers=None, **args):
        return self.shim.http.post(
            f"{self.direct}/invoke", json={"action": action, "args": args}, headers=headers
        )

    def call(self, action, **args):
        """The result of an action that must answer 200."""
        response = self.invoke(action, **args)
        assert response.status_code == 200, response.text
        return response.json()

    def sh(self, script):
        """The output of a script that must succeed."""
        result = self.call("process.exec", cmd=script)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def operate(self, operation, body=None, operation_id=None):
        """Send pause, resume, reload or snapshots."""
        headers = {"X-ADX-Request-ID": operation_id or f"{operation.removesuffix('s')}-{uuid.uuid4()}"}
        return self.shim.http.post(f"{ENVIRONMENTS}/{self.id}/{operation}", json=body, headers=headers)

    def snapshot(self, **body):
        return decoded(self.operate("snapshots", body))["snapshotId"]

    @property
    def status(self):
        """`running`, `paused`, or None once it is gone."""
        response = self.shim.http.get("/api/instances", params={"instance_id": self.id})
        return None if response.status_code == 404 else response.json()[0]["status"]

    def delete(self):
        return self.shim.http.delete(f"{ENVIRONMENTS}/{self.id}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.delete()
