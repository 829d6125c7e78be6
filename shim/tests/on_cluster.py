"""`pytest -p on_cluster` runs the tests that use the shared shims again, in cluster mode."""

from fnmatch import fnmatch

import pytest

from shim_process import Shim
from stand_in import StandIn

# These test what only embedded mode does. test_options.py and test_cluster.py have a cluster's answers.
EMBEDDED_ONLY = {
    "which fields and policies are applied": (
        "test_create.py::test_the_documented_create_and_delete",
        "test_fields.py::*",
        "test_network_policy.py::*",
    ),
    "how this machine is described": (
        "test_guards.py::test_health",
        "test_lifecycle.py::test_capabilities_and_resources",
        "test_lifecycle.py::test_the_instance_view_follows_the_environment",
    ),
    "volumes": ("*volume*", "test_snapshots.py::test_a_preparation_makes_one_snapshot_and_leaves_no_seed"),
    "the shim's own copier": ("test_snapshots.py::test_awkward_files_come_through_every_copy",),
}


@pytest.fixture(scope="session", autouse=True)
def control_plane(tmp_path_factory, bubblewrap):
    with StandIn(tmp_path_factory.mktemp("cluster")) as stand_in, pytest.MonkeyPatch.context() as patch:
        patch.setitem(Shim.defaults, "yr_address", stand_in.address)
        # An environment's processes now descend from the stand-in.
        sleeper = Shim.sleeper
        patch.setattr(Shim, "sleeper", lambda _, seconds: sleeper(stand_in, seconds))
        yield


def pytest_collection_modifyitems(config, items):
    def applies(item):
        name = f"{item.path.name}::{item.originalname}"
        patterns = [pattern for group in EMBEDDED_ONLY.values() for pattern in group]
        shares = {"shim", "py_shim", "execd_shim"} & set(item.fixturenames)
        return shares and "cluster" not in item.fixturenames and not any(fnmatch(name, p) for p in patterns)

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)
