"""What tests run: the gate's commands, and servers to aim them at."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import threading
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import msgspec
from aiohttp import web
from click.testing import CliRunner

from adx_conformance.cli.main import main
from adx_conformance.run.cases import generated
from adx_conformance.run.gate import Gate
from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.scenario import Expectation
from adx_conformance.targets import processes

HERE = Path(__file__).resolve().parent


@dataclass
class Outcome:
    code: int
    text: str
    record: dict | None

    @property
    def new(self):
        return [finding for finding in self.record["findings"] if not finding["entry"]]

    @property
    def words(self):
        """The text, however the terminal wrapped it."""
        return " ".join(self.text.split())

    def entries(self, state):
        return {entry["name"] for entry in self.record["entries"] if entry["state"] == state}

    def operation(self, name):
        return next(operation for operation in self.record["operations"] if operation["id"] == name)


def command(*args):
    return [sys.executable, "-m", "adx_conformance", *map(str, args)]


def conformance(*args):
    """In this process, since starting Python costs more than most runs."""
    done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert "Traceback" not in done.output, done.output
    return Outcome(done.exit_code, done.output, None)


def gate(*args, out):
    outcome = conformance("run", *args, "--out", out)
    report = Path(out, "report.json")
    outcome.record = json.loads(report.read_text()) if report.exists() else None
    return outcome


def carried_out(plan):
    record = json.loads(msgspec.json.encode(asyncio.run(Gate(plan).run())))
    return Outcome(["pass", "fail", "error"].index(record["verdict"]), str(record["problems"]), record)


def played(plan, *scenarios):
    """A run of these scenarios and no others."""
    by_id = {scenario.id: scenario for scenario in scenarios}
    return carried_out(msgspec.structs.replace(plan, scenarios=by_id, selected=[], claims=[]))


def one_round(**options):
    async def collect():
        return [scenario async for scenario in generated(plan, plan.selected, 0, failures.__setitem__)]

    plan, failures = make_plan(Settings(**options)), {}
    scenarios = asyncio.run(collect())
    assert not failures
    return scenarios


def expecting(step, **json):
    return msgspec.structs.replace(step, expect=Expectation(json=json))


def only(*names):
    return [f"--only={name}" for name in names]


def aimed_at(shim, url=None):
    return "--shim", url or shim.url, "--shim-token", shim.token


@contextlib.contextmanager
def running(process):
    try:
        asyncio.run(process.ready())
        yield process
    finally:
        process.stop()


def running_shim(dialect="py"):
    """Isolated wherever bubblewrap runs. Yields something with `url` and `token`."""
    return running(processes.shim(dialect, None))


class SmallServer(processes.Process):
    @property
    def target(self):
        return f"--target=small={self.url}"

    def switch(self, *bugs):
        """From now on it has these bugs and no others."""
        request = urllib.request.Request(f"{self.url}/bugs", json.dumps(bugs).encode(), method="PUT")
        urllib.request.urlopen(request).close()


def running_small_server(contract):
    """It does as it is told, so it can write only to a /tmp of its own."""
    server, contract = SmallServer("the small server", isolated=True), contract.resolve()
    jail = ["bwrap", "--unshare-pid", "--unshare-user", "--uid", "65534", "--gid", "65534"]
    jail += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    for needed in (HERE, contract, Path(sys.prefix).resolve(), Path(sys.base_prefix)):
        jail += ["--ro-bind", needed, needed] * needed.is_relative_to("/tmp")
    jail += ["--cap-drop", "ALL", "--die-with-parent", "--chdir", "/tmp"]
    script = [
        os.path.abspath(sys.executable),
        "-B",
        HERE / "small_server.py",
        str(server.port),
        server.token,
        contract,
    ]
    server.start([*jail, *script], {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"})
    return running(server)


@contextlib.contextmanager
def serving(handler, ssl_context=None):
    """Answer every request with `handler`, on a thread. Yields the URL."""
    loop, listener = asyncio.new_event_loop(), socket.create_server(("127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def start():
        runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=ssl_context).start()
        return runner

    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield f"http{'s' if ssl_context else ''}://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def processes_marked(mark):
    """The live processes that inherited a variable, or were started in a folder, with `mark` in it."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (folder / "environ").read_bytes() or mark in os.readlink(folder / "cwd"):
                found.append(int(folder.name))
    return found
