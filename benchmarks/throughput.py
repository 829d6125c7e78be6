"""Exchanges judged per second on two live targets: the gate, against stock Schemathesis on each in turn.

python benchmarks/throughput.py FOLDER_OF_UPSTREAM_YAML

The second target is our shim in its execd dialect. It is not execd.
"""

import argparse
import shutil
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import stock

from adx_conformance import profiles
from live_servers import gate, running_shim


def time_gate(first, second):
    """Exchanges that only prepare or clean up are not counted, though their time is."""
    with tempfile.TemporaryDirectory() as folder:
        allowlist = Path(folder, "allowlist")
        # The shim has none of execd's own faults, so their entries would be stale.
        shutil.copytree(files("adx_fixtures") / "allowlist", allowlist, ignore=lambda *_: ["execd.yaml"])
        targets = ["--shim", first.url, "--shim-token", first.token]
        targets += ["--execd", second.url, "--execd-token", second.token]
        started = time.monotonic()
        outcome = gate(*targets, "--allowlist", allowlist, out=Path(folder, "out"))
        seconds = time.monotonic() - started
    if not outcome.record or outcome.code > 1:
        sys.exit(outcome.text)
    if outcome.code:
        print(outcome.text)
    coverage = [item for operation in outcome.record["operations"] for item in operation["coverage"].values()]
    return sum(item["valid"] + item["invalid"] for item in coverage), seconds


def time_stock(contract, *targets):
    planes = stock.endpoints(profiles.FULL - profiles.MANAGEMENT), stock.MANAGEMENT
    runs = [stock.run(contract, plane, target) for target in targets for plane in planes]
    return sum(run.exchanges for run in runs), sum(run.seconds for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("contract", metavar="FOLDER", help="upstream's yaml, for stock Schemathesis")
    contract = parser.parse_args().contract
    rates = []
    for name, measure in ("gate", time_gate), ("stock", lambda *targets: time_stock(contract, *targets)):
        with running_shim("py") as first, running_shim("execd") as second:
            exchanges, seconds = measure(first, second)
        rates.append(exchanges / seconds)
        print(f"{name}: {exchanges} exchanges in {seconds:.1f} s, {rates[-1]:.0f} a second", flush=True)
    print(f"ratio: {rates[0] / rates[1]:.1f}")


if __name__ == "__main__":
    main()
