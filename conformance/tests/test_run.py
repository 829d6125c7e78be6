"""`adx-conformance run` on the real shim."""

import asyncio
import json
from types import SimpleNamespace

import pytest
import yaml

from adx_conformance.run.gate import Gate
from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.library import FIXTURES
from live_servers import aimed_at, conformance, gate

KNOWN = {"permissions-null", "no-exit-signal", "no-408", "max-entries-not-enforced"}
THEIR_OPERATIONS = "--only=file.search", "--only=process.exec"


def known_entries():
    return yaml.safe_load((FIXTURES / "allowlist/known.yaml").read_text())["entries"]


def write_known(folder, entries):
    (folder / "known.yaml").write_text(yaml.safe_dump({"format": 2, "entries": entries}))
    return folder / "known.yaml"


def test_the_known_divergences_are_exactly_four():
    assert {entry["name"] for entry in known_entries()} == KNOWN


def test_the_core_profile_passes_and_shows_the_four(py_shim, tmp_path):
    outcome = gate(*py_shim, "--profile", "core", out=tmp_path)
    assert outcome.code == 0, outcome.text
    assert outcome.entries("observed") >= KNOWN
    assert "execd (recorded)" in outcome.words
    operations = {operation["id"]: operation for operation in outcome.record["operations"]}
    assert operations["process.start"]["state"] == "not-implemented"
    assert not operations["process.start"]["coverage"]["py"]["outcomes"]
    for name in ("file.read", "file.write", "file.list", "file.search"):
        coverage = operations[name]["coverage"]["py"]
        assert coverage["succeeded"] >= coverage["valid"] / 2
        assert coverage["invalid"] > 30
    reports = [
        (tmp_path / name).read_text() for name in ("report.json", "report.html", "report.md", "junit.xml")
    ]
    assert not any(py_shim[3] in text for text in [*reports, outcome.text])


def test_a_divergence_without_its_entry_fails_by_name_and_replays(
    py_shim, execd_dialect, tmp_path, one_recording
):
    allowlist = write_known(tmp_path, [])
    outcome = gate(
        *py_shim, *THEIR_OPERATIONS, *one_recording, "--allowlist", allowlist, out=tmp_path / "out"
    )
    assert outcome.code == 1
    assert all(f"divergence/{name}" in outcome.text for name in KNOWN)
    assert "curl -sSg -i" in outcome.text
    saved = next(
        finding["saved"] for finding in outcome.new if finding["pointer"] == "/entries/*/permissions"
    )
    assert conformance("replay", saved, *py_shim[2:]).code == 1
    assert conformance("replay", saved, *aimed_at(execd_dialect)).code == 0


def test_a_generated_finding_is_shrunk_and_its_file_stays_confined(py_shim, tmp_path, one_recording):
    (tmp_path / "shim.yaml").write_text("format: 1\nentries: []\n")
    options = "--only=file.list", "--allowlist", tmp_path / "shim.yaml", *one_recording
    (finding,) = gate(*py_shim, *options, out=tmp_path / "out").new
    assert (finding["check"], finding["pointer"]) == ("accepts-invalid", "/header/X-ADX-Request-ID")
    saved = json.loads((tmp_path / "out/findings" / f"{finding['id']}.json").read_text())
    (step,) = saved["scenario"]["steps"]
    assert step["request"]["json"].keys() == {"action", "args"}
    assert conformance("replay", finding["saved"], *py_shim[2:]).code == 1
    step["request"]["json"]["args"]["path"] = "/etc"
    (tmp_path / "edited.json").write_text(json.dumps(saved))
    refused = conformance("replay", tmp_path / "edited.json", *py_shim[2:])
    assert (refused.code, "confinement" in refused.text) == (2, True)


def test_a_finding_does_not_seem_fixed_without_the_recordings_that_showed_it(
    py_shim, tmp_path, one_recording
):
    path = one_recording[1]
    path.write_text(path.read_text().replace('"hello\\n"', '"other"'))
    (finding,) = gate(*py_shim, "--only=process.exec", *one_recording, out=tmp_path).new
    assert conformance("replay", finding["saved"], *py_shim[2:], *one_recording).code == 1
    forgetful = conformance("replay", finding["saved"], *py_shim[2:])
    assert (forgetful.code, "--recordings" in forgetful.text) == (2, True)


def test_an_entry_for_what_does_not_happen_is_stale(py_shim, tmp_path, one_recording):
    sign = {"operations": ["file.read"], "check": "schema", "pointer": "/data", "value": 5}
    entry = {
        "name": "never",
        "target": "py",
        "reason": "Made up.",
        "proof": "file.read/text",
        "signs": [sign],
    }
    allowlist = write_known(tmp_path, [*known_entries(), entry])
    outcome = gate(
        *py_shim, "--only=file.read", *one_recording, "--allowlist", allowlist, out=tmp_path / "out"
    )
    assert (outcome.code, outcome.new, outcome.entries("stale")) == (1, [], {"never"})
    assert outcome.entries("skipped") >= {"no-408", "no-exit-signal"}


def test_the_four_are_stale_on_a_shim_in_the_execd_dialect(execd_dialect, tmp_path, one_recording):
    outcome = gate(*aimed_at(execd_dialect), *THEIR_OPERATIONS, *one_recording, out=tmp_path)
    assert (outcome.code, outcome.new) == (1, [])
    assert outcome.entries("stale") >= KNOWN


def test_a_drifted_contract_is_fuzzed_as_it_is_and_fails(small, shared, tmp_path):
    outcome = gate(small.target, "--contract", shared / "contract/next", "--only=file.mkdir", out=tmp_path)
    assert outcome.code == 1
    assert outcome.record["drift"]
    assert any("recursive" in finding["request"]["body"] for finding in outcome.new)


def test_a_budget_buys_new_cases_until_it_is_spent(shim, first_round, one_recording, monkeypatch):
    usual = sum(scenario.id.startswith("generated/runtimeHealth/") for scenario in first_round)
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("adx_conformance.run.gate.time", clock)

    def progress(what, played, total):
        if played > len(plan.scenarios) + usual:
            clock.monotonic = lambda: 60

    options = {"only": ("runtimeHealth",), "recordings": one_recording[1], "budget": 60}
    plan = make_plan(Settings(shim=shim.url, shim_token=shim.token, **options))
    record = asyncio.run(asyncio.wait_for(Gate(plan, progress).run(), 300))
    assert (record.verdict, record.seconds) == ("pass", 60)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--only", "file.raed"], "try file.read"),
        (["--only", "createTenantKey"], "never sent"),
        (["--shim", "http://shim.invalid"], "--allow-remote"),
        (["--shim", "127.0.0.1:1"], "takes a URL"),
        (["--shim", "http://user:secret@127.0.0.1:1"], "no credentials"),
        (["--execd", "/no/such/binary"], "executable"),
    ],
)
def test_what_cannot_run_says_why(tmp_path, options, complaint):
    outcome = gate(*options, out=tmp_path)
    assert (outcome.code, complaint in outcome.text, "Traceback" in outcome.text) == (2, True, False)
