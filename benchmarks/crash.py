"""Kill a busy shim with SIGKILL at random moments, and check after each restart that nothing was lost.

    python benchmarks/crash.py --rounds 100

Prints a summary as JSON. Exits with 1 at the first broken promise.
"""

import argparse
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

sys.path.append(str(Path(__file__).parent.parent / "shim/tests"))
from shim_process import V1, Sandbox, Shim, command_lines, decoded, descendants, eventually, running

# Enough files that a kill often lands inside a copy or a removal.
FILL = "seq 200 | while read n; do echo $n > f$n; done"
CHECKSUM = "cat f* | cksum"


class Ledger:
    """What the shim has acknowledged. A change leaves it before it is sent, since its fate is then open."""

    def __init__(self, shim):
        self.shim = shim
        self.numbers = itertools.count()
        self.acknowledged = Counter()
        self.writes = {}
        self.environments = set()
        self.snapshots = set()
        self.deleted = set()
        mounts = {}
        if shim.isolation == "bubblewrap":
            shim.provider("volumes.create", name="data").raise_for_status()
            mounts = {"/mnt/data": "data"}
        self.directories = [".", *mounts]
        self.writer = shim.create(name="writer", extra_config={"volume_mounts": mounts})
        self.source = shim.create(name="source")
        self.checksum = self.source.sh(f"{FILL}; {CHECKSUM}")
        self.seed = self.source.snapshot(name="seed")
        self.reloader = shim.create(name="reloader", snapshotId=self.seed)

    def write(self):
        number = next(self.numbers)
        path, content = f"{random.choice(self.directories)}/w{number}", f"{number}-" * 100
        assert self.writer.call("file.write", path=path, data=content)["error"] is None
        self.writes[path] = content

    def snapshot(self):
        if len(self.snapshots) < 2:
            self.snapshots.add(self.source.snapshot())
        else:
            self.delete_snapshot(self.snapshots.pop())

    def delete_snapshot(self, identifier):
        decoded(self.shim.http.delete(f"{V1}/snapshots/{identifier}", headers={"X-ADX-Request-ID": "once"}))
        self.deleted.add(identifier)

    def create_or_delete(self):
        if len(self.environments) < 2:
            self.environments.add(self.shim.create(snapshotId=self.seed).id)
        else:
            identifier = self.environments.pop()
            decoded(Sandbox(self.shim, identifier).delete())
            self.deleted.add(identifier)

    def pause_and_reload(self):
        decoded(self.reloader.operate("pause"))
        decoded(self.reloader.operate("reload"))

    def repeat(self, change):
        try:
            while True:
                change()
                self.acknowledged[change.__name__] += 1
        except httpx.TransportError:
            return

    def verify(self):
        shim = self.shim
        found = self.writer.sh(f"grep -r '' {' '.join(self.directories)} || true")
        on_disk = dict(line.split(":") for line in found.splitlines())
        assert self.writes.items() <= on_disk.items(), "an acknowledged write is missing"

        environments = {view["id"] for view in shim.http.get("/api/instances").json()["items"]}
        snapshots = {view["snapshotId"] for view in decoded(shim.http.get(f"{V1}/snapshots"))["items"]}
        lasting = {"writer", "source", "reloader"}
        assert self.environments | lasting <= environments, "an acknowledged environment is missing"
        assert self.snapshots | {self.seed} <= snapshots, "an acknowledged snapshot is missing"
        assert not self.deleted & (environments | snapshots), "something deleted is back"

        # Whatever shows must be whole, acknowledged or not.
        for identifier in environments - {"writer"}:
            assert Sandbox(shim, identifier).sh(CHECKSUM) == self.checksum, f"{identifier} is half-made"
        for identifier in snapshots - {self.seed}:
            with shim.create(snapshotId=identifier) as copy:
                assert copy.sh(CHECKSUM) == self.checksum, f"{identifier} is half-made"
        eventually(lambda: not os.listdir(shim.state / "scratch"))
        assert set(os.listdir(shim.state / "environments")) == environments, "debris of an environment"
        assert set(os.listdir(shim.state / "snapshots")) == snapshots, "debris of a snapshot"
        self.environments, self.snapshots = environments - lasting, snapshots - {self.seed}


def naming(state):
    """Processes whose command line names the state directory: launchers, copies and removals."""
    return [pid for pid, line in command_lines().items() if os.fsencode(state) in line]


def crash(shim, ledger):
    changes = (ledger.write, ledger.snapshot, ledger.create_or_delete, ledger.pause_and_reload)
    with ThreadPoolExecutor(len(changes)) as pool:
        loops = [pool.submit(ledger.repeat, change) for change in changes]
        time.sleep(random.uniform(0.05, 0.6))
        processes = descendants(shim.process.pid)
        shim.process.send_signal(signal.SIGKILL)
        for loop in loops:
            loop.result()
    shim.stop()
    eventually(lambda: not running(processes + naming(shim.state)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--isolation", choices=["bubblewrap", "none"], default="bubblewrap")
    options = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as directory, Shim(directory, isolation=options.isolation) as shim:
        ledger = Ledger(shim)
        for _ in range(options.rounds):
            crash(shim, ledger)
            shim.start()
            ledger.verify()
    seconds = round(time.monotonic() - started)
    print(json.dumps({"rounds": options.rounds, "seconds": seconds, "acknowledged": ledger.acknowledged}))


if __name__ == "__main__":
    main()
