"""A bounded soak of one shim on loopback: load first, then faults while other environments are watched.

    python benchmarks/soak.py [--scale 0.1]

Prints its figures. Exits with 1 on a 5xx under load, a crossed answer, a resource that keeps
growing, or a fault that is not answered as documented.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import random
import resource
import signal
import statistics
import sys
import tempfile
import time
from base64 import b64decode
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "shim/tests"))
from shim_process import ENVIRONMENTS, Shim, descendants

CONNECTIONS = 32
PATIENCE_SECONDS = 90
# What the second half of a phase may add. The request-id caches are still filling in a short run.
SLACK = {"MB": 25, "threads": 16, "descriptors": 8}


class Connection:
    """Just enough HTTP, since a full client would be the slowest part of the run."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def send(self, method, path, body=b"", length=None):
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body)

    async def answer(self):
        async with asyncio.timeout(PATIENCE_SECONDS):
            head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
            body = await self.reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        return int(head.split()[1]), json.loads(body)

    async def request(self, method, path, body=b""):
        self.send(method, path, body)
        return await self.answer()

    def begin(self, environment, action, request_id="", **args):
        body = {"action": action, "args": args} | ({"requestId": request_id} if request_id else {})
        self.send("POST", f"/direct/{environment}/invoke", json.dumps(body).encode())

    async def invoke(self, environment, action, **args):
        self.begin(environment, action, **args)
        return await self.answer()

    async def call(self, environment, action, **args):
        status, result = await self.invoke(environment, action, **args)
        assert status == 200, (status, result)
        return result

    async def create(self):
        status, envelope = await self.request("POST", ENVIRONMENTS, b"{}")
        assert status == 200, envelope
        environment = json.loads(b64decode(envelope["data"]))["environmentId"]
        await self.call(environment, "file.write", path="whose", data=environment)
        return environment

    async def delete(self, environment):
        status, envelope = await self.request("DELETE", f"{ENVIRONMENTS}/{environment}")
        assert status == 200, envelope

    async def identify(self, environment):
        assert (await self.call(environment, "file.read", path="whose"))["data"] == environment, "crossed"


def proportional_megabytes(pid):
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) / 1024


class Soak:
    def __init__(self, shim, scale):
        self.shim, self.scale, self.worker = shim, scale, shim.worker
        self.live = []
        self.numbers = itertools.count()

    @contextlib.asynccontextmanager
    async def connect(self):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.shim.port)
        with contextlib.closing(writer):
            yield Connection(reader, writer)

    def scaled(self, count):
        return max(2, round(count * self.scale))

    async def spread(self, count, connections, step):
        """Run `step` `count` times over some connections, and return each one's milliseconds."""
        turns, times = iter(range(count)), []

        async def take_turns():
            async with self.connect() as connection:
                for _ in turns:
                    started = time.monotonic()
                    await step(connection)
                    times.append((time.monotonic() - started) * 1000)

        await asyncio.gather(*(take_turns() for _ in range(connections)))
        return times

    async def usage(self):
        await asyncio.sleep(0.5)
        threads, descriptors = (len(os.listdir(f"/proc/{self.worker}/{kind}")) for kind in ("task", "fd"))
        return {
            "MB": round(proportional_megabytes(self.worker)),
            "threads": threads,
            "descriptors": descriptors,
        }

    async def phase(self, name, count, connections, step, levels_off=True):
        times, readings, seconds = [], [], 0
        for _ in range(2):
            started = time.monotonic()
            times += await self.spread(count // 2, connections, step)
            seconds += time.monotonic() - started
            readings.append(await self.usage())
        half, end = readings
        growth = ", ".join(f"{half[kind]} -> {end[kind]} {kind}" for kind in SLACK)
        spread = f"p50 {statistics.median(times):.1f} ms, max {max(times):.0f} ms"
        print(f"{len(times)} {name}: {seconds:.1f} s, {spread}; half way -> end: {growth}", flush=True)
        assert not levels_off or all(end[kind] <= half[kind] + SLACK[kind] for kind in SLACK), "still growing"

    async def add_environment(self, connection):
        self.live.append(await connection.create())

    async def cycle(self, connection):
        environment = await connection.create()
        await connection.identify(environment)
        await connection.delete(environment)

    async def mixed_call(self, connection):
        """Each answer must carry what only this request, in this environment, could have produced."""
        environment, mark, draw = random.choice(self.live), f"m{next(self.numbers)}", random.random()
        if draw < 0.1:
            result = await connection.call(environment, "process.exec", cmd=f"echo {mark}; cat whose")
            assert result["stdout"] == f"{mark}\n{environment}", "crossed"
        elif draw < 0.3:
            path = f"/tmp/{int(mark[1:]) % 64}"
            result = await connection.call(environment, "file.write", request_id=mark, path=path, data=mark)
            assert result["path"] == path, "crossed"
        elif draw < 0.4:
            result = await connection.call(environment, "file.list", path=".")
            assert "whose" in [entry["name"] for entry in result["entries"]], "crossed"
        elif draw < 0.5:
            result = await connection.call(environment, "file.search", path=".", pattern="who*")
            assert [entry["size"] for entry in result["entries"]] == [len(environment)], "crossed"
        else:
            await connection.identify(environment)

    async def slow_command(self, connection):
        mark = f"m{next(self.numbers)}"
        result = await connection.call(random.choice(self.live), "process.exec", cmd=f"sleep 3; echo {mark}")
        assert result["stdout"] == f"{mark}\n", "crossed"

    async def load(self):
        await self.phase("environments", self.scaled(200), 1, self.add_environment, levels_off=False)
        each = sum(map(proportional_megabytes, descendants(self.worker))) / len(self.live)
        print(f"an idle environment's processes: {each:.1f} MB")
        await self.phase("create and delete cycles", self.scaled(1000), 4, self.cycle)
        await self.phase("mixed calls", self.scaled(200_000), CONNECTIONS, self.mixed_call)
        at_once = self.scaled(500)
        await self.phase(f"commands of 3 s, {at_once} at once", 2 * at_once, at_once, self.slow_command)

    async def faults(self):
        for fault in FAULTS:
            async with self.connect() as connection, self.connect() as bystander:
                victim, started, slowest = await connection.create(), time.monotonic(), 0
                happening = asyncio.create_task(fault(self, connection, victim))
                while not happening.done():
                    asked = time.monotonic()
                    await bystander.identify(random.choice(self.live))
                    slowest = max(slowest, time.monotonic() - asked)
                    await asyncio.sleep(0.01)
                outcome, seconds = happening.result(), time.monotonic() - started
                if fault is not a_delete_racing_calls:
                    await bystander.identify(victim)
                    await bystander.delete(victim)
            name = fault.__name__.replace("_", " ")
            print(
                f"{name}: {outcome} after {seconds:.1f} s; slowest bystander {slowest * 1000:.0f} ms",
                flush=True,
            )
        print(f"after the faults: {await self.usage()}")

    async def signal_guest(self, connection, victim, number):
        connection.begin(victim, "process.exec", cmd="exec sleep 605")
        _, guest = await asyncio.to_thread(self.shim.sleeper, 605)
        os.kill(guest, number)
        return await connection.answer()


def expect(answer, status, words):
    assert answer[0] == status, str(answer)[:300]
    assert words in str(answer[1]), str(answer)[:300]
    return status


async def a_guest_killed_mid_call(soak, connection, victim):
    return expect(await soak.signal_guest(connection, victim, signal.SIGKILL), 500, "died")


async def a_guest_stopped_mid_call(soak, connection, victim):
    return expect(await soak.signal_guest(connection, victim, signal.SIGSTOP), 500, "stopped answering")


async def a_delete_racing_calls(soak, connection, victim):
    async def call_until_refused(caller):
        while (answer := await caller.invoke(victim, "process.exec", cmd="true"))[0] == 200:
            assert answer[1]["exit_code"] == 0, answer
        expect(answer, 404, "ENVIRONMENT_NOT_FOUND")

    callers = asyncio.create_task(soak.spread(CONNECTIONS, CONNECTIONS, call_until_refused))
    await asyncio.sleep(0.3)
    await connection.delete(victim)
    await callers
    return 404


async def callers_that_vanish(soak, connection, victim):
    before = await soak.usage()
    for number in range(100):
        async with soak.connect() as caller:
            caller.begin(victim, "process.exec", cmd=f"sleep 2; mkdir -p done/{number}")
    wait = "until [ $(ls done | wc -l) = 100 ]; do sleep 0.1; done"
    assert (await connection.call(victim, "process.exec", cmd=wait))["exit_code"] == 0
    assert (await soak.usage())["descriptors"] <= before["descriptors"], "connections were kept"
    return "100 commands finished"


async def a_caller_that_stalls(soak, connection, victim):
    connection.send("POST", f"/direct/{victim}/invoke", b"{", length=100)
    return expect(await connection.answer(), 400, "stalled")


async def a_caller_that_does_not_read(soak, connection, victim):
    await connection.call(victim, "process.exec", cmd="truncate -s 4G sparse")
    before = await soak.usage()
    connection.send("GET", f"/direct/{victim}/download?path=sparse")
    await asyncio.sleep(3)
    held = (await soak.usage())["MB"] - before["MB"]
    assert held < SLACK["MB"], held
    return f"{held} MB held"


async def endless_output(soak, connection, victim):
    return expect(await connection.invoke(victim, "process.exec", cmd="yes >&2"), 200, "wrote more than")


async def a_read_of_a_fifo(soak, connection, victim):
    await connection.call(victim, "process.exec", cmd="mkfifo fifo")
    return expect(await connection.invoke(victim, "file.read", path="fifo"), 200, "'data': None")


async def a_read_of_dev_zero(soak, connection, victim):
    return expect(await connection.invoke(victim, "file.read", path="/dev/zero"), 200, "'data': None")


async def deeply_nested_json(soak, connection, victim):
    body = b'{"action": "file.read", "args": ' + b"[" * 50_000
    return expect(await connection.request("POST", f"/direct/{victim}/invoke", body), 400, "error")


async def a_pathological_glob(soak, connection, victim):
    await connection.call(victim, "file.write", path="a" * 250, data="")
    answer = await connection.invoke(victim, "file.search", path=".", pattern="*a" * 100 + "*b")
    return expect(answer, 200, "'entries': []")


async def endless_processes(soak, connection, victim):
    answer = await connection.invoke(victim, "process.exec", cmd="while sleep 60 >&- 2>&- & do :; done")
    return expect(answer, 200, "fork")


async def endless_memory(soak, connection, victim):
    result = await connection.call(victim, "process.exec", cmd="tail /dev/zero")
    assert result["exit_code"] != 0, result
    return f"exit {result['exit_code']}"


FAULTS = (
    *(a_guest_killed_mid_call, a_guest_stopped_mid_call, a_delete_racing_calls),
    *(callers_that_vanish, a_caller_that_stalls, a_caller_that_does_not_read),
    *(endless_output, a_read_of_a_fifo, a_read_of_dev_zero, deeply_nested_json, a_pathological_glob),
    *(endless_processes, endless_memory),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count")
    parser.add_argument("--only", choices=["load", "faults"])
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as directory, Shim(directory) as shim:
        soak = Soak(shim, options.scale)
        asyncio.run(soak.spread(2, 1, soak.add_environment) if options.only == "faults" else soak.load())
        if options.only != "load":
            asyncio.run(soak.faults())
        assert "Traceback" not in shim.log, shim.log[shim.log.index("Traceback") :][:3000]


if __name__ == "__main__":
    main()
