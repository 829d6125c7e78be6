"""A stand-in for yr's control plane, which joins the SDK's real driver to real workers on one machine.

It is not yr. docs/cluster.md says what it does as yr's source does, and what it leaves out.
"""

import subprocess
import sys
from pathlib import Path

import httpx


class StandIn:
    """Runs the stand-in in a process of its own, with its files in `directory`."""

    def __init__(self, directory):
        self._command = [sys.executable, "-m", "stand_in", str(directory)]

    def __enter__(self):
        self.process = subprocess.Popen(
            self._command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, "the stand-in did not start"
        self._http = httpx.Client(base_url=f"http://{self.address}/stand-in", trust_env=False, timeout=60)
        return self

    def __exit__(self, *_):
        self._http.close()
        self.process.terminate()
        self.process.communicate(timeout=60)

    @property
    def instances(self):
        """By id: each one's `pid`, `root` directory, create `options` and `scheduling`."""
        return self._http.get("/state").json()["instances"]

    @property
    def checkpoints(self):
        """By id: the seconds for which each is kept."""
        return self._http.get("/state").json()["checkpoints"]

    def fail(self, **faults):
        """Put these fields of `frontend.Faults` in force, and no others."""
        self._http.put("/faults", json=faults).raise_for_status()

    def drop_connections(self):
        """Cut every connection of every driver, and return how many there were."""
        return self._http.post("/drop").json()

    def lose(self, instance):
        """End an instance behind its owner's back, as the loss of its node does."""
        self._http.delete(f"/instances/{instance}").raise_for_status()
