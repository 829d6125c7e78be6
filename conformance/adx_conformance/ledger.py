"""The running account of a run: coverage, findings by cause, and how each proof fared."""

import statistics
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping

from adx_conformance import profiles
from adx_conformance.allowlist import Entry
from adx_conformance.bench import Trial
from adx_conformance.calls import UNKNOWN_ACTION, UNKNOWN_ROUTE
from adx_conformance.findings import Cause, Group, causes
from adx_conformance.plan import Plan
from adx_conformance.targets.target import Target
from adx_reports import record
from adx_reports.record import TargetName

PSEUDO_OPERATIONS = {
    UNKNOWN_ACTION: "the endpoint itself: its headers, and actions that are not in the contract",
    UNKNOWN_ROUTE: "methods and paths that are not in the contract",
}


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.groups: dict[Cause, Group] = {}
        self.skipped: list[record.Skipped] = []
        self._coverage: dict[str, dict[TargetName, record.Coverage]] = defaultdict(dict)
        self._latencies: dict[tuple[str, TargetName], array[float]] = defaultdict(lambda: array("f"))
        self._proved: dict[str, tuple[bool | None, str]] = {}
        self._proved_by: dict[str, list[Entry]] = defaultdict(list)
        for entry in plan.allowlist.entries:
            if proof := plan.proofs.get(entry.name):
                self._proved_by[proof.id].append(entry)

    @property
    def new(self) -> dict[Cause, Group]:
        return {cause: self.groups[cause] for cause in sorted(self.groups) if not cause.entry}

    def add(self, trial: Trial) -> None:
        for found in trial.observations:
            for cause in causes(found):
                if cause in self.groups:
                    self.groups[cause].consider(found, trial.scenario)
                else:
                    self.groups[cause] = Group(example=found, scenario=trial.scenario)
        for name, reason in trial.skipped.items():
            self.skipped.append(record.Skipped(scenario=trial.scenario.id, target=name, reason=reason))
        for name, playback in trial.playbacks.items():
            if name in trial.skipped:
                continue
            for index, exchange in enumerate(playback.steps):
                coverage = self._coverage[exchange.call.id].setdefault(name, record.Coverage())
                coverage.invalid += bool(exchange.violations)
                coverage.valid += not exchange.violations
                coverage.succeeded += exchange.answer.succeeded and not exchange.violations
                coverage.compared += index in trial.judgement.compared and not trial.on_record
                if exchange.milliseconds is not None:
                    self._latencies[exchange.call.id, name].append(exchange.milliseconds)
        for entry in self._proved_by.get(trial.scenario.id, ()):
            # A generated scenario may have the id of one that was recorded.
            if trial.scenario == self._plan.proofs[entry.name]:
                self._prove(entry, trial)

    def _prove(self, entry: Entry, trial: Trial) -> None:
        if any(
            match.entry == entry.name for found in trial.judgement.observations for match in found.matches
        ):
            note = f"checked against the recordings: it {trial.skipped['execd']}" if trial.on_record else ""
            self._proved[entry.name] = True, note
        elif entry.target not in trial.playbacks:
            self._proved[entry.name] = None, trial.skipped.get(entry.target, "its proof needs a live execd")
        elif not trial.finished(entry.target):
            self._proved[entry.name] = None, "its proof could not run to its end"
        else:
            self._proved[entry.name] = False, f"its proof {trial.scenario.id} does not show it"

    def entries(self) -> Iterator[record.Entry]:
        for entry in self._plan.allowlist.entries:
            unproved = (
                "the run ended before its proof"
                if entry.name in self._plan.proofs
                else "out of this run's scope"
            )
            shown, note = self._proved.get(entry.name, (None, unproved))
            yield record.Entry(
                name=entry.name,
                kind=entry.kind,
                target=entry.target,
                reason=entry.reason.strip(),
                state="skipped" if shown is None else "observed" if shown else "stale",
                note=note,
            )

    def operations(self, targets: Mapping[TargetName, Target]) -> Iterator[record.Operation]:
        plan = self._plan
        for (name, target_name), latencies in self._latencies.items():
            coverage = self._coverage[name][target_name]
            coverage.median_ms = round(statistics.median(latencies), 2)
            coverage.p95_ms = round(sorted(latencies)[len(latencies) * 95 // 100], 2)
        for name, operation in plan.router.contract.operations.items():
            covered = self._coverage.get(name, {})
            able = [target.name for target in targets.values() if name not in target.lacks]
            failing = [target for target in able if not (target in covered and covered[target].succeeded)]
            if name not in plan.declared and operation.actions and name not in profiles.FULL:
                yield record.Operation(id=name, state="skipped", note="a new action that cannot be confined")
            elif name not in plan.declared:
                yield record.Operation(
                    id=name, state="not-implemented", note=f"not in the {plan.settings.profile} profile"
                )
            elif name not in plan.selected:
                yield record.Operation(id=name, state="skipped", note="not selected", coverage=covered)
            elif not able:
                note = next((target.lacks[name] for target in targets.values()), "no target was reached")
                yield record.Operation(id=name, state="skipped", note=note)
            elif failing:
                note = f"never succeeded on {' or '.join(failing)}"
                yield record.Operation(id=name, state="not-exercised", note=note, coverage=covered)
            else:
                yield record.Operation(id=name, state="exercised", coverage=covered)
        for name, note in PSEUDO_OPERATIONS.items():
            if name in self._coverage or any(cause.operation == name for cause in self.groups):
                covered = self._coverage[name]
                yield record.Operation(
                    id=name, state="exercised", note=note, coverage=covered, in_contract=False
                )
