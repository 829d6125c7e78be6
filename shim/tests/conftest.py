import pytest

from shim_process import Shim


@pytest.fixture(scope="session")
def isolation(has_bubblewrap):
    return "bubblewrap" if has_bubblewrap else "none"


@pytest.fixture(scope="session")
def py_shim(tmp_path_factory, isolation):
    with Shim(tmp_path_factory.mktemp("py"), isolation=isolation, ignore="all") as shim:
        yield shim


@pytest.fixture(scope="session")
def execd_shim(tmp_path_factory, isolation):
    with Shim(tmp_path_factory.mktemp("execd"), isolation=isolation, dialect="execd", ignore="all") as shim:
        yield shim


@pytest.fixture(params=["py", "execd"])
def shim(request):
    """A shared shim in each dialect in turn."""
    return request.getfixturevalue(f"{request.param}_shim")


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
