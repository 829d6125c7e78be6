"""Times a create from a cached image against a plain one, and weighs 100 environments of one image.

Exits with 1 if the first takes over twice as long, or the second add over 10% of the image's size.
The image is a minimal Debian. Needs bubblewrap, skopeo, umoci, docker-registry, the test dependencies,
and mmdebstrap with a Debian mirror unless --tar names a root that is built already.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "shim/tests"))
from image_support import Registry
from shim_process import SERVE, Shim, as_ordinary_user

ROUNDS = 40
ENVIRONMENTS = 100
MOST_TIME_RATIO = 2
MOST_DISK_SHARE = 0.1


def debian():
    command = ["mmdebstrap", "--quiet", "--variant=apt", "--format=tar", "bookworm", "-"]
    return subprocess.check_output(command)


def disk_usage(path):
    return int(subprocess.check_output(["du", "-s", "--block-size=1", path]).split()[0])


def create_seconds(shim, **fields):
    started = time.perf_counter()
    with shim.create(**fields):
        return time.perf_counter() - started


def measure(label, shim, image):
    first = create_seconds(shim, image=image)
    rounds = [(create_seconds(shim), create_seconds(shim, image=image)) for _ in range(ROUNDS)]
    plain, cached = map(statistics.median, zip(*rounds, strict=True))

    size, before = disk_usage(shim.state / "images"), disk_usage(shim.state)
    for _ in range(ENVIRONMENTS):
        assert "Debian" in shim.create(image=image).sh("cat /etc/os-release")
    added = disk_usage(shim.state) - before

    limits = shim.http.get("/healthz").json()["limits"]
    times = f"{first:.1f} s | {plain * 1000:.0f} ms | {cached * 1000:.0f} ms | {cached / plain:.2f}"
    print(
        f"| {label}, {limits} | {times} | {size / 1e6:.0f} MB | {added / 1e6:.1f} MB ({added / size:.1%}) |"
    )
    return cached / plain <= MOST_TIME_RATIO and added / size < MOST_DISK_SHARE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tar", type=Path, help="a Debian root, as mmdebstrap writes it")
    tar = parser.parse_args().tar
    print("| Service | First create | Plain create | Cached create | Ratio | Image | 100 environments |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, Registry(scratch) as registry:
        image = registry.push("debian:12", base=tar.read_bytes() if tar else debian())
        own, ordinary = Path(scratch, "own"), Path(scratch, "ordinary")
        services = {"Root" if os.geteuid() == 0 else "An ordinary user": (own, SERVE)}
        if os.geteuid() == 0:
            ordinary.mkdir()
            services["An ordinary user"] = (ordinary, as_ordinary_user(ordinary))
        held = []
        for label, (directory, command) in services.items():
            with Shim(directory, command=command, pull="missing", variables={"HOME": str(directory)}) as shim:
                held.append(measure(label, shim, image))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
