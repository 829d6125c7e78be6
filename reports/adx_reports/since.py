"""Compare a run with earlier ones: what was fixed, what is new, and how the releases trend."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from msgspec import Struct

from adx_reports.matrix import operations_of
from adx_reports.outline import Outline, heading
from adx_reports.record import Finding, RunRecord, Score
from adx_reports.text import counted

GROUPS = ("fixed", "new", "remaining", "not rechecked")
_Key = tuple[str, ...]


class Item(Struct, frozen=True):
    """One cause. The finding is the later run's if that has it."""

    finding: Finding
    note: str = ""

    @property
    def name(self) -> str:
        return heading(self.finding)

    @property
    def detail(self) -> str:
        found = self.finding
        about = f"accepted as {found.entry}" if found.entry else f"expected {found.expected}, got {found.got}"
        return "; ".join(filter(None, [self.note, about]))


class Release(Struct, frozen=True):
    """One row of the trend."""

    run: Outline
    # Against the release before it. The first has none.
    groups: dict[str, list[Item]]

    @property
    def scores(self) -> dict[str, Score]:
        return {target.name: target.score for target in self.run.record.targets if target.score}

    @property
    def accepted(self) -> int:
        return len(self.run.record.findings) - len(self.run.new)

    @property
    def headline(self) -> str:
        shown = {name: items for name, items in self.groups.items() if items or name != "not rechecked"}
        return ", ".join(f"{len(items):,} {name}" for name, items in shown.items())

    def score(self, target: str) -> str:
        found = self.scores.get(target)
        return f"{found.clean:,} of {found.supported:,}" if found else "none"

    @property
    def verdict(self) -> str:
        """A failing run of a part has few findings, which must not read as progress."""
        run = self.run
        return f"{run.verdict} (partial)" if run.partial and run.standing != "partial" else run.verdict


class History:
    """The earlier runs, the oldest first, and then this one."""

    def __init__(self, now: Outline, earlier: Sequence[RunRecord]) -> None:
        runs = [*map(Outline, sorted(earlier, key=lambda record: record.started)), now]
        self.releases = [Release(runs[0], {})]
        self.releases += [Release(new, _groups(old.record, new.record)) for old, new in pairwise(runs)]
        self.before, self.now = self.releases[-2:]
        self.scored = list(dict.fromkeys(name for release in self.releases for name in release.scores))

    def name(self, release: Release) -> str:
        record = release.run.record
        return record.name or ("this run" if release is self.now else record.started)

    @property
    def title(self) -> str:
        return f"Since {self.name(self.before)}"

    @property
    def changes(self) -> dict[str, str]:
        """How all but the findings changed since the release before."""
        old, new = self.before.run, self.now.run
        same_contract = old.record.contract.digest == new.record.contract.digest
        digests = (run.record.contract.digest[:19] for run in (old, new))
        contracts = (old.contract, new.contract) if old.contract != new.contract else digests
        changes = {
            "verdict": _arrow(self.before.verdict, self.now.verdict),
            "contract": f"{new.contract}, as before" if same_contract else " -> ".join(contracts),
            "drift": _drift(old.record, new.record),
        }
        scored = [name for name in self.scored if name in self.before.scores | self.now.scores]
        return changes | {f"score of {t}": _arrow(self.before.score(t), self.now.score(t)) for t in scored}

    @property
    def caveat(self) -> str:
        old, new = self.before.run.record, self.now.run.record
        caveats = {
            "The seeds differ, so the two runs generated different requests.": old.seed != new.seed,
            "The earlier run was not whole, so a new finding may be older than it.": (
                old.partial or old.verdict == "error"
            ),
        }
        return " ".join(text for text, holds in caveats.items() if holds)

    @property
    def table(self) -> list[list[str]]:
        """The trend as text, with its header."""
        header = ["Release", "Date", "Verdict", "Contract", "Drift", "To fix", "Accepted", "Fixed"]
        rows = [[*header, *(f"Score of {name}" for name in self.scored)]]
        for release in self.releases:
            run = release.run
            counts = (f"{count:,}" for count in (len(run.record.drift), len(run.new), release.accepted))
            fixed = f"{len(release.groups['fixed']):,}" if release.groups else ""
            about = self.name(release), run.record.started[:10], release.verdict, run.contract
            rows.append([*about, *counts, fixed, *map(release.score, self.scored)])
        return rows


def _arrow(old: str, new: str) -> str:
    return f"{new}, as before" if old == new else f"{old} -> {new}"


def _drift(old: RunRecord, new: RunRecord) -> str:
    # A change of format 1 has no id.
    by_id = all(change.id for change in (*old.drift, *new.drift))
    before, now = (
        {change.id if by_id else (change.rule, change.subject, *change.operations) for change in run.drift}
        for run in (old, new)
    )
    sizes = [counted(len(run.drift), "change") if run.drift else "none" for run in (old, new)]
    if before == now:
        return _arrow(*sizes)
    return f"{' -> '.join(sizes)} ({len(now - before):,} new, {len(before - now):,} gone)"


def _groups(old: RunRecord, new: RunRecord) -> dict[str, list[Item]]:
    by_cause = all(finding.cause for finding in (*old.findings, *new.findings))

    def keys(*findings: Finding) -> set[_Key]:
        return {key for finding in findings for key in _keys(finding, by_cause=by_cause)}

    before, now, differing = keys(*old.findings), keys(*new.findings), keys(*new.differences)
    groups: dict[str, list[Item]] = {name: [] for name in GROUPS}
    for same in _causes(new):
        groups["remaining" if keys(*same) & before else "new"].append(Item(same[0]))
    recheck = _Recheck(old, new)
    for same in _causes(old):
        if keys(*same) & now:
            continue
        doubt = next(filter(None, map(recheck.doubt, same)), "")
        if keys(*same) & differing:
            doubt = "it still differs, but the later run does not hold the target to execd"
        groups["not rechecked" if doubt else "fixed"].append(Item(same[0], doubt))
    return groups


def _keys(finding: Finding, *, by_cause: bool) -> Iterator[_Key]:
    if by_cause:
        yield finding.target, finding.cause
    else:
        pointers = {finding.pointer, *finding.pointers}
        yield from product([finding.target], operations_of(finding), [finding.check], pointers)


def _causes(record: RunRecord) -> list[list[Finding]]:
    """An allowlist can split a cause into several findings. One that it does not cover stands for them."""
    causes: dict[_Key, list[Finding]] = defaultdict(list)
    for found in sorted(record.findings, key=lambda found: found.entry is not None):
        own = (found.cause,) if found.cause else (found.operation, found.check, found.pointer)
        causes[found.target, *own].append(found)
    return list(causes.values())


class _Recheck:
    """Whether the later run sent a finding's request again, judged it the same way, and found it right."""

    def __init__(self, old: RunRecord, new: RunRecord) -> None:
        self._judged = {name: set(checked.judged.split()) for name, checked in new.checked.items()}
        self._wrong = {name: set(checked.wrong.split()) for name, checked in new.checked.items()}
        was_live, is_live = ({t.name for t in run.targets if t.mode == "live"} for run in (old, new))
        self._gone = was_live - is_live

    def doubt(self, finding: Finding) -> str:
        if finding.evidence is None:
            return "the earlier record does not say what would prove a fix"
        if finding.target in self._gone:
            return "its target did not run"
        if finding.evidence.judged not in self._judged.get(finding.target, ()):
            return "its request was not sent again and judged the same way"
        if finding.evidence.wrong in self._wrong[finding.target]:
            return "its request still gets a wrong answer"
        return "it was flaky, so one right answer proves nothing" if finding.flaky else ""
