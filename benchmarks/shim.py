"""Measures the shim beside its peers in one run, and exits 1 if a floor or a goal is missed.

Needs wrk, bubblewrap and the project's git history. All traffic is on loopback.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gate_speed
import shim_large as large
import shim_servers as servers
from shim_servers import FIXTURE, MB, RELEASE, Server, rows, throughput

TRANSFER_BYTES = 2 * 2**30


def plant(shim: Server, scratch: Path) -> tuple[Path, str]:
    """The same tree at the same path and on the same filesystem, on the host and in an environment."""
    (root := scratch / "work").mkdir()
    subprocess.run(FIXTURE, shell=True, cwd=root, check=True)
    # The peers may use every core, and by default an environment gets one.
    direct = shim.create(cwd=str(root), cpu=1000 * len(os.sched_getaffinity(0)))
    shim.sh(direct, FIXTURE)
    return root, f"{direct}/invoke"


def small(shim: Server, scratch: Path, options: argparse.Namespace) -> bool:
    root, invoke = plant(shim, scratch)
    print("| Work | Peer | Peer, req/s | Shim, req/s | Ratio | Floor |\n|---|---|---|---|---|---|")

    def compare(row: servers.Row, peer: str, theirs: large.Measure) -> bool:
        old, new, ratio = large.in_turns(
            theirs, lambda: throughput(shim, invoke, row, scratch), options.rounds
        )
        print(f"| {row.title} | {peer} | {old:,.0f} | {new:,.0f} | {ratio:.2f}x | {row.floor}x |", flush=True)
        return ratio >= row.floor

    stock = [sys.executable, servers.HERE / "shim_baseline.py", "PORT"]
    with servers.serving(stock, scratch / "baseline.log") as baseline:
        held = [
            compare(row, "baseline", lambda row=row: throughput(baseline, invoke, row, scratch))
            for row in rows(root)
        ]
    search = rows(root)[-1]._replace(floor=1.0)
    if options.execd:
        held.append(compare(search, "execd", lambda: servers.execd_throughput(options.execd, root, search)))
    else:
        print(f"| {search.title} | execd | skipped: it needs --execd BINARY | | | {search.floor}x |")
    return all(held)


def bodies(shim: Server, scratch: Path, options: argparse.Namespace) -> bool:
    print(f"| Work | {RELEASE} | Now | Better by | Goal |\n|---|---|---|---|---|")
    with servers.released_shim(scratch / "released") as released:
        parts = (large.memory, large.fifty_megabytes, large.bystanders)
        return all([part(released, shim, options.rounds) for part in parts])  # noqa: C419 (all must run)


def trees(shim: Server, scratch: Path, options: argparse.Namespace) -> bool:
    print("| Work | Peer | Peer, s | Shim, s | Time taken | At most |\n|---|---|---|---|---|---|")
    return large.archives(shim, scratch, options.rounds)


def snapshot(*_: object) -> bool:
    import lifecycle  # It needs the test dependencies.

    ratio = lifecycle.snapshot_ratio(rounds=1)
    print(
        f"A snapshot of 200,000 files takes {ratio:.2f}x the time of `cp -a`; at most {lifecycle.CEILING}x."
    )
    return ratio <= lifecycle.CEILING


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
    before = shim.memory("VmRSS")
    start = time.perf_counter()
    with shim.open("POST", f"{direct}/upload?path=big", [piece] * (TRANSFER_BYTES // len(piece))):
        uploaded = time.perf_counter()
    with shim.open("GET", f"{direct}/download?path=big") as response:
        received = sum(map(len, iter(lambda: response.read(len(piece)), b"")))
    downloaded = time.perf_counter()
    if received != TRANSFER_BYTES:
        sys.exit(f"{received} bytes came back")
    size = TRANSFER_BYTES / MB
    return size / (uploaded - start), size / (downloaded - uploaded), (shim.memory("VmHWM") - before) / MB


def costs(shim: Server, *_: object) -> bool:
    up, down, growth_mb = transfer_costs(shim)
    create_ms, idle_mb = environment_costs(shim)
    measured = {
        "Create, ms": (create_ms, 50),
        "Idle environment, MB (PSS)": (idle_mb, 10),
        "Growth during 2 GiB each way, MB": (growth_mb, 100),
    }
    print("| Cost | Measured | At most |\n|---|---|---|")
    for title, (value, ceiling) in measured.items():
        print(f"| {title} | {value:.1f} | {ceiling} |")
    print(f"\nUpload {up:.0f} MB/s, download {down:.0f} MB/s.")
    return all(value <= ceiling for value, ceiling in measured.values())


def gate(_: Server, scratch: Path, options: argparse.Namespace) -> bool:
    return gate_speed.gate(scratch, options.rounds)


TABLES = {table.__name__: table for table in (gate, small, costs, bodies, trees, snapshot)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns of each server for each row")
    parser.add_argument("--only", choices=TABLES, action="append", help="print only this table")
    parser.add_argument("--execd", type=Path, metavar="BINARY", help="a build of execd, to compare a search")
    options = parser.parse_args()
    options.execd = options.execd and options.execd.resolve()
    missed = []
    for name in options.only or TABLES:
        with tempfile.TemporaryDirectory() as directory, servers.shim(Path(directory, "shim")) as shim:
            if not TABLES[name](shim, Path(directory), options):
                missed.append(name)
        print(flush=True)
    sys.exit(f"A floor or a goal was missed in: {', '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
