import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

# The suite that ships in the package is for `pytest --pyargs adx_conformance`.
collect_ignore = ["conformance/adx_conformance"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def require():
    """Skip a test whose need is not met. CI must meet every need, so there it fails."""

    def check(condition, reason):
        if not condition:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def shared(require):
    path = Path(__file__).resolve().parent.parent / "shared"
    require((path / "contract").is_dir(), "needs upstream's contract in ../shared")
    return path


@pytest.fixture(scope="session")
def has_bubblewrap():
    probe = "bwrap --unshare-all --ro-bind / / --proc /proc true"
    return subprocess.run(probe, shell=True, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def bubblewrap(require, has_bubblewrap):
    require(has_bubblewrap, "needs bubblewrap")
