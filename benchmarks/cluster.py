"""Memory of the shim and of a real yr worker over many calls in cluster mode, through the stand-in.

Exits with 1 if either grows by more than --most-growth after the first tenth of the calls.
"""

import argparse
import http.client
import json
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "shim" / "tests"))

from shim_process import Shim, descendants
from stand_in import StandIn

STEPS = 10


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def measure(shim, stand_in, calls):
    """After each tenth of the calls, yield how many were made, their rate, and the memory of both."""
    with shim.create() as sandbox:
        sandbox.call("file.write", path="file", data="x" * 1024)
        (instance,) = stand_in.instances.values()
        worker = next(
            pid for pid in descendants(instance["pid"]) if "adx" in Path(f"/proc/{pid}/comm").read_text()
        )
        request = json.dumps({"action": "file.read", "args": {"path": "file"}}).encode()
        connection = http.client.HTTPConnection(shim.address)
        for step in range(1, STEPS + 1):
            began = time.monotonic()
            # One at a time, so that each request is a yr call of its own.
            for _ in range(calls // STEPS):
                connection.request("POST", f"{sandbox.direct}/invoke", request)
                assert len(json.load(connection.getresponse())["data"]) == 1024
            rate = calls // STEPS / (time.monotonic() - began)
            yield step * (calls // STEPS), rate, resident_mib(shim.worker), resident_mib(worker)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--most-growth", type=float, default=5, metavar="MIB")
    options = parser.parse_args()
    rows = []
    with (
        tempfile.TemporaryDirectory() as directory,
        StandIn(directory) as stand_in,
        Shim(directory, yr_address=stand_in.address) as shim,
    ):
        print("   calls  calls/s  shim MiB  worker MiB")
        for row in measure(shim, stand_in, options.calls):
            print("{:8,} {:8.0f} {:9.1f} {:11.1f}".format(*row), flush=True)
            rows.append(row)
    growth = [last - first for first, last in zip(rows[0][2:], rows[-1][2:], strict=True)]
    print("growth after the first tenth: shim {:+.1f} MiB, worker {:+.1f} MiB".format(*growth))
    return max(growth) > options.most_growth


if __name__ == "__main__":
    sys.exit(main())
