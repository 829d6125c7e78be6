"""Each feature of the harness at a usual size and at ten times it. Exits 1 if one grows faster than its job.

python benchmarks/harness_scale.py FOLDER_OF_UPSTREAM_YAML [WORD]...

With words, only the rows that hold one of them are measured.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stock

from adx_conformance.cli import main as cli
from adx_conformance.scenarios.library import BUILT_IN, FIXTURES
from adx_conformance.values import documents
from live_servers import command, running_shim, running_small_server

# Linear work stays under 10, since starting up is paid once. The rest is for noise.
MOST_RATIO = 13
# A longer run has no more to remember.
MOST_MEMORY_RATIO = 1.5
MOST_HELP_SECONDS = 0.3
ONLY = "--only=file.stat"


def measure(words, codes=(0,)):
    """Seconds, and the peak megabytes of the largest process."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(words, stdout=log, stderr=log).pid, 0)
        seconds = time.perf_counter() - started
        if os.waitstatus_to_exitcode(status) not in codes:
            log.seek(0)
            sys.exit(f"{words} ended with {os.waitstatus_to_exitcode(status)}:\n{log.read()[-2000:]}")
    return seconds, usage.ru_maxrss / 1024


def saved(name, value):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(value))
    return name


def copies(items, times, *keys):
    """The items, and then copies whose names differ."""
    return [
        item | {key: f"{item[key]}-{copy}" for key in keys if copy and item.get(key)}
        for copy in range(times)
        for item in items
    ]


def record(name, times, new=0):
    run = json.loads((stock.HERE.parent / "reports/latest/report.json").read_text())
    found = copies(run["findings"], new // len(run["findings"]) + 1, "id", "cause", "pointer")[:new]
    run["findings"] = copies(run["findings"], times, "id", "cause", "operation", "entry")
    run["findings"] += [
        item | {"id": name + item["id"], "cause": name + item["id"], "entry": None} for item in found
    ]
    for part, key in {"operations": "id", "entries": "name", "skipped": "scenario"}.items():
        run[part] = copies(run[part], times, key)
    return saved(f"{name}.json", run)


def contract(source, name, times, *, edited=False):
    """Copies with their own routes and action names. In the edited one, all prose and bounds differ."""
    for path in source.glob("*.yaml"):
        text = json.dumps(documents.read(path).value)
        if edited:
            text = re.sub(r'"description": "', r"\g<0>Now ", text)
            text = re.sub(r'"(?:maximum|maxLength|maxItems)": ', r"\g<0>1", text)
        for copy in range(times):
            renamed = re.sub(
                r'("operationId": "\w+|"(?:process|file|shell|entrypoint)\.[\w.]+)"', rf'\g<1>{copy}"', text
            )
            document = json.loads(renamed if copy else text)
            document["paths"] = {
                f"/v{copy}" * bool(copy) + key: item for key, item in document["paths"].items()
            }
            saved(f"{name}/{path.stem}{copy}.json", document)
    return name


def recordings(times):
    header, *lines = map(json.loads, BUILT_IN[0].read_text().strip().split("\n"))
    Path("execd.jsonl").write_text("\n".join(map(json.dumps, [header, *copies(lines, times, "id")])))
    return "--recordings=execd.jsonl"


def allowlist(times):
    for path in (FIXTURES / "allowlist").iterdir():
        entries = copies(documents.read(path).value["entries"], times, "name")
        saved(f"allowlist/{path.stem}.json", {"format": 2, "entries": entries})
    return "--allowlist=allowlist"


def finding():
    cause = {"target": "py", "operation": "file.list", "check": "schema", "pointer": "/entries/*/permissions"}
    return saved(
        "finding.json", {"format": 1, "cause": cause, "origin": {}, "scenario": "divergence/permissions-null"}
    )


def works(source, shim, execd):
    """For each row, the command at `n` times the usual size, and the exit code that it must have."""
    pytest = [sys.executable, "-m", "pytest", "--pyargs", "adx_conformance", "-k", "file.stat", *shim]

    def old_and_new(n):
        return "--base", contract(source, "old", n), contract(source, "new", n, edited=True)

    return {
        # First, while this process is small: its children start with its peak memory as their own.
        "`run --budget 3`": (lambda n: command("run", *shim, ONLY, "--budget", 3 * n), 0),
        "`report`, the release record": (lambda n: command("report", record("a", n), "--out=out"), 0),
        "`report`, 500 new findings": (lambda n: command("report", record("a", 1, 500 * n), "--out=out"), 0),
        "`report --since`, 500 new and 500 fixed": (
            lambda n: command(
                "report", record("a", n, 500 * n), "--since", record("b", n, 500 * n), "--out=out"
            ),
            0,
        ),
        "`lock`, upstream's contract": (
            lambda n: command("lock", contract(source, "old", n), "--out=lock"),
            0,
        ),
        "`drift`, all prose and bounds changed": (lambda n: command("drift", *old_and_new(n)), 1),
        "`drift`, and the allowlist too": (lambda n: command("drift", *old_and_new(n), allowlist(n)), 1),
        "`run`, the recordings": (lambda n: command("run", *shim, ONLY, recordings(n)), 0),
        "`run`, the allowlist": (lambda n: command("run", *shim, "--only=file.list", allowlist(n)), 0),
        "pytest, recordings and allowlist": (lambda n: [*pytest, recordings(n), allowlist(n)], 0),
        "`replay`, recordings and allowlist": (
            lambda n: command("replay", finding(), *shim, recordings(n), allowlist(n)),
            1,
        ),
        "`record`, the recordings": (
            lambda n: command("record", *execd, ONLY, recordings(n), "--out=new.jsonl"),
            0,
        ),
    }


def rows(source, wanted):
    """Yields the work, its two figures and whether they are within bounds."""
    with running_shim() as shim, running_small_server(source) as small:
        targets = (
            (f"--shim={shim.url}", f"--shim-token={shim.token}"),
            # `record` takes any bare server. This one is not execd, and what it answers is thrown away.
            ("--execd", f"{small.url}/bare", "--execd-token", small.token),
        )
        for name, (words, code) in works(source, *targets).items():
            if wanted(name):
                figures = []
                for times in (1, 10):
                    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                        figures.append(measure(words(times), (code,)))
                (seconds, megabytes), (more_seconds, more_megabytes) = figures
                yield name, "{:.2f} s", seconds, more_seconds, MOST_RATIO
                if "--budget" in name:
                    yield f"{name}, peak memory", "{:.0f} MB", megabytes, more_megabytes, MOST_MEMORY_RATIO


def main(source, *words):
    def wanted(name):
        return not words or any(word in name for word in words)

    failed, source = [], Path(source).resolve()
    print("| Work | Usual | Ten times | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, unit, usual, larger, most in rows(source, wanted):
            print(
                f"| {name} | {unit.format(usual)} | {unit.format(larger)} | {larger / usual:.1f} |",
                flush=True,
            )
            failed += [name] * (larger / usual > most)
    if wanted("--help"):
        names = [[], *([name] for name in cli.main.commands)]
        slowest = max(min(measure(command(*name, "--help"))[0] for _ in range(3)) for name in names)
        print(f"| The slowest `--help` | {slowest:.2f} s | | |")
        failed += ["--help"] * (slowest > MOST_HELP_SECONDS)
    sys.exit(f"Out of bounds: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
