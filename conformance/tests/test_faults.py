"""A few of the planted faults, one of each sort. `benchmarks/faults.py` runs them all."""

import pytest

from fault_proxy import planted, reported
from live_servers import aimed_at, gate
from planted_faults import FAULTS

pytestmark = pytest.mark.usefixtures("bubblewrap")
BY_NAME = {fault.name: fault for fault in FAULTS}
# Faults on different operations share a run, since starting one costs more than its requests.
RUNS = {
    "values": ["crlf-normalised", "search-reversed", "size-null-beside-permissions"],
    "requests": ["odd-hex-accepted", "remove-lost", "unknown-command-400"],
    "management": ["envelope-not-json", "error-has-another-id", "pty-exit-code-lost"],
    "stale": ["known-fault-fixed"],
}


def through_proxy(shim, faults, options, out):
    with planted(shim, *faults) as proxy:
        return gate(*aimed_at(shim, proxy.url), *options, out=out)


def test_fault_names_are_unique():
    assert len(BY_NAME) == len(FAULTS)


def test_the_proxy_alone_passes(shim, tmp_path):
    only = ["--only", "file.read", "--only", "openPty", "--only", "getSnapshot"]
    outcome = through_proxy(shim, [], only, tmp_path)
    assert outcome.code == 0, outcome.text


@pytest.mark.parametrize("names", RUNS.values(), ids=RUNS)
def test_each_fault_fails_the_gate_with_its_own_finding(shim, names, tmp_path):
    faults = [BY_NAME[name] for name in names]
    outcome = through_proxy(shim, faults, [word for fault in faults for word in fault.only], tmp_path)
    assert outcome.code == 1, outcome.text
    assert [fault.name for fault in faults if not fault.is_among(reported(outcome.record))] == [], (
        outcome.text
    )
