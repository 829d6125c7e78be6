"""Exchanges judged per second on two live targets: the gate, against stock Schemathesis on each in turn.

python benchmarks/throughput.py FOLDER_OF_UPSTREAM_YAML [OPERATION]...

The second target is our shim in its execd dialect. It is not execd.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import stock

from live_servers import aimed_at, command, running_shim


def time_gate(names, first, second):
    """Exchanges that only prepare or clean up are not counted, though their time is."""
    options = [*aimed_at(first), f"--target=second={second.url}", "--like=execd"]
    with tempfile.TemporaryDirectory() as out:
        words = command("run", *options, *(f"--only={name}" for name in names), "--out", out)
        started = time.monotonic()
        done = subprocess.run(words, env=os.environ | {"ADX_TOKEN_SECOND": second.token}, capture_output=True)
        seconds = time.monotonic() - started
        # No allowlist entry is about the second target, so the shim's own departures are findings there.
        if done.returncode > 1:
            sys.exit((done.stdout + done.stderr).decode())
        operations = json.loads(Path(out, "report.json").read_text())["operations"]
    coverage = [item for operation in operations for item in operation["coverage"].values()]
    return sum(item["valid"] + item["invalid"] for item in coverage), seconds


def time_stock(contract, names, *targets):
    chosen, management = set(names or stock.OVER_HTTP), set(stock.MANAGEMENT)
    planes = filter(None, map(stock.endpoints, (chosen - management, chosen & management)))
    runs = [stock.run(contract, plane, target) for plane in planes for target in targets]
    return sum(run.exchanges for run in runs), sum(run.seconds for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("contract", metavar="FOLDER", help="upstream's yaml, for stock Schemathesis")
    parser.add_argument("names", nargs="*", metavar="OPERATION", help="default: all of them")
    options = parser.parse_args()
    rates = []
    for name, measure in ("gate", time_gate), ("stock", partial(time_stock, options.contract)):
        with running_shim("py") as first, running_shim("execd") as second:
            exchanges, seconds = measure(options.names, first, second)
        rates.append(exchanges / seconds)
        print(f"{name}: {exchanges} exchanges in {seconds:.1f} s, {rates[-1]:.0f} a second", flush=True)
    print(f"ratio: {rates[0] / rates[1]:.1f}")


if __name__ == "__main__":
    main()
