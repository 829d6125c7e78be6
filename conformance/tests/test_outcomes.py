"""Every step has one outcome, a retry erases nothing, and each sign of an entry is stale on its own."""

import pytest
import yaml

from adx_conformance.oracles.oracle import Abstention, Oracle, Ruling
from adx_conformance.oracles.registry import ORACLES
from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.library import FIXTURES
from adx_conformance.scenarios.scenario import ROOT, Need, Origin, Scenario, invoke
from adx_conformance.values.difference import Difference
from fault_proxy import Fault, change, planted
from live_servers import carried_out, expecting, gate, only, played


def counts(outcome):
    coverages = (
        each["coverage"]["py"]["outcomes"]
        for each in outcome.record["operations"]
        if "py" in each["coverage"]
    )
    return sorted(name for counted in coverages for name, count in counted.items() for _ in range(count))


def plan_for(shim, url=None, **options):
    return make_plan(Settings(shim=url or shim.url, shim_token=shim.token, **options))


def wrong_once():
    def is_first(x):
        return x.memory.setdefault("first", x.number) == x.number

    return Fault(
        "once", "file.exists", "value /exists", change("/result/exists", lambda _: False), when=is_first
    )


LOOK = Scenario(id="flaky", steps=[expecting(invoke("file.exists", path=ROOT), exists=True)])


def test_every_step_has_exactly_one_outcome(shim):
    say = invoke("process.exec", cmd="echo a")
    scenarios = [
        Scenario(id="passed", steps=[expecting(say, stdout="a\n")]),
        Scenario(id="known", setup="touch a", steps=[invoke("file.list", path=ROOT)]),
        # Two differences are still one step.
        Scenario(id="failed", steps=[expecting(say, stdout="b\n", exit_code=1)]),
        LOOK,
        Scenario(id="unchecked", origin=Origin.GENERATED, steps=[say]),
        Scenario(id="skipped", needs=[Need.BARE], steps=[say]),
    ]
    with planted(shim, wrong_once()) as proxy:
        outcome = played(plan_for(shim, proxy.url), *scenarios)
    assert counts(outcome) == sorted(scenario.id for scenario in scenarios)
    for kind in ("unchecked", "skipped"):
        (gap,) = outcome.record[kind]
        assert (gap["scenario"], gap["steps"], bool(gap["reason"])) == (kind, 1, True)


def test_a_failure_that_does_not_repeat_is_flaky_and_fails_the_run(shim):
    with planted(shim, wrong_once()) as proxy:
        outcome = played(plan_for(shim, proxy.url), LOOK)
    assert (outcome.code, counts(outcome), [each["flaky"] for each in outcome.new]) == (1, ["flaky"], [True])


@pytest.mark.parametrize(("within", "code", "reruns"), [(0.1, 0, 1), (3000, 1, 0)])
def test_only_a_scenario_whose_timing_premise_failed_is_run_again(shim, within, code, reruns):
    late = Scenario(id="late", within=within, steps=[invoke("process.exec", cmd="sleep 0.2"), *LOOK.steps])
    with planted(shim, wrong_once()) as proxy:
        outcome = played(plan_for(shim, proxy.url), late)
    assert (outcome.code, len(outcome.record["rerun"])) == (code, reruns)


@pytest.mark.parametrize(
    ("scope", "stale"), [("--only=file.list", [2]), ("--supports=file.list,file.search", [2, 3])]
)
def test_each_sign_is_stale_on_its_own(py_shim, one_recording, tmp_path, scope, stale):
    known = yaml.safe_load((FIXTURES / "allowlist/known.yaml").read_text())
    known["entries"][0]["signs"] += [
        {"operations": ["file.list"], "check": "schema", "pointer": "/entries/*/size", "value": None},
        # A run that is not about this operation cannot tell.
        {"operations": ["file.search"], "check": "schema", "pointer": "/entries/*/name", "value": None},
    ]
    (tmp_path / "known.yaml").write_text(yaml.safe_dump(known))
    outcome = gate(
        *py_shim, scope, *one_recording, "--allowlist", tmp_path / "known.yaml", out=tmp_path / "out"
    )
    assert (outcome.code, outcome.new, outcome.entries("stale")) == (1, [], {"permissions-null"}), (
        outcome.text
    )
    (note,) = [entry["note"] for entry in outcome.record["entries"] if entry["state"] == "stale"]
    assert note.startswith("nothing shows its sign 2 (schema /entries/*/size in file.list)")
    assert [number for number in (1, 2, 3) if f"its sign {number} " in note] == stale


def test_a_users_entry_applies_under_the_execd_dialect(execd_dialect, one_recording, tmp_path):
    sign = {"operations": ["file.exists"], "check": "schema", "pointer": "/exists", "value": None}
    proof = {
        "id": "mine",
        "steps": [{"request": {"json": {"action": "file.exists", "args": {"path": ROOT}}}}],
    }
    entry = {"name": "mine", "target": "py", "reason": "Made up.", "proof": proof, "signs": [sign]}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"format": 2, "entries": [entry]}))
    options = "--shim", execd_dialect.url, "--shim-token", execd_dialect.token, "--dialect=execd"
    outcome = gate(
        *options,
        *only("file.exists"),
        *one_recording,
        "--allowlist",
        tmp_path / "mine.yaml",
        out=tmp_path / "out",
    )
    assert (outcome.code, outcome.entries("stale")) == (1, {"mine"})


class NoHiddenFiles(Oracle):
    checks = {"hidden": "wrong result"}

    def judge(self, turn):
        path = turn.exchange.call.args.get("path")
        if not (self.target.live and turn.exchange.call.id == "file.exists" and turn.answer.succeeded):
            return None
        if not isinstance(path, str):
            return Abstention("there is no path")
        is_shown = path.endswith("/.hidden.py") and turn.answer.json["exists"]
        return Ruling([Difference("hidden", "/exists", True, False)] * is_shown, "a made-up rule")


def test_a_new_check_is_one_oracle(shim, one_recording, tmp_path):
    settings = {
        "shim": shim.url,
        "shim_token": shim.token,
        "only": ("file.exists",),
        "recordings": one_recording[1],
    }
    oracles = [*ORACLES, NoHiddenFiles]
    outcome = carried_out(make_plan(Settings(**settings), oracles=oracles))
    (finding,) = outcome.new
    assert (outcome.code, finding["check"], finding["harm"]) == (1, "hidden", "wrong result")
    assert "by a made-up rule" in finding["expected"]
    entry = {"name": "shown", "target": "py", "reason": "Made up.", "proof": finding["case"]["scenario"]}
    (tmp_path / "mine.yaml").write_text(
        yaml.safe_dump({"format": 2, "entries": [entry | {"signs": finding["case"]["signs"]}]})
    )
    accepted = carried_out(
        make_plan(Settings(**settings, allowlist=(tmp_path / "mine.yaml",)), oracles=oracles)
    )
    assert (accepted.code, "shown" in accepted.entries("observed")) == (0, True)
