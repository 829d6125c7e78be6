"""The running account of a run: every step's outcome, the findings, and how each proof fared."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from adx_conformance.operations.calls import OUTSIDE_CONTRACT, Router
from adx_conformance.targets.exchange import Exchange, Playback, Unsent
from adx_conformance.targets.target import Target
from adx_conformance.verdict.causes import Cause
from adx_conformance.verdict.evidence import Digests
from adx_conformance.verdict.findings import Findings
from adx_conformance.verdict.judge import Judged, Observation, Trial
from adx_conformance.verdict.proofs import Claim, Proofs
from adx_reports import record
from adx_reports.record import Harm, Outcome, State

_WORST_FIRST: tuple[State, ...] = ("never-sent", "not-exercised", "exercised", "skipped", "not-implemented")


class Ledger:
    def __init__(
        self,
        router: Router,
        selected: Collection[str],
        claims: Sequence[Claim],
        harms: Mapping[str, Harm],
        *,
        narrow: bool,
    ) -> None:
        """A `narrow` run reports nothing of the operations that only prepare or probe the selected ones."""
        self.findings = Findings(harms)
        self.proofs = Proofs(claims, router, selected if narrow else None)
        self.gaps: dict[str, list[record.Gap]] = {"skipped": [], "unchecked": [], "rerun": []}
        # Why an operation got no generated case.
        self.ungenerated: dict[str, str] = {}
        self._router = router
        self._selected = selected
        self._narrow = narrow
        self._coverage: dict[tuple[str, str], record.Coverage] = defaultdict(record.Coverage)
        self._latencies: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._failed: list[tuple[record.Coverage, set[Cause]]] = []
        self._reasons: dict[tuple[str, str], str] = {}
        self._judged: dict[str, set[str]] = defaultdict(set)
        self._wrong: dict[str, set[str]] = defaultdict(set)

    def concerns(self, found: Observation) -> bool:
        name = found.exchange.call.id if found.operation in OUTSIDE_CONTRACT else found.operation
        return not self._narrow or name in self._selected or found.partner in self._selected

    def add(self, trial: Trial) -> None:
        digests = Digests(trial, self._router)
        observations = [found for found in trial.observations if self.concerns(found)]
        for group in self.findings.add(trial, observations):
            if (found := group.example).step is not None:
                group.evidence = digests.evidence(found.step, found.difference)
        self.proofs.add(trial)
        for target, playback in trial.playbacks.items():
            self._count(trial, target, playback)
            for index, step in trial.steps[target].items():
                if token := digests.judged(step):
                    self._judged[target].add(token)
                if step.observations:
                    self._wrong[target].update(
                        digests.wrong(index, found.difference) for found in step.observations if found.binding
                    )

    def _count(self, trial: Trial, target: str, playback: Playback) -> None:
        gaps: Counter[tuple[str, str]] = Counter()
        # What a probe that is not counted finds is counted for the step that it probes.
        effects = [
            found
            for step in (trial.steps[target].values() if self._narrow else ())
            for found in step.observations
            if found.probed is not None and found.exchange.call.id not in self._selected
        ]
        for index, (step, call) in enumerate(zip(playback.steps, trial.calls, strict=True)):
            if (self._narrow and call.id not in self._selected) or (
                isinstance(step, Unsent) and not step.outcome
            ):
                continue
            coverage = self._coverage[call.id, target]
            if isinstance(step, Exchange):
                outcome, reason = self._tally(
                    coverage,
                    target,
                    trial.steps[target][index],
                    [found for found in effects if found.probed == index],
                )
            else:
                outcome, reason = step.outcome or "skipped", step.reason
            coverage.outcomes[outcome] = coverage.outcomes.get(outcome, 0) + 1
            if outcome in {"skipped", "unchecked"}:
                gaps[outcome, reason] += 1
                self._reasons[call.id, target] = reason
            if playback.rerun:
                gaps["rerun", playback.rerun] += 1
        for (kind, reason), steps in gaps.items():
            self.gaps[kind].append(
                record.Gap(scenario=trial.scenario.id, target=target, reason=reason, steps=steps)
            )

    def _tally(
        self, coverage: record.Coverage, target: str, step: Judged, effects: Sequence[Observation]
    ) -> tuple[Outcome, str]:
        exchange = step.turn.exchange
        coverage.invalid += bool(exchange.violations)
        coverage.valid += not exchange.violations
        coverage.succeeded += exchange.answer.succeeded and not exchange.violations
        coverage.compared += exchange.milliseconds is None or any(
            ruling.compares for ruling in step.rulings.values()
        )
        if exchange.milliseconds is not None:
            self._latencies[exchange.call.id, target].append(exchange.milliseconds)
        binding = [
            found for found in (*step.observations, *effects) if found.binding and self.concerns(found)
        ]
        if causes := {found.cause for found in binding if not found.matches}:
            self._failed.append((coverage, causes))
            return "failed", ""
        return ("unchecked", step.unchecked) if step.unchecked else ("known" if binding else "passed", "")

    def settle(self) -> None:
        """Call once, when it is known which findings are flaky."""
        flaky = {group.key.cause for group in self.findings.new if group.flaky}
        for coverage, causes in self._failed:
            if causes <= flaky:
                coverage.outcomes["failed"] -= 1
                coverage.outcomes["flaky"] = coverage.outcomes.get("flaky", 0) + 1
        for key, latencies in self._latencies.items():
            self._coverage[key].median_ms = round(statistics.median(latencies), 2)
            self._coverage[key].p95_ms = round(sorted(latencies)[len(latencies) * 95 // 100], 2)

    def checked(self, target: str) -> record.Checked:
        return record.Checked(
            judged=" ".join(sorted(self._judged[target])), wrong=" ".join(sorted(self._wrong[target]))
        )

    def operations(self, targets: Sequence[Target], *, cut_short: bool) -> Iterator[record.Operation]:
        for name in self._router.contract.operations:
            covered = {target.name: self._coverage[name, target.name] for target in targets if target.live}
            for target in filter(lambda target: target.live, targets):
                covered[target.name].state, covered[target.name].note = self._state(name, target, cut_short)
            states = {target: coverage.state for target, coverage in covered.items()}
            state: State = next((state for state in _WORST_FIRST if state in states.values()), "skipped")
            notes = {
                f"{coverage.note} on {target}" if state == "not-exercised" else coverage.note
                for target, coverage in covered.items()
                if coverage.state == state and coverage.note
            }
            covered |= self._recorded(name, targets)
            yield record.Operation(id=name, state=state, note="; ".join(sorted(notes)), coverage=covered)
        for name, note in OUTSIDE_CONTRACT.items():
            covered = {
                target.name: self._coverage[name, target.name]
                for target in targets
                if (name, target.name) in self._coverage
            }
            for coverage in covered.values():
                coverage.state = "exercised" if coverage.valid + coverage.invalid else "skipped"
            if covered or any(name in group.operations for group in self.findings.groups.values()):
                yield record.Operation(
                    id=name, state="exercised", note=note, coverage=covered, in_contract=False
                )

    def _recorded(self, name: str, targets: Sequence[Target]) -> dict[str, record.Coverage]:
        keys = [(name, target.name) for target in targets if not target.live]
        return {key[1]: self._coverage[key] for key in keys if key in self._coverage}

    def _state(self, name: str, target: Target, cut_short: bool) -> tuple[State, str]:
        spec, coverage = self._router.specs[name], self._coverage[name, target.name]
        if name in target.unsupported or (spec.withheld and spec.known):
            return "not-implemented", spec.withheld if spec.known and spec.withheld else target.unsupported[
                name
            ]
        if name not in self._selected:
            return "skipped", "not selected"
        if coverage.succeeded:
            return "exercised", ""
        if cut_short:
            return "skipped", "the run ended before it"
        if coverage.valid + coverage.invalid:
            return "not-exercised", "never succeeded"
        reason = (
            spec.withheld
            or self.ungenerated.get(name)
            or self._reasons.get((name, target.name), "no scenario uses it")
        )
        if failure := next(iter(target.bad_setups.values()), None):
            got = failure.answer.abandoned or failure.answer.status or "no answer"
            return "not-exercised", f"never succeeded ({reason}: {failure.call.id} got {got})"
        return "never-sent", reason
