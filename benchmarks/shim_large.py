"""The rows of the shim's benchmark that move much data."""

import contextlib
import http.client
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from shim_servers import MB, Server

from adx_shim import limits

Measure = Callable[[], float]

# 50 bytes that need escaping about as often as source code does.
LINE = '    result = compute("some text", the_next_value)\n'
SMALL_FILES = (
    "for d in $(seq 100); do mkdir -p tree/$d; for f in $(seq 100); do echo $d $f > tree/$d/$f; done; done"
)
MAX_WAIT_MS = 100


def in_turns(theirs: Measure, ours: Measure, rounds: int) -> tuple[float, float, float]:
    """Both medians, and ours over theirs. Neighbours share the machine's noise, so that is pair by pair."""
    pairs = [(theirs(), ours()) for _ in range(rounds)]
    old, new = map(statistics.median, zip(*pairs, strict=True))
    return old, new, statistics.median(after / before for before, after in pairs)


def seconds(work: Callable[[], object]) -> float:
    os.sync()  # Otherwise it would pay for writing back what came before.
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def request(action: str, **args: object) -> bytes:
    return json.dumps({"action": action, "args": args}).encode()


def fifty_megabytes(released: Server, shim: Server, rounds: int) -> bool:
    text, holds = LINE * MB, True
    places = [(server, f"{server.create()}/invoke") for server in (released, shim)]
    for title, body, field, right in [
        ("`file.write`, 50 MB", request("file.write", path="f", data=text), "size", len(text)),
        ("`file.read`, 50 MB", request("file.read", path="f"), "data", text),
        ("`process.exec`, 50 MB of output", request("process.exec", cmd="cat f"), "stdout", text),
    ]:
        if any(json.loads(server.send(invoke, body))[field] != right for server, invoke in places):
            sys.exit(f"wrong answer for {title}")
        timed = (partial(seconds, partial(_drain, server, invoke, body)) for server, invoke in places)
        old, new, ratio = in_turns(*timed, rounds)
        print(f"| {title} | {old * 1000:.0f} ms | {new * 1000:.0f} ms | {1 / ratio:.1f}x | 2x |", flush=True)
        holds &= ratio <= 0.5
    return holds


def bystanders(released: Server, shim: Server, rounds: int) -> bool:
    holds = True
    places = [(server, f"{server.create()}/invoke", server.create()) for server in (released, shim)]
    for title, body in [
        ("a 51 MB array", b'{"action": "process.exec", "args": {"cmd": [%b{}]}}' % (b"{}," * 17 * MB)),
        ("a 50 MB write", request("file.write", path="f", data=LINE * MB)),
    ]:
        waits = (partial(_longest_wait, *place, body) for place in places)
        old, new, ratio = in_turns(*waits, min(rounds, 3))
        goal = f"under {MAX_WAIT_MS} ms"
        work = f"A small read's longest wait during {title}"
        print(f"| {work} | {old:,.0f} ms | {new:.0f} ms | {1 / ratio:.0f}x | {goal} |")
        holds &= new < MAX_WAIT_MS
    return holds


def memory(released: Server, shim: Server, rounds: int) -> bool:
    """Run this on fresh servers: it reads their peak, and freed memory that they kept would hide some."""

    def growth(server: Server) -> float:
        invokes = [f"{server.create()}/invoke" for _ in range(3)]
        before = server.memory("VmRSS")
        with ThreadPoolExecutor() as pool:
            list(pool.map(server.send, invokes, [body] * 3))
        return (server.memory("VmHWM") - before) / MB

    body = request("file.write", path="f", data=LINE * 4 * MB)
    old, new, budget = growth(released), growth(shim), limits.BODY_BUDGET_BYTES / MB
    goal = f"within the budget of {budget:.0f} MB"
    work = "Memory for three 200 MB writes at once"
    print(f"| {work} | {old:,.0f} MB | {new:.0f} MB | {old / new:.1f}x | {goal} |")
    return new <= budget


def archives(shim: Server, scratch: Path, rounds: int) -> bool:
    def tar(*arguments: str, **streams: object) -> None:
        subprocess.run(["tar", *arguments], cwd=scratch, check=True, **streams)

    def unpack(into: str) -> None:
        (scratch / into).mkdir(exist_ok=True)
        tar("-xC", into, input=archive)

    def upload(into: str) -> None:
        shim.send(f"{direct}/upload?type=tar&path={into}", archive)

    direct, holds = shim.create(), True
    subprocess.run(SMALL_FILES, shell=True, cwd=scratch, check=True)
    shim.sh(direct, SMALL_FILES)
    download = f"{direct}/download?type=tar&path=tree"
    archive, fresh = shim.send(download, None), map("new-{}".format, itertools.count())
    for title, theirs, ours in [
        (
            "Download",
            partial(tar, "-cC", "tree", ".", stdout=subprocess.PIPE),
            partial(shim.send, download, None),
        ),
        ("Upload", lambda: unpack(next(fresh)), lambda: upload(next(fresh))),
        ("Upload over the same files", partial(unpack, "tree"), partial(upload, "tree")),
    ]:
        old, new, ratio = in_turns(partial(seconds, theirs), partial(seconds, ours), rounds)
        print(
            f"| {title}, 10,000 small files | GNU tar | {old:.2f} | {new:.2f} | {ratio:.2f}x | 2x |",
            flush=True,
        )
        holds &= ratio <= 2
    if int(shim.sh(direct, "find . -type f -size +0 | wc -l")) != 10_000 * (rounds + 1):
        sys.exit("files were lost")
    return holds


def _drain(server: Server, path: str, body: bytes) -> None:
    """Read the answer into one buffer, so that the time is the server's and not this program's."""
    buffer = bytearray(2**20)
    with server.open("POST", path, body) as response:
        while response.readinto(buffer):
            pass


def _longest_wait(server: Server, invoke: str, other: str, body: bytes) -> float:
    """In milliseconds, over all the reads in another environment while `body` is sent and answered."""

    def send() -> None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            connection.request("POST", invoke, body)
            if (status := connection.getresponse().status) not in (200, 413):
                sys.exit(f"the large request got {status}")

    server.sh(other, "echo small > f")
    moments = [time.perf_counter()]
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        while len(moments) == 1 or not sending.done():
            server.send(f"{other}/invoke", request("file.read", path="f"))
            moments.append(time.perf_counter())
        sending.result()
    return 1000 * max(after - before for before, after in itertools.pairwise(moments))
