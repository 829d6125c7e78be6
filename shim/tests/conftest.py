import os
import shutil

import pytest

from adx_shim import disk
from image_support import Registry
from network_support import Outside
from shim_process import SERVE, TOKEN, Shim, as_ordinary_user


@pytest.fixture(scope="session")
def isolation(has_bubblewrap):
    return "bubblewrap" if has_bubblewrap else "none"


@pytest.fixture(scope="session")
def py_shim(tmp_path_factory, isolation):
    yield from _shared(Shim(tmp_path_factory.mktemp("py"), isolation=isolation, ignore="all"))


@pytest.fixture(scope="session")
def execd_shim(tmp_path_factory, isolation):
    directory = tmp_path_factory.mktemp("execd")
    yield from _shared(Shim(directory, isolation=isolation, dialect="execd", ignore="all"))


@pytest.fixture(scope="session")
def host_shim(bubblewrap, tmp_path_factory):
    """Its environments share this machine's network."""
    yield from _shared(Shim(tmp_path_factory.mktemp("host"), dialect="execd", network="host", token=TOKEN))


@pytest.fixture(params=["py", "execd"])
def shim(request):
    """A shared shim in each dialect in turn."""
    return request.getfixturevalue(f"{request.param}_shim")


@pytest.fixture(scope="session")
def own_shim(bubblewrap, tmp_path_factory):
    """A shim of this user's that ignores no field. It pulls, so give it no image but `registry`'s."""
    yield from _shared(_strict(tmp_path_factory.mktemp("own"), SERVE))


@pytest.fixture(scope="session")
def ordinary_shim(bubblewrap, tmp_path_factory):
    """The same for a user who has no home, no passwd entry, no cgroup, and only 400 processes."""
    if os.geteuid():
        pytest.skip("needs root, to become another user")
    directory = tmp_path_factory.mktemp("ordinary")
    command = as_ordinary_user(directory, "prlimit", "--nproc=400")
    yield from _shared(_strict(directory, command, HOME="/nonexistent"))


def _shared(shim):
    """A test that fails or is interrupted can leave a tree that is too deep for pytest to remove."""
    try:
        with shim:
            yield shim
    finally:
        disk.remove(shim.state)


def _strict(directory, command, **variables):
    variables["SERVICE_SECRET"] = "hush"
    return Shim(directory, command=command, token=TOKEN, pull="missing", variables=variables)


@pytest.fixture(params=["own", "ordinary"])
def confined(request):
    return request.getfixturevalue(f"{request.param}_shim")


@pytest.fixture(scope="session")
def registry(require, bubblewrap, tmp_path_factory):
    for program in ("docker-registry", "skopeo", "umoci", "busybox"):
        require(shutil.which(program), f"needs {program}")
    with Registry(tmp_path_factory.mktemp("registry")) as started:
        yield started


@pytest.fixture(scope="module")
def outside():
    """A server of the caller's, for the tunnel to lead to."""
    with Outside() as server:
        yield server


@pytest.fixture
def new_shim(tmp_path, isolation):
    """Make shims of this test's own, not yet started. They are stopped when it ends."""
    made = []

    def make(**options):
        made.append(Shim(tmp_path / f"shim{len(made)}", **{"isolation": isolation} | options))
        return made[-1]

    yield make
    for shim in made:
        if shim.process:
            shim.stop()
