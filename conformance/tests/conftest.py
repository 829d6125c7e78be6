import pytest

from adx_conformance.contract.load import load
from adx_conformance.operations.calls import Router
from adx_conformance.scenarios import library
from canned import judging
from live_servers import aimed_at, one_round, running_shim, running_small_server


@pytest.fixture(scope="session")
def router():
    return Router(load([]))


@pytest.fixture(scope="session")
def trial(router):
    return judging(router)


@pytest.fixture(scope="session")
def first_round():
    """The generated scenarios of a run with no options."""
    return one_round()


@pytest.fixture(scope="session")
def shim():
    with running_shim() as process:
        yield process


@pytest.fixture(scope="session")
def execd_dialect():
    with running_shim("execd") as process:
        yield process


@pytest.fixture(scope="session")
def py_shim(shim):
    """Options that aim the gate at a running shim."""
    return aimed_at(shim)


@pytest.fixture(scope="session")
def small_server(shared, bubblewrap):
    with running_small_server(shared / "contract/pinned") as server:
        yield server


@pytest.fixture
def small(small_server, monkeypatch):
    """The small server with no bug, and its token where `--target small=URL` looks for it."""
    monkeypatch.setenv("ADX_TOKEN_SMALL", small_server.token)
    small_server.switch()
    return small_server


@pytest.fixture
def one_recording(tmp_path):
    """Spares a test that is not about them the time of all the recordings."""
    path = tmp_path / "one.jsonl"
    path.write_text(library.BUILT_IN[0].read_text().split("\n")[1])
    return "--recordings", path
