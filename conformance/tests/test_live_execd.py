"""`--execd URL` and `record`. The server given as execd is the small one, which keeps only the contract."""

import json
import urllib.request
from pathlib import Path

import pytest

from live_servers import conformance, gate, only


@pytest.fixture
def bare(small):
    return "--execd", f"{small.url}/bare", "--execd-token", small.token


def test_a_live_execd_is_held_to_what_was_recorded_of_it(small, bare, py_shim, one_recording, tmp_path):
    recordings = tmp_path / "execd.jsonl"
    outcome = conformance(
        "record", *bare, *only("file.stat", "process.kill"), *one_recording, "--out", recordings
    )
    assert outcome.code == 0, outcome.text
    header, *scenarios = map(json.loads, recordings.read_text().rstrip("\n").split("\n"))
    assert (header["format"], "a server given as execd" in header["provenance"]) == (2, True)
    assert any("/0/json/pid" in each.get("volatile", ()) for each in scenarios)
    assert any(each["id"].startswith("generated/file.stat/") for each in scenarios)
    assert small.token not in recordings.read_text()

    def departures():
        outcome = gate(*py_shim, *bare, *only("file.stat"), "--recordings", recordings, out=tmp_path / "out")
        assert [target["mode"] for target in outcome.record["targets"]] == ["live", "live"]
        assert outcome.operation("file.stat")["coverage"]["execd"]["compared"] > 100
        return [each for each in outcome.new if each["check"] == "recording"]

    assert departures() == []
    small.switch("other-statuses")
    finding = departures()[0]
    assert (finding["target"], finding["operation"], finding["got"]) == ("execd", "file.stat", "400")
    # A binary, unlike this URL, is not saved.
    path = Path(finding["saved"])
    path.write_text(path.read_text().replace(json.dumps(bare[1]), "null"))
    forgetful = conformance("replay", path, *py_shim)
    assert (forgetful.code, "rests on the run's --execd" in forgetful.text) == (2, True)


def test_runs_on_one_bare_server_do_not_leak_into_each_other(small, tmp_path):
    for _ in range(2):
        outcome = gate(f"{small.target}/bare", *only("process.list", "file.exists"), out=tmp_path)
        assert outcome.code == 0, outcome.text
    look = {"action": "process.exec", "args": {"cmd": "ls /tmp | grep '^tmp[mpt]*$'"}}
    headers = {"X-Auth": small.token, "Content-Type": "application/json"}
    request = urllib.request.Request(f"{small.url}/bare/invoke", json.dumps(look).encode(), headers)
    assert json.load(urllib.request.urlopen(request))["stdout"] == ""
