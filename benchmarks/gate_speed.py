"""The rows of `tox -e bench` that time the gate beside the released version's."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from shim_large import in_turns, seconds
from shim_servers import HERE, RELEASE

PACKAGES = "shim", "conformance", "fixtures", "reports"
# Each with its options and the most that it may take of the released version's time.
ROWS = {"The default gate": ([], 0.5), "One operation, `--only file.stat`": (["--only", "file.stat"], 0.5)}


def gate(scratch: Path, rounds: int) -> bool:
    source = subprocess.check_output(["git", "archive", RELEASE, *PACKAGES], cwd=HERE.parent)
    subprocess.run(["tar", "-x"], input=source, cwd=scratch, check=True)

    def run(tree: Path, options: list[str]) -> None:
        # Both have their bytecode, as an installed package does, and nothing else from an earlier run.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        variables["PYTHONPATH"] = os.pathsep.join(str(tree / package) for package in PACKAGES)
        command = [sys.executable, "-m", "adx_conformance", "run", *options]
        subprocess.run(command, cwd=scratch, env=variables, capture_output=True, check=True)

    for tree in (scratch, HERE.parent):
        run(tree, ["--only", "runtimeHealth"])
    print(f"| Work | {RELEASE}, s | Now, s | Time taken | Goal |\n|---|---|---|---|---|")
    held = []
    for title, (options, goal) in ROWS.items():
        turns = (partial(seconds, partial(run, tree, options)) for tree in (scratch, HERE.parent))
        old, new, ratio = in_turns(*turns, rounds if options else min(rounds, 2))
        print(f"| {title} | {old:.1f} | {new:.1f} | {ratio:.2f}x | {goal}x |", flush=True)
        held.append(ratio <= goal)
    return all(held)
