"""Real processes for tests: the shim, the stand-in for execd, and the gate's command."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from adx_conformance.targets import processes

STAND_IN = Path(__file__).with_name("execd_stand_in.py")


@dataclass
class Outcome:
    code: int
    text: str
    record: dict | None

    @property
    def new(self):
        return [finding for finding in self.record["findings"] if not finding["entry"]]

    def entries(self, state):
        return {entry["name"] for entry in self.record["entries"] if entry["state"] == state}


def command(*args):
    return [sys.executable, "-m", "adx_conformance", *map(str, args)]


def conformance(*args, **options):
    done = subprocess.run(command(*args), capture_output=True, text=True, timeout=600, **options)
    return Outcome(done.returncode, done.stdout + done.stderr, None)


def gate(*args, out):
    outcome = conformance("run", *args, "--out", out)
    report = Path(out, "report.json")
    outcome.record = json.loads(report.read_text()) if report.exists() else None
    return outcome


@contextlib.contextmanager
def _entered(manager):
    with asyncio.Runner() as runner:
        server = runner.run(manager.__aenter__())
        try:
            yield server
        finally:
            runner.run(manager.__aexit__(None, None, None))


def running_shim(dialect="py"):
    """Isolated wherever bubblewrap runs. Yields something with `url` and `token`."""
    return _entered(processes.shim(dialect, None))


def stand_in_binary(folder):
    """An executable with the interface of an execd binary. It is our stand-in, not execd."""
    binary = Path(folder, "stand-in")
    binary.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{STAND_IN}"\n')
    binary.chmod(0o755)
    return binary


def running_stand_in(folder):
    return _entered(processes.execd(stand_in_binary(folder)))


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
