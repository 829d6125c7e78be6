"""Runs stock Schemathesis on upstream's contract, confined by `stock_hooks`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from adx_conformance.contract.load import load
from adx_conformance.operations.catalogue import SPECS
from adx_conformance.operations.spec import Area
from adx_conformance.targets.processes import has_bubblewrap

HERE = Path(__file__).resolve().parent
# The benchmarks start servers and plant faults with the tests' helpers.
sys.path.append(str(HERE.parent / "conformance" / "tests"))

INVOKE = "invokeRuntimeAction"
# What the gate sends too. Schemathesis cannot hold a WebSocket conversation.
OVER_HTTP = {spec.id for spec in SPECS if not (spec.socket or spec.withheld)}
MANAGEMENT = tuple(sorted(spec.id for spec in SPECS if spec.id in OVER_HTTP and spec.area is Area.LIFECYCLE))


@dataclass(frozen=True)
class Run:
    failures: frozenset[str]
    exchanges: int
    # Without the time that the confinement took.
    seconds: float


def endpoints(names):
    """Upstream's operation ids for the gate's operations."""
    operations = load([]).operations
    return tuple(sorted({INVOKE if operations[name].actions else name for name in OVER_HTTP & set(names)}))


def run(contract, operation_ids, shim, url=None):
    """Test operations of one plane at `url`, which is `shim` or a proxy in front of it."""
    if not has_bubblewrap():
        sys.exit("stock Schemathesis is only ever run against a shim that bubblewrap isolates")
    file = "environment.yaml" if operation_ids[0] in MANAGEMENT else "data-plane.yaml"
    command = [Path(sys.executable).with_name("schemathesis"), "run", Path(contract, file).resolve()]
    command += ["--url", url or shim.url, "--header", f"X-Auth: {shim.token}", "--seed", "0"]
    command += ["--header", f"Authorization: Bearer {shim.token}"]
    # The unfaulted shim has failures too, and the first would otherwise end its operation.
    command += ["--continue-on-failure", "--max-redirects", "0"]
    command += [word for name in operation_ids for word in ("--include-operation-id", name)]
    with tempfile.TemporaryDirectory(prefix="adx-stock-") as folder:
        file = Path(folder, "tally.json")
        variables = {"STOCK_SHIM": shim.url, "STOCK_TOKEN": shim.token, "STOCK_TALLY": str(file)}
        variables |= {"SCHEMATHESIS_HOOKS": str(HERE / "stock_hooks.py"), "PYTHONHASHSEED": "0"}
        started = time.monotonic()
        done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        seconds = time.monotonic() - started
        tally = json.loads(file.read_text()) if file.exists() else {}
    if done.returncode > 1 or not tally.get("exchanges") or tally["unsent"]:
        sys.exit(f"Schemathesis could not send all its requests:\n{(done.stdout + done.stderr)[-4000:]}")
    return Run(frozenset(tally["failures"]), tally["exchanges"], seconds - tally["hook_seconds"])
