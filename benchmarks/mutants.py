"""Make random small edits to a copy of the shim, and count those that the gate catches.

python benchmarks/mutants.py [--seed N] [--count N] [--edits basic|further] [--scope PATH]... [MUTANT ...]
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mutants_edits import EDITS, mutants_of

from adx_conformance.targets.processes import READ_ONLY_SANDBOX

PROJECT = Path(__file__).resolve().parent.parent
LABELS = Path(__file__).with_name("mutants.toml")
PACKAGES = ("shim/adx_shim", "conformance/adx_conformance", "fixtures/adx_fixtures", "reports/adx_reports")
GATE = ["-m", "adx_conformance", "run", "--isolation", "bubblewrap", "--fail-fast", "--out", "report"]
# As in CI. Some lines run in one dialect only.
DIALECTS = "execd", "py"
# Far above a whole run, so that only a mutant that hangs the gate meets it.
RUN_SECONDS = 300
SHOWS = "shows"


def chosen(shim, options):
    """Each edit is as likely as any other, and a larger count only adds to a smaller one's mutants."""
    paths = {file for scope in options.scope for file in [shim / scope, *(shim / scope).rglob("*.py")]}
    every = {
        mutant.id: mutant
        for path in paths
        if path.is_file()
        for mutant in mutants_of(str(path.relative_to(shim)), path.read_bytes(), options.edits)
    }
    if unknown := [name for name in options.mutants if name not in every]:
        sys.exit(f"no edit within --scope is called {unknown[0]}; its line may have changed")
    if not every:
        sys.exit("--scope names no source below shim/adx_shim")
    order = sorted(every, key=lambda name: hashlib.sha256(f"{options.seed}/{name}".encode()).digest())
    return [every[name] for name in options.mutants or order[: options.count]], len(every)


def in_sandbox(source, folder, options):
    """A mutant may delete or kill the wrong thing, so it gets no network and can write only to scratch."""
    command = [*READ_ONLY_SANDBOX, "--unshare-net", "--unshare-ipc", "--bind", folder / "tmp", "/tmp"]
    for needed in (sys.prefix, sys.base_prefix, source):
        command += ["--ro-bind", needed, needed]
    command += ["--bind", folder, folder, "--chdir", folder]
    # For root, bubblewrap covers parts of /proc, and Linux then lets no sandbox inside it mount its own.
    command += [] if os.geteuid() else ["unshare", "--mount-proc"]
    paths = os.pathsep.join(map(str, (folder, source)))
    return subprocess.run(
        [*command, sys.executable, *GATE, *options],
        env={"PATH": os.environ["PATH"], "PYTHONPATH": paths, "HOME": "/tmp", "LANG": "C.UTF-8"},
        capture_output=True,
        text=True,
        timeout=RUN_SECONDS,
    )


def gate(source, mutant, options):
    """Why the gate fails, if it does, and whether that failure repeated."""
    with tempfile.TemporaryDirectory(prefix="adx-mutant-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "tmp").mkdir()
        (folder / "tmp").chmod(0o1777)
        shutil.copytree(source / "adx_shim", folder / "adx_shim")
        if mutant:
            file = folder / "adx_shim" / mutant.file
            file.write_bytes(mutant.applied(file.read_bytes()))
        try:
            run = in_sandbox(source, folder, options)
        except subprocess.TimeoutExpired:
            return f"no verdict within {RUN_SECONDS} s", False
        if not run.returncode:
            return None, True
        report = folder / "report/report.json"
        record = json.loads(report.read_text()) if report.exists() else {}
        if new := [finding for finding in record.get("findings", ()) if not finding["entry"]]:
            firmest = min(new, key=lambda finding: finding["flaky"])
            return "{operation} {check} {pointer} in {scenario}".format(**firmest), not firmest["flaky"]
        if stale := [entry["name"] for entry in record.get("entries", ()) if entry["state"] == "stale"]:
            return f"the allowlist entry {stale[0]} is stale", False
        return f"exit {run.returncode}: {' '.join((run.stdout + run.stderr).split())[-300:]}", False


def cause_of_death(source, mutant, answer_timeout):
    """A busy machine must not count as a catch, so a failure that is not firm has to come twice."""
    for dialect in DIALECTS:
        options = ["--dialect", dialect, "--answer-timeout", str(answer_timeout)]
        cause, is_firm = gate(source, mutant, options)
        if cause := cause if is_firm else gate(source, mutant, options)[0]:
            return f"{cause} ({dialect})"
    return None


def summarize(total, survivors):
    labels = {
        name: kind for kind in tomllib.loads(LABELS.read_text())["kind"] for name in kind["mutants"].split()
    }
    hidden = 0
    for mutant in survivors:
        label = labels.get(mutant.id, {"label": SHOWS, "reason": "it has no label"})
        hidden += label["label"] != SHOWS
        print(f"\n{mutant.diff()}\n  {label['label']}: {label['reason']}")
    caught = total - len(survivors)
    print(f"\nCaught {caught} of {total} mutants ({caught / total:.0%}).")
    if showing := total - hidden:
        print(f"Of the {showing} that show on the wire (model-labelled), that is {caught / showing:.0%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("mutants", nargs="*", metavar="MUTANT", help="run these, by id, and no others")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1, help="gates at once; each keeps a core busy")
    parser.add_argument("--edits", choices=EDITS, default="basic", help="which kinds of edit to make")
    parser.add_argument("--scope", action="append", help="below shim/adx_shim [default: guest and actions]")
    parser.add_argument("--answer-timeout", type=float, default=12, help="passed to the gate")
    parser.add_argument("--list", action="store_true", help="print the mutants, and run nothing")
    options = parser.parse_args()
    options.scope = options.scope or ["guest", "actions"]
    if min(options.count, options.jobs) < 1:
        parser.error("--count and --jobs must be at least 1")

    # One copy serves the whole run, so that work on the project meanwhile changes nothing.
    with tempfile.TemporaryDirectory(prefix="adx-mutants-") as name, ThreadPoolExecutor(options.jobs) as pool:
        source = Path(name)
        for package in PACKAGES:
            shutil.copytree(PROJECT / package, source / Path(package).name)
        mutants, population = chosen(source / "adx_shim", options)
        print(f"{len(mutants)} of {population} possible edits", flush=True)
        if options.list:
            print(*(mutant.diff() for mutant in mutants), sep="\n")
            return
        if not shutil.which("bwrap"):
            sys.exit("mutants run only inside bubblewrap, which is not installed")
        runs = [
            pool.submit(cause_of_death, source, each, options.answer_timeout) for each in (None, *mutants)
        ]
        try:
            if cause := runs[0].result():
                sys.exit(f"the gate must pass with no edit: {cause}")
            survivors = []
            for mutant, run in zip(mutants, runs[1:], strict=True):
                outcome = f"caught: {cause}" if (cause := run.result()) else "SURVIVED"
                survivors += [] if cause else [mutant]
                print(f"{mutant.id} {mutant.file}:{mutant.line} {outcome}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    summarize(len(mutants), survivors)


if __name__ == "__main__":
    main()
