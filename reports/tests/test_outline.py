from pathlib import Path

import pytest
from msgspec.structs import replace

from adx_reports import files
from adx_reports.matrix import Mark
from adx_reports.outline import Outline
from sample_runs import PY, entry, failing, finding, operation, passing, three_servers


def matrix(record):
    return {
        row.operation.id: tuple(", ".join(mark.label for mark in cell) for cell in row.cells.values())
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
        "updateNetwork": ("not implemented", "not implemented"),
        "openPty": ("skipped", "skipped"),
        "file.rename": ("never succeeded", "skipped"),
    }


@pytest.mark.parametrize(
    ("listed", "cells"),
    [
        (operation("a"), ("agrees", "agrees")),
        (operation("a", compared=0), ("not compared", "not compared")),
        (operation("a", "not-exercised", succeeded=0), ("never succeeded", "no finding")),
        (operation("a", "not-exercised", sides=[]), ("never succeeded", "not recorded")),
        (operation("a", "never-sent", sides=[]), ("never sent", "not recorded")),
        (operation("a", outcomes={"unchecked": 3}), ("unchecked", "unchecked")),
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


def test_each_of_three_servers_has_its_own_column():
    assert matrix(three_servers()) == {
        "file.read": ("new", "new", "no finding"),
        "file.stat": ("new", "no finding", "not implemented"),
        "file.rename": ("no finding", "no finding", "never sent"),
        "file.list": ("no finding", "no finding", "differs"),
    }


def test_a_lone_server_has_nothing_to_be_compared_with():
    record = passing(targets=[PY], operations=[operation("a", sides=["py"])], findings=[])
    assert (matrix(record), Outline(record).untested) == ({"a": ("no finding",)}, [])


def untested(record):
    return {group.title: group.operations for group in Outline(record).untested}


def test_what_was_not_tested_is_counted_whatever_else_its_row_shows():
    alone = [operation(name, sides=["py"]) for name in ("accepted", "broken", "clean", "routing")]
    alone[-1] = replace(alone[-1], in_contract=False)
    record = passing(operations=alone, findings=[finding("accepted", "no-408"), finding("broken")])
    assert untested(record) == {"3 operations not compared": ["accepted", "broken", "clean"]}
    assert Outline(record).tally[Mark.UNCOMPARED] == 3
    assert untested(three_servers()) == {
        "1 operation never sent on rust": ["file.rename"],
        "1 operation not implemented on rust, never sent": ["file.stat"],
    }


def test_what_a_run_of_format_1_left_out():
    groups = untested(files.read(Path(__file__).with_name("format-1")))
    assert groups["8 operations not implemented, never sent"][0] == "createTenantKey"
    assert list(groups)[1:] == ["43 operations skipped"]
