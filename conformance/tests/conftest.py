import pytest

from adx_conformance.calls import Router
from adx_conformance.contract.load import load
from live_servers import running_shim


@pytest.fixture(scope="session")
def router():
    return Router(load([]))


@pytest.fixture(scope="session")
def py_shim():
    """Options that aim the gate at a running shim."""
    with running_shim() as shim:
        yield "--shim", shim.url, "--shim-token", shim.token
