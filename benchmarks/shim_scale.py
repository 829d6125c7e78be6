"""Times the shim's features through each interface, at a usual size and at ten times that.

Exits with 1 if a job grows clearly faster than its size. Needs bubblewrap and the test dependencies.
"""

import argparse
import asyncio
import collections
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from adx_environment import Environment

sys.path.append(str(Path(__file__).parent.parent / "shim/tests"))
from dataplane_support import Workplace
from shim_process import Shim

MB = 10**6
# Ten times the work may take this many times as long. One run of a shared machine is that noisy.
MOST_GROWTH = 20

seconds = collections.defaultdict(list)


@contextlib.contextmanager
def timed(interface, work):
    os.sync()  # Otherwise only the larger size would pay for writing back what prepared it.
    started = time.perf_counter()
    yield
    seconds[interface, work].append(time.perf_counter() - started)


def plant(place, files, content):
    """A tree with 100 files in each directory, one of them a log."""
    fill = f"mkdir -p $d; for f in $(seq 99) x.log; do printf '{content}' > $d/$f; done"
    place.sh(f"for n in $(seq {files // 100}); do d=tree/$((n / 100))/$n; {fill}; done")


def bytes_(shim, place, client, scale):
    text = "0123456789" * (MB * scale)
    with timed("HTTP", "`file.write`, 10 MB"):
        assert place.call("file.write", path="f", data=text)["size"] == len(text)
    with timed("HTTP", "`file.read`, 10 MB"):
        assert place.call("file.read", path="f")["data"] == text
    with timed("HTTP", "`file.read` as hex, 10 MB"):
        assert len(place.call("file.read", path="f", binary=True)["data"]) == 2 * len(text)
    with timed("HTTP", "`process.exec`, 5 MB of output"):
        assert len(place.sh(f"head -c {5 * MB * scale} f")) == 5 * MB * scale
    local = shim.directory / "large"
    local.write_bytes(os.urandom(MB) * 100 * scale)
    with timed("Client", "`copy_from_local`, 100 MB"):
        client.files.copy_from_local(str(local), "large")
    local.unlink()
    with timed("Client", "`copy_to_local`, 100 MB"):
        client.files.copy_to_local("large", str(local))
    assert local.stat().st_size == 100 * MB * scale
    local.unlink()


def trees(shim, place, client, scale):
    plant(place, 100_000 * scale, "")
    with timed("HTTP", "`file.list`, 100,000 files"):
        assert place.invoke("file.list", path="tree", depth=3).content.count(b'"file"') == 100_000 * scale
    with timed("HTTP", "`file.search`, 100,000 files"):
        found = place.call("file.search", path="tree", pattern="*.log", max_results=10_000)["entries"]
        assert len(found) == 1000 * scale
    with timed("HTTP", "`file.remove`, 100,000 files"):
        place.call("file.remove", path="tree")


def copies(shim, place, client, scale):
    plant(place, 10_000 * scale, "small")
    for _ in range(3):  # These wait for the disk alone, and one such copy can take twice as long as the next.
        with timed("Client", "Snapshot, 10,000 files"):
            snapshot = client.create_snapshot()
        with timed("Client", "Create from that snapshot"):
            restored = Environment.create(snapshot, connection=shim.connection())
        with timed("Client", "Pause and resume, 10,000 files"):
            restored.pause()
            restored.resume()
    with timed("HTTP", "Tar download, 10,000 files"):
        archive = place.download("tree", type="tar").content
    with timed("HTTP", "Tar upload, 10,000 files"):
        assert place.upload("again", archive, type="tar").json()["size"] == len(archive)
    local = shim.directory / "tree"
    with timed("Client", "`copy_to_local`, 10,000 files"):
        client.files.copy_to_local("again", str(local))
    with timed("Client", "`copy_from_local`, 10,000 files"):
        client.files.copy_from_local(str(local), "third")
    assert int(place.sh("find third -type f | wc -l")) == 10_000 * scale
    with timed("Client", "Delete, 10,000 files"):
        restored.kill()


def commands(shim, place, client, scale):
    with timed("HTTP", "`process.start` and `wait`, 400 commands"):
        assert all(place.finish(place.start("true"))["exit_code"] == 0 for _ in range(400 * scale))
    with timed("Client", "`commands.list`, 400 commands"):
        assert len(client.commands.list()) == 400 * scale
    with timed("Client", "`commands.run`, 100 commands"):
        assert all(client.commands.run(f"echo {n}").stdout == f"{n}\n" for n in range(100 * scale))
    with timed("Client", "`files.write` and `read`, 100 files"):
        for name in map(str, range(100 * scale)):
            client.files.write(name, name)
            assert client.files.read(name) == name


def terminals(shim, place, client, scale):
    async def use_shell():
        shell = await client.shells.create()
        with timed("Client", "A shell, 100 commands"):
            for number in map(str, range(100 * scale)):
                assert (await shell.run(f"echo {number}")).stdout == number
        with timed("Client", "A shell, 100,000 lines of output"):
            assert (await shell.run(f"seq {100_000 * scale}")).stdout.count("\n") == 100_000 * scale - 1

    asyncio.run(use_shell())
    output = bytearray()
    with timed("Client", "A PTY, 100,000 lines of output"):
        assert client.pty.create(["seq", str(100_000 * scale)], on_data=output.extend).wait(120) == 0
    assert output.count(b"\n") == 100_000 * scale


def management(shim, place, client, scale):
    with timed("HTTP", "Create, 50 environments"):
        made = [shim.create() for _ in range(50 * scale)]
    with timed("HTTP", "Snapshot each of those"):
        for sandbox in made:
            sandbox.snapshot()
    listing = ["command", "run", "snapshot.list", "--input", '{"limit": 1000}', "--url", shim.url]
    with timed("`adx-shim`", "`command run snapshot.list`, 50 snapshots"):
        shown = subprocess.check_output([sys.executable, "-m", "adx_shim", *listing])
        assert shown.count(b"snapshot_id") == 50 * scale
    with timed("`adx-shim`", "Stop and `serve` again, 50 environments"):
        shim.stop()
        shim.start()
    with timed("HTTP", "Delete, 50 environments"):
        assert all(sandbox.delete().status_code == 200 for sandbox in made)


GROUPS = {
    group.__name__.rstrip("_"): group for group in (bytes_, trees, copies, commands, terminals, management)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=GROUPS, action="append")
    for name in parser.parse_args().only or GROUPS:
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as directory, Shim(directory) as shim:
                shim.http.timeout = 600
                place = Workplace(shim)
                GROUPS[name](shim, place, Environment.from_id(place.id, connection=shim.connection()), scale)
    print("| Interface | Work at the usual size | Seconds | At ten times | Growth |\n|---|---|---|---|---|")
    # The first half of a work's times are at the usual size.
    best = {
        key: (min(times[: len(times) // 2]), min(times[len(times) // 2 :])) for key, times in seconds.items()
    }
    for (interface, work), (usual, large) in best.items():
        print(f"| {interface} | {work} | {usual:.2f} | {large:.2f} | {large / usual:.1f}x |")
    if any(large > MOST_GROWTH * usual for usual, large in best.values()):
        sys.exit("Some work grows faster than its size.")


if __name__ == "__main__":
    main()
