"""Measures the shim beside the baseline in one run, and exits 1 if a floor is missed.

Needs wrk and bubblewrap. All traffic is on loopback.
"""

import argparse
import base64
import contextlib
import http.client
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

MB = 10**6
TRANSFER_BYTES = 2 * 2**30
ENVIRONMENTS = "/api/environment/v1/environments"
FIXTURE = """
head -c 1024 /dev/zero | tr '\\0' x > small
mkdir flat && (cd flat && seq -f 'file-%g.txt' 1000 | xargs touch)
for d in $(seq 100); do
    mkdir -p tree/$d && (cd tree/$d && touch found.log && seq -f 'file-%g.txt' 99 | xargs touch)
done
"""


class Row(NamedTuple):
    title: str
    action: str
    args: dict[str, str]
    connections: int
    floor: float
    # Text that a right answer from either server holds this many times.
    proof: tuple[str, int]


def rows(root: Path) -> list[Row]:
    read, true = {"path": f"{root}/small"}, {"cmd": "true"}
    search = {"path": f"{root}/tree", "pattern": "*.log"}
    return [
        Row("1 KB read, 1 connection", "file.read", read, 1, 1.0, ("x" * 1024, 1)),
        Row("1 KB read, 16 connections", "file.read", read, 16, 1.5, ("x" * 1024, 1)),
        Row("exec `true`, 1 connection", "process.exec", true, 1, 0.9, ('code":0', 1)),
        Row("exec `true`, 16 connections", "process.exec", true, 16, 1.2, ('code":0', 1)),
        Row("list 1,000 entries", "file.list", {"path": f"{root}/flat"}, 1, 4, ('"name"', 1000)),
        Row("search 10,000 files", "file.search", search, 1, 5, ('"name"', 100)),
    ]


class Server(NamedTuple):
    port: int
    pid: int

    @contextlib.contextmanager
    def open(self, method: str, path: str, body: Any = None) -> Iterator[http.client.HTTPResponse]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status != 200:
                sys.exit(f"{method} {path} gave {response.status}: {response.read()!r}")
            yield response

    def post(self, path: str, body: object) -> str:
        with self.open("POST", path, json.dumps(body).encode()) as response:
            return response.read().decode()

    def create(self, **fields: str) -> str:
        created = json.loads(base64.b64decode(json.loads(self.post(ENVIRONMENTS, fields))["data"]))
        return f"/direct/{created['environmentId']}"

    def memory(self) -> int:
        """PSS of the server and everything below it, in bytes."""
        table = subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True).split()
        parents = dict(zip(map(int, table[::2]), map(int, table[1::2]), strict=True))
        family = [self.pid]
        for member in family:
            family += [pid for pid, parent in parents.items() if parent == member]
        rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family)
        return 1024 * sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE)))


@contextlib.contextmanager
def serving(command: Iterable[object], log: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [sys.executable, *(str(word).replace("PORT", str(port)) for word in command)]
    with (
        log.open("w") as output,
        subprocess.Popen(argv, stdout=output, stderr=output, cwd=log.parent) as process,
    ):
        try:
            while process.poll() is None:
                with (
                    contextlib.suppress(ConnectionRefusedError),
                    socket.create_connection(("127.0.0.1", port)),
                ):
                    break
                time.sleep(0.05)
            else:
                sys.exit(log.read_text())
            yield Server(port, process.pid)
        finally:
            process.terminate()


def throughput(server: Server, path: str, row: Row, scratch: Path) -> float:
    request = {"action": row.action, "args": row.args}
    if server.post(path, request).replace(": ", ":").count(row.proof[0]) != row.proof[1]:
        sys.exit(f"wrong answer for {row.title}")
    script = scratch / "request.lua"
    script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(request)}]==]\n')
    url = f"http://127.0.0.1:{server.port}{path}"
    report = subprocess.check_output(
        ["wrk", "-t1", f"-c{row.connections}", "-d1s", "-s", script, url], text=True
    )
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(report)
    return float(report.partition("Requests/sec:")[2].split()[0])


def compare(shim: Server, baseline: Server, scratch: Path, rounds: int, only: str) -> bool:
    # The same tree at the same path and on the same filesystem, on the host and in the environment.
    root = scratch / "work"
    root.mkdir()
    subprocess.run(FIXTURE, shell=True, cwd=root, check=True)
    invoke = shim.create(cwd=str(root)) + "/invoke"
    shim.post(invoke, {"action": "process.exec", "args": {"cmd": FIXTURE}})
    print("| Work | Baseline, req/s | Shim, req/s | Ratio | Floor |\n|---|---|---|---|---|")
    holds = True
    for row in rows(root):
        if only in row.title:
            # Neighbouring runs share the machine's noise, so the ratio is taken pair by pair.
            pairs = [
                [throughput(one, invoke, row, scratch) for one in (baseline, shim)] for _ in range(rounds)
            ]
            old, new = map(statistics.median, zip(*pairs, strict=True))
            ratio = statistics.median(ours / theirs for theirs, ours in pairs)
            holds &= ratio >= row.floor
            print(f"| {row.title} | {old:,.0f} | {new:,.0f} | {ratio:.2f}x | {row.floor}x |", flush=True)
    return holds


def environment_costs(shim: Server, count: int = 20) -> tuple[float, float]:
    """Median milliseconds to create an environment, and the MB that each adds while idle after use."""
    shim.create()
    before, times = shim.memory(), []
    for _ in range(count):
        start = time.perf_counter()
        direct = shim.create()
        times.append(time.perf_counter() - start)
        shim.post(f"{direct}/invoke", {"action": "process.exec", "args": {"cmd": "true"}})
        shim.post(f"{direct}/invoke", {"action": "file.list", "args": {"path": "/"}})
    return statistics.median(times) * 1000, (shim.memory() - before) / count / MB


def transfer_costs(shim: Server) -> tuple[float, float, float]:
    """MB/s up and down, and the most MB that the shim and its guest grew by meanwhile."""
    direct, piece = shim.create(), bytes(2**20)
    samples, done = [shim.memory()], threading.Event()

    def sample() -> None:
        while not done.wait(0.2):
            samples.append(shim.memory())

    threading.Thread(target=sample, daemon=True).start()
    start = time.perf_counter()
    with shim.open("POST", f"{direct}/upload?path=big", [piece] * (TRANSFER_BYTES // len(piece))):
        uploaded = time.perf_counter()
    with shim.open("GET", f"{direct}/download?path=big") as response:
        received = sum(map(len, iter(lambda: response.read(len(piece)), b"")))
    downloaded = time.perf_counter()
    done.set()
    if received != TRANSFER_BYTES:
        sys.exit(f"{received} bytes came back")
    size = TRANSFER_BYTES / MB
    return size / (uploaded - start), size / (downloaded - uploaded), (max(samples) - samples[0]) / MB


def costs(shim: Server) -> bool:
    create_ms, idle_mb = environment_costs(shim)
    up, down, growth_mb = transfer_costs(shim)
    measured = {
        "Create, ms": (create_ms, 50),
        "Idle environment, MB (PSS)": (idle_mb, 10),
        "Growth during 2 GiB each way, MB (PSS)": (growth_mb, 100),
    }
    print("\n| Cost | Measured | At most |\n|---|---|---|")
    for title, (value, ceiling) in measured.items():
        print(f"| {title} | {value:.1f} | {ceiling} |")
    print(f"\nUpload {up:.0f} MB/s, download {down:.0f} MB/s.")
    return all(value <= ceiling for value, ceiling in measured.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="one-second runs of each server for each row")
    parser.add_argument("--only", default="", help="only the rows whose title holds this text, or `costs`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        serve = ["-m", "adx_shim", "serve", "--bind", "127.0.0.1:PORT", "--state-dir", scratch / "state"]
        stock = [Path(__file__).resolve().with_name("shim_baseline.py"), "PORT"]
        with (
            serving(serve, scratch / "shim.log") as shim,
            serving(stock, scratch / "baseline.log") as baseline,
        ):
            holds = options.only == "costs" or compare(shim, baseline, scratch, options.rounds, options.only)
            if options.only in ("", "costs"):
                holds &= costs(shim)
    sys.exit(0 if holds else "A floor was missed.")


if __name__ == "__main__":
    main()
