from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from adx_reports import files
from adx_reports.outline import Outline
from adx_reports.record import Checked, ContractInfo, Score
from adx_reports.since import History
from sample_runs import LIVE, PY, RECORDED, change, finding, passing, rechecked

READ, STAT, WRITE = map(finding, ["file.read", "file.stat", "file.write"])


def groups(new, old):
    found = History(Outline(new), [old]).now.groups
    return {group: [item.finding.operation for item in items] for group, items in found.items() if items}


def test_findings_are_matched_by_cause():
    old = passing(findings=[READ, STAT])
    moved = replace(STAT, operation="file.list", pointer="/entries/*/size", got="5")
    new = passing(findings=[moved, WRITE], checked=rechecked(old), seed=8)
    assert groups(new, old) == {"fixed": ["file.read"], "new": ["file.write"], "remaining": ["file.list"]}
    assert "seeds differ" in History(Outline(new), [old]).caveat


@pytest.mark.parametrize(
    "later",
    [
        {"checked": {}},
        {"checked": {"py": Checked(judged=f"{READ.evidence.judged}0 {STAT.evidence.judged}")}},
        {"checked": {"execd": Checked(judged=READ.evidence.judged)}},
        {"checked": {"py": Checked(judged=READ.evidence.judged, wrong=f"a {READ.evidence.wrong} b")}},
        {"targets": [replace(RECORDED, name="py")]},
        {"differences": [READ]},
    ],
)
def test_only_what_was_sent_again_judged_alike_and_right_is_fixed(later):
    old = passing(findings=[READ])
    clean = passing(findings=[], checked=rechecked(old))
    assert groups(clean, old) == {"fixed": ["file.read"]}
    assert groups(replace(clean, **later), old) == {"not rechecked": ["file.read"]}


def test_one_right_answer_does_not_fix_a_flaky_finding():
    old = passing(findings=[replace(READ, flaky=True)])
    assert groups(passing(findings=[], checked=rechecked(old)), old) == {"not rechecked": ["file.read"]}


def test_a_cause_that_an_allowlist_split_is_fixed_only_whole():
    old = passing(findings=[READ, finding("file.read", "no-408", evidence=STAT.evidence)])
    half = passing(findings=[], checked=rechecked(passing(findings=[READ])))
    assert groups(half, old) == {"not rechecked": ["file.read"]}
    assert groups(replace(half, checked=rechecked(old)), old) == {"fixed": ["file.read"]}


entries = st.lists(st.sampled_from([None, "no-408", "renamed"]), min_size=1, unique=True)


@settings(max_examples=30)
@given(entries, entries)
def test_the_allowlist_changes_nothing(before, after):
    old, new = (passing(findings=[finding("file.read", name) for name in names]) for names in (before, after))
    assert groups(replace(new, checked=rechecked(old)), old) == {"remaining": ["file.read"]}


def test_findings_of_format_1_are_matched_by_place_and_never_fixed():
    stored = files.read(Path(__file__).with_name("format-1"))
    old = replace(stored, findings=[found for found in stored.findings if found.entry is None])
    wider = finding("file.stat", check="status", pointer="", operations=["file.read"])
    assert groups(passing(findings=[wider, STAT], checked=rechecked(passing())), old) == {
        "new": ["file.stat"],
        "remaining": ["file.stat"],
        "not rechecked": ["createEnvironment", "file.write", "file.write"],
    }
    assert list(groups(stored, stored)) == ["remaining"]


def test_the_comparison_covers_verdict_contract_drift_and_score():
    old = passing(verdict="fail", partial=["--only a"], drift=[change(id="a"), change(id="b")])
    new = passing(
        contract=ContractInfo(source="next", commit="0123456789abcdef", digest="sha256:4567"),
        drift=[change(id="b"), change(id="c")],
        targets=[replace(PY, score=Score(clean=5, supported=8)), replace(LIVE, score=PY.score)],
    )
    history = History(Outline(new), [old])
    assert history.changes == {
        "verdict": "FAIL (partial) -> PASS",
        "contract": "a7ca2f51f146 -> 0123456789ab",
        "drift": "2 changes -> 2 changes (1 new, 1 gone)",
        "score of py": "3 of 7 -> 5 of 8",
        "score of execd": "none -> 3 of 7",
    }
    assert "not whole" in history.caveat
    edited = passing(contract=replace(old.contract, digest="sha256:4567"))
    assert History(Outline(edited), [old]).changes["contract"] == "sha256:0123 -> sha256:4567"
