"""Gives `pytest --pyargs adx_conformance` the options of `adx-conformance run`.

Every pytest run on the machine loads this module, so it imports nothing and adds nothing unless asked for.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pytest


def pytest_load_initial_conftests(
    early_config: "pytest.Config", parser: "pytest.Parser", args: list[str]
) -> None:
    if "--pyargs" in args and any(arg.partition(".")[0] == "adx_conformance" for arg in args):
        from adx_conformance.cli import pytest_suite

        pytest_suite.add_options(parser)
        early_config.pluginmanager.register(pytest_suite)
