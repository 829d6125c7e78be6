"""Files that the first release wrote or shipped. Those in format-1/ are as it left them, but for lines that
were taken out of the recordings."""

import pytest

from adx_conformance.scenarios import library
from adx_conformance.scenarios.scenario import Origin
from adx_conformance.verdict import allowlist
from live_servers import HERE, aimed_at, conformance, gate, only
from small_contract import TEXT

OLD = HERE / "format-1"


def test_a_lock_still_holds_its_contract(tmp_path):
    (tmp_path / "small.yaml").write_text(TEXT)
    assert conformance("drift", tmp_path, "--base", OLD / "contract.lock.json").code == 0
    (tmp_path / "small.yaml").write_text(TEXT.replace("maxLength: 128", "maxLength: 64"))
    assert conformance("drift", tmp_path, "--base", OLD / "contract.lock.json").code == 1


def test_an_allowlist_opens_whole():
    names = sum(path.read_text().count("\n  - name: ") for path in (OLD / "allowlist").iterdir())
    assert len(allowlist.load([OLD / "allowlist"])) == names > 20


def test_an_allowlist_and_recordings_still_pass_and_a_run_is_compared_with_an_old_one(py_shim, tmp_path):
    files = "--allowlist", OLD / "allowlist", "--recordings", OLD / "execd.jsonl"
    outcome = gate(*py_shim, *only("file.stat", "file.list"), *files, out=tmp_path)
    assert (outcome.code, outcome.entries("observed") >= {"permissions-null", "empty-request-id"}) == (
        0,
        True,
    ), outcome.text
    recorded = library.recordings(
        OLD / "execd.jsonl", library.built_in(lambda line: False)
    ).scenarios.values()
    assert [each.origin for each in recorded] == [Origin.RECORDED] * 3 + [Origin.GENERATED] * 2
    assert outcome.operation("file.stat")["coverage"]["py"]["compared"] == sum(
        step.request.json["action"] in {"file.stat", "file.info"} for each in recorded for step in each.steps
    )
    assert "0 fixed" in conformance("report", tmp_path, "--since", OLD / "run").words


def test_a_run_record_is_shown_with_its_verdict(tmp_path):
    shown, refused = (
        conformance("report", OLD / "run"),
        conformance("baseline", OLD / "run", "--out", tmp_path / "mine.yaml"),
    )
    assert (shown.code, "3 new findings" in shown.text) == (1, True)
    assert (refused.code, "run it again" in refused.text) == (2, True)


@pytest.mark.parametrize(("name", "in_execd_dialect"), [("1ec1c9c3c2", 0), ("a14846d322", 1)])
def test_a_saved_finding_replays(py_shim, execd_dialect, name, in_execd_dialect):
    path = OLD / f"run/findings/{name}.json"
    assert conformance("replay", path, *py_shim).code == 1
    assert conformance("replay", path, *aimed_at(execd_dialect)).code == in_execd_dialect
