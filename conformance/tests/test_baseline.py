"""`baseline`, `replay` and `report --since`: what is accepted, and what is called fixed."""

import json
import shutil

import pytest
import yaml

from adx_conformance.scenarios.library import FIXTURES
from live_servers import conformance, gate, only

BUGS = "mode-in-decimal", "rename-missing-crashes"
OPERATIONS = only("file.stat", "file.rename")


@pytest.fixture(scope="module")
def today(small_server, tmp_path_factory):
    """The folder of a run with two bugs, and of its baseline."""
    folder = tmp_path_factory.mktemp("today")
    small_server.switch(*BUGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADX_TOKEN_SMALL", small_server.token)
        assert len(gate(small_server.target, *OPERATIONS, out=folder).new) == 2
    assert conformance("baseline", folder, "--out", folder / "baseline.yaml").code == 0
    return folder


@pytest.fixture
def later(today, small, tmp_path):
    """Another run, and the headline of what has changed since."""

    def run(bugs, *options, allowlist=today / "baseline.yaml"):
        small.switch(*bugs)
        outcome = gate(
            small.target, *options, *["--allowlist", allowlist] * bool(allowlist), out=tmp_path / "out"
        )
        return outcome, conformance("report", tmp_path / "out", "--since", today).words

    return run


def saved(today, check):
    findings = json.loads((today / "report.json").read_text())["findings"]
    return next(finding["saved"] for finding in findings if finding["check"] == check)


def test_it_is_green_on_another_seed_and_a_new_entry_fixes_nothing(later):
    outcome, since = later(BUGS, *OPERATIONS, "--seed=3")
    assert (outcome.code, len(outcome.entries("observed"))) == (0, 2), outcome.text
    assert "0 fixed, 0 new, 2 remaining" in since


def test_it_is_red_on_a_new_bug_and_a_renamed_entry_fixes_nothing(today, later, tmp_path):
    renamed = tmp_path / "renamed.yaml"
    renamed.write_text((today / "baseline.yaml").read_text().replace("name: small-", "name: ours-"))
    outcome, since = later([*BUGS, "kill-exited-true"], *OPERATIONS, *only("process.kill"), allowlist=renamed)
    assert (outcome.code, [each["operation"] for each in outcome.new]) == (1, ["process.kill"])
    assert all(name.startswith("ours-") for name in outcome.entries("observed"))
    assert "0 fixed, 1 new, 2 remaining" in since
    # A new baseline holds the old findings too, and the same entries for them.
    assert conformance("baseline", tmp_path / "out", "--out", tmp_path / "next.yaml").code == 0
    old, new = (
        yaml.safe_load(path.read_text())["entries"]
        for path in (today / "baseline.yaml", tmp_path / "next.yaml")
    )
    assert {entry["name"] for entry in old} < {entry["name"] for entry in new}
    refused = conformance("baseline", tmp_path / "out", "--out", renamed)
    assert (refused.code, "was partial" in refused.text) == (2, True)


def test_a_real_fix_is_fixed_and_makes_its_entry_stale(today, later):
    outcome, since = later(["mode-in-decimal"], *OPERATIONS)
    (stale,) = outcome.entries("stale")
    assert (outcome.code, outcome.new, "file.rename-server-error" in stale) == (1, [], True)
    assert "1 fixed, 0 new, 1 remaining" in since
    fixed, remaining = (conformance("replay", saved(today, check)) for check in ("server-error", "value"))
    assert (fixed.code, fixed.text.startswith("Fixed")) == (0, True)
    assert (remaining.code, remaining.text.startswith("Still there")) == (1, True)


def test_what_was_not_sent_again_is_neither_fixed_nor_stale(later):
    outcome, since = later([], *only("file.exists"))
    assert (outcome.code, len(outcome.entries("skipped"))) == (0, 2)
    assert "0 fixed, 0 new, 0 remaining, 2 not rechecked" in since


def test_an_entry_does_not_make_a_replay_say_fixed(today, small):
    small.switch(*BUGS)
    assert conformance("replay", saved(today, "value"), "--allowlist", today / "baseline.yaml").code == 1


def test_a_contract_that_allows_the_fault_does_not_fix_it(small, shared, tmp_path):
    small.switch("search-any-depth")
    contract = shutil.copytree(
        shared / "contract/pinned", tmp_path / "contract", copy_function=shutil.copyfile
    )
    plane = yaml.load((contract / "data-plane.yaml").read_text(), yaml.CSafeLoader)
    plane["components"]["schemas"]["FileSearchArgs"]["properties"]["depth"] = {"type": "integer"}
    (contract / "data-plane.yaml").write_text(json.dumps(plane))
    (finding,) = gate(small.target, *only("file.search"), out=tmp_path / "old").new
    replayed = conformance("replay", finding["saved"], "--contract", contract)
    assert (replayed.code, "Fixed" in replayed.text) == (2, False), replayed.text
    gate(small.target, *only("file.search"), "--contract", contract, "--base", contract, out=tmp_path / "new")
    since = conformance("report", tmp_path / "new", "--since", tmp_path / "old").words
    assert "0 fixed" in since
    assert "1 not rechecked" in since


def test_a_removed_entry_fixes_nothing_and_a_baseline_leaves_the_built_in_ones_alone(
    py_shim, one_recording, tmp_path
):
    (tmp_path / "known.yaml").write_text("format: 2\nentries: []\n")
    options = *py_shim, *only("file.list"), *one_recording
    assert gate(*options, out=tmp_path / "old").code == 0
    assert gate(*options, "--allowlist", tmp_path / "known.yaml", out=tmp_path / "new").code == 1
    assert "0 fixed, 0 new" in conformance("report", tmp_path / "new", "--since", tmp_path / "old").words
    assert conformance("baseline", tmp_path / "new", "--out", tmp_path / "mine.yaml").code == 0
    (entry,) = yaml.safe_load((tmp_path / "mine.yaml").read_text())["entries"]
    known = yaml.safe_load((FIXTURES / "allowlist/known.yaml").read_text())["entries"][0]
    assert entry["signs"][0]["pointer"] == known["signs"][0]["pointer"]
