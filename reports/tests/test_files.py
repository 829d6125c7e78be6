import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from click.testing import CliRunner

from adx_conformance.cli.report import report
from adx_conformance.values.errors import CannotRun
from adx_reports import files, schema
from sample_runs import failing, filled_with, finding, passing, rechecked, three_servers

NAMES = ["badge.json", "badge.svg", "junit.xml", "report.html", "report.json", "report.md"]
# What version 0.1.0 wrote for `run --only file.read` with an empty design.yaml.
FORMAT_1 = Path(__file__).with_name("format-1")


def save(record, folder):
    files.write_all(record, folder)
    return folder / "report.json"


@pytest.mark.parametrize("record", [passing(), failing(), filled_with("é\x00\ud800\u202e")])
def test_a_record_reads_back_unchanged(record, tmp_path):
    assert files.read(save(record, tmp_path)) == record
    assert sorted(path.name for path in tmp_path.glob("*.*")) == NAMES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_as_windows_saves_it(encoding, tmp_path):
    path = save(failing(), tmp_path)
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert files.read(path) == failing()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.rstrip()[:-1], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "<!doctype html>", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "[]", "not a run record"),
        (lambda text: '{"format": 1, "changes": []}', "not a run record"),
        (lambda text: '{"format": 3}', "format 3 is newer"),
        (lambda text: text.replace('"findings"', '"other"'), "missing required field `findings`"),
        (lambda text: text.replace('"count": 2', '"count": -2'), r">= 0 - at `\$.findings\[0\].count`"),
        (lambda text: text.replace("41.5", "Infinity"), r"\$.seconds"),
        (lambda text: text.replace("41.5", "NaN"), r"\$.seconds"),
        (lambda text: text.replace('"pass"', r'"\ud800"'), "damaged"),
    ],
)
def test_a_bad_record_is_refused_with_its_cause(damage, cause, tmp_path):
    path = save(passing(), tmp_path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(files.BadRecord, match=f"report.json: .*{cause}"):
        files.read(path)


def test_an_oversized_file_is_refused(tmp_path):
    path = tmp_path / "huge.json"
    with path.open("wb") as file:
        file.truncate(files.MOST_BYTES + 1)
    with pytest.raises(files.BadRecord, match="at most 256 MiB"):
        files.read(path)


def test_the_published_schema_is_current():
    assert schema.PATH.read_text() == schema.generate(), "run `python -m adx_reports.schema`"


def test_the_published_schema_judges_records(tmp_path):
    validator = jsonschema_rs.validator_for(json.loads(schema.PATH.read_text()))
    document = json.loads(save(failing(), tmp_path).read_text())
    validator.validate(document)
    assert not validator.is_valid(document | {"format": 3})
    assert not validator.is_valid(document | {"verdict": "fine"})


def invoke(*arguments):
    return CliRunner().invoke(report, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(("verdict", "code"), [("pass", 0), ("fail", 1), ("error", 2)])
def test_the_command_exits_by_the_verdict_and_renders_the_same_files(verdict, code, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert invoke(save(passing(verdict=verdict), first), "--out", second).exit_code == code
    for name in NAMES:
        assert (second / name).read_bytes() == (first / name).read_bytes()


def test_releases_make_a_trend_in_the_order_in_which_they_ran(tmp_path):
    broken = failing(targets=passing().targets, started="2027-01-01T10:00:00Z")
    invoke(save(broken, tmp_path / "run"), "--name", "v1.1", "--out", tmp_path / "b")
    save(passing(started="2026-12-01T10:00:00Z"), tmp_path / "v1.0")
    new = save(passing(checked=rechecked(broken)), tmp_path)
    olds = "--since", tmp_path / "b", "--since", tmp_path / "v1.0/report.json"
    output = invoke(new, *olds, "--name", "v1.2", "--out", tmp_path).output
    for text in (output, *((tmp_path / name).read_text("utf-8") for name in ("report.md", "report.html"))):
        assert text.index("Since v1.1") < text.index("1 fixed, 0 new, 6 remaining") < text.index("Known div")
    trend = [line.split() for line in output.partition("Trend\n")[2].splitlines()[1:4]]
    assert [f"{row[0]} {row[2]} {row[5]}" for row in trend] == ["v1.0 PASS 0", "v1.1 FAIL 1", "v1.2 PASS 0"]
    assert files.read(new).name == "v1.2"


def test_a_name_that_is_not_saved_says_so(tmp_path):
    assert "not saved" in invoke(save(passing(), tmp_path), "--name", "v1").stderr
    assert files.read(tmp_path).name is None


def test_the_files_of_findings_travel_with_the_report(tmp_path):
    record = three_servers()
    (tmp_path / "alone.json").write_bytes(save(record, tmp_path / "run").read_bytes())
    output = invoke(tmp_path / "alone.json", "--out", tmp_path / "site").output
    first = record.findings[0]
    case = tmp_path / "site/findings" / f"{first.id}.json"
    assert json.loads(case.read_text()) == first.case
    assert f"replay {case} --target go=http://127.0.0.1:1\n" in output
    assert subprocess.check_output(["sh", case.with_suffix(".sh")], text=True).startswith("  two\nlines\n{")


def test_only_the_files_of_an_earlier_run_are_cleared(tmp_path):
    save(three_servers(), tmp_path)
    (tmp_path / "findings/notes.sh").write_text("mine")
    save(passing(), tmp_path)
    assert [path.name for path in (tmp_path / "findings").iterdir()] == ["notes.sh"]


@pytest.mark.parametrize("name", ["../../outside", "a/b", "", "x" * 300, "0123456789\n", "\0\ud800"])
def test_an_id_names_no_file(name, tmp_path):
    out = tmp_path / "deep/out"
    save(passing(findings=[finding("file.read", id=name)]), out)
    assert {path.parent for path in tmp_path.rglob("*.*")} == {out, out / "findings"}
    assert sorted(path.suffix for path in (out / "findings").iterdir()) == [".json", ".sh"]


def test_a_terminal_that_lacks_a_character_gets_its_escape(tmp_path):
    command = [sys.executable, "-m", "adx_conformance", "report", save(passing(problems=["中"]), tmp_path)]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "latin-1"}, capture_output=True)
    assert (done.returncode, rb"\u4e2d" in done.stdout) == (0, True)


def test_the_command_names_what_it_cannot_read_or_write(tmp_path):
    path = save(passing(), tmp_path)
    with pytest.raises(CannotRun, match=r"absent\.json: No such file"):
        invoke(path, "--since", tmp_path / "absent.json")
    with pytest.raises(CannotRun, match="cannot write the reports"):
        invoke(path, "--out", path)


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_record_of_format_1_opens_whole(tmp_path):
    stored = json.loads((FORMAT_1 / "report.json").read_text())
    record = files.read(FORMAT_1)
    assert holds(json.loads(save(record, tmp_path).read_text()), stored | {"format": 2})
    assert files.read(tmp_path) == record
    assert record.partial == ["--only"]
    cases = {path.name: path.read_text() for path in (tmp_path / "findings").glob("*.json")}
    assert len(cases) == 4
    assert cases == {path.name: path.read_text() for path in (FORMAT_1 / "findings").iterdir()}
