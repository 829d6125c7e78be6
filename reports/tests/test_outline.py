import pytest
from msgspec.structs import replace

from adx_reports.outline import Outline
from adx_reports.record import Skipped
from adx_reports.since import progress
from sample_runs import LIVE, PY, entry, failing, finding, operation, passing


def matrix(record):
    return {
        row.operation.id: tuple(", ".join(outcome.label for outcome in cell) for cell in row.cells.values())
        for row in Outline(record).rows
    }


def test_cells_follow_from_the_record():
    assert matrix(failing()) == {
        "process.exec": ("known", "no finding"),
        "file.read": ("by design", "no finding"),
        "file.write": ("no finding", "execd's fault"),
        "file.list": ("known", "no finding"),
        "file.search": ("known", "no finding"),
        "file.stat": ("new", "no finding"),
        "createEnvironment": ("not compared", "skipped"),
        "updateNetwork": ("not implemented", "skipped"),
        "openPty": ("skipped", "skipped"),
        "file.rename": ("not exercised", "skipped"),
    }


@pytest.mark.parametrize(
    ("listed", "cells"),
    [
        (operation("a"), ("agrees", "agrees")),
        (operation("a", compared=0), ("not compared", "not compared")),
        (operation("a", "not-exercised", succeeded=0), ("not exercised", "not exercised")),
        (operation("a", "not-exercised", sides=[]), ("not exercised", "skipped")),
    ],
)
def test_agreement_needs_a_comparison_and_a_success(listed, cells):
    assert matrix(passing(operations=[listed], findings=[])) == {"a": cells}


def test_a_new_finding_shows_first_beside_accepted_ones():
    record = passing(
        entries=[entry("departure", "shim")],
        findings=[finding("file.read", "departure"), finding("file.read")],
    )
    assert matrix(record)["file.read"][0] == "new, by design"


def test_rows_lead_with_what_matters():
    assert list(matrix(failing(operations=failing().operations[::-1]))) == [
        *("file.stat", "file.rename", "file.search", "file.list", "process.exec"),
        *("file.write", "file.read", "createEnvironment", "openPty", "updateNetwork"),
    ]


def test_no_finding_goes_missing():
    cells = matrix(passing(findings=[finding("routing"), finding("file.read", "not-listed")]))
    assert (cells["routing"][0], cells["file.read"][0]) == ("new", "new")


def counts(new, old):
    return {group: count for group, count in progress(Outline(new), old).counts.items() if count}


def test_since_sorts_findings_by_id():
    old = passing(findings=[finding("file.read"), finding("file.stat")])
    new = passing(findings=[finding("file.stat", got="5"), finding("file.write")], seed=8)
    changes = progress(Outline(new), old)
    assert {group: [item.name for item in items] for group, items in changes.groups.items()} == {
        "fixed": ["py (live) file.read: value /size"],
        "new": ["py (live) file.write: value /size"],
        "remaining": ["py (live) file.stat: value /size"],
    }
    assert "seeds differ" in changes.caveat


@pytest.mark.parametrize(
    "narrower",
    [
        {"operations": []},
        {"operations": [operation("file.read", "skipped", sides=[])]},
        {"operations": [operation("file.read", "not-implemented", sides=[])]},
        {"operations": [operation("file.read", "not-exercised", succeeded=0)]},
        {"operations": [operation("file.read", compared=0)]},
        {"skipped": [Skipped(scenario="read-big", target="py", reason="needs a server limit")]},
        {"targets": passing().targets},
        {"verdict": "error"},
    ],
)
def test_what_was_not_looked_at_again_is_not_fixed(narrower):
    old = passing(targets=[PY, LIVE], findings=[finding("file.read", scenario="read-big")])
    clean = replace(old, findings=[])
    assert counts(clean, old) == {"fixed": 1}
    assert counts(replace(clean, **narrower), old) == {"not rechecked": 1}


def test_a_finding_in_recordings_is_fixed_when_they_are_compared_again():
    listed = [operation("file.read", sides=["py"], compared=5)]
    old = passing(operations=listed, findings=[finding("file.read", target="execd")])
    assert counts(replace(old, findings=[]), old) == {"fixed": 1}


def test_a_finding_outside_any_operation_is_fixed_only_by_a_run_as_wide():
    old = passing(findings=[finding("routing")])
    assert counts(passing(findings=[]), old) == {"fixed": 1}
    assert counts(passing(findings=[], operations=old.operations[:1]), old) == {"not rechecked": 1}


@pytest.mark.parametrize(
    ("entries", "group"),
    [
        ([], "fixed"),
        ([entry("no-408", state="stale")], "fixed"),
        ([entry("no-408", state="skipped")], "not rechecked"),
        ([entry("no-408")], "not rechecked"),
    ],
)
def test_an_accepted_difference_is_fixed_once_its_proof_stops_showing_it(entries, group):
    old = passing(findings=[finding("file.search", "no-408")])
    assert counts(passing(findings=[], entries=entries), old) == {group: 1}
