"""Time snapshot, pause, resume, reload and delete against `cp -a` of the same files, in one run.

    python benchmarks/lifecycle.py [--files 100 20000 200000] [--directory DIR]

Needs bubblewrap. Exits with 1 if the largest snapshot takes more than 1.5 times as long as `cp -a`.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "shim/tests"))
from shim_process import Shim, decoded

CEILING = 1.5
FILL = """
import os, sys
for number in range(int(sys.argv[1])):
    os.makedirs(f"d{number // 100}", exist_ok=True)
    with open(f"d{number // 100}/f{number}", "w") as file:
        file.write(f"{number:200}")
"""


class Timer:
    """An environment that holds `files` files of 200 bytes, and the seconds that things take on it."""

    def __init__(self, shim, files):
        self.shim, self.files = shim, files
        self.seconds = defaultdict(list)
        shim.http.timeout = None
        self.sandbox = shim.create()
        self.sandbox.call("file.write", path="/tmp/fill.py", data=FILL)
        self.sandbox.sh(f"python3 /tmp/fill.py {files}")

    def time(self, name, work):
        started = time.monotonic()
        result = work()
        self.seconds[name].append(time.monotonic() - started)
        return result

    def median(self, name):
        return statistics.median(self.seconds[name])

    def snapshots(self, rounds):
        """They take turns, and nothing is removed between: ext4 is slow to reuse inodes just freed."""
        root = self.shim.state / "environments" / self.sandbox.id / "root"
        for _ in range(rounds):
            command = ["cp", "-a", root, tempfile.mkdtemp(dir=self.shim.directory)]
            self.time("cp -a", partial(subprocess.run, command, check=True))
            snapshot = self.time("snapshot", self.sandbox.snapshot)
        self.copy = self.time("create from it", lambda: self.shim.create(snapshotId=snapshot))
        assert int(self.copy.sh("find . -type f | wc -l")) == self.files
        return self.median("snapshot") / self.median("cp -a")

    def operate(self, operation):
        send = self.copy.delete if operation == "delete" else partial(self.sandbox.operate, operation)
        decoded(self.time(operation, send))


def snapshot_ratio(files=200_000, rounds=3):
    """The time of a snapshot of `files` files, over that of `cp -a`."""
    with tempfile.TemporaryDirectory() as directory, Shim(directory) as shim:
        return Timer(shim, files).snapshots(rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, nargs="+", default=[100, 20_000, 200_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--directory", help="where the state goes, which chooses the filesystem")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as directory, Shim(directory) as shim:
        timers = [Timer(shim, files) for files in sorted(options.files)]
        ratios = [timer.snapshots(options.rounds) for timer in timers]
        for operation in ("pause", "resume", "reload", "delete"):
            for timer in timers:
                timer.operate(operation)
        for timer, ratio in zip(timers, ratios, strict=True):
            times = ", ".join(f"{name} {timer.median(name) * 1000:.0f} ms" for name in timer.seconds)
            print(f"{timer.files} files: {times}; snapshot / cp -a = {ratio:.2f}", flush=True)
    return ratios[-1] > CEILING


if __name__ == "__main__":
    sys.exit(main())
