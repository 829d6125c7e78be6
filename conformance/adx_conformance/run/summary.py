"""The run record, from the ledger of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from adx_conformance.contract import lock
from adx_conformance.run.plan import Plan
from adx_conformance.scenarios.scenario import Origin
from adx_conformance.targets.target import EXECD, Kind, Target
from adx_conformance.verdict.findings import Group
from adx_conformance.verdict.ledger import Ledger
from adx_conformance.verdict.presentation import as_finding
from adx_conformance.verdict.saved import Options, saved
from adx_reports import record


@dataclass
class Summary:
    plan: Plan
    ledger: Ledger
    started: datetime
    out: Path | None
    problems: list[str] = field(default_factory=list)
    # --fail-fast ended it.
    stopped: bool = False

    def finish(self, seconds: float) -> record.RunRecord:
        plan, settings, ledger = self.plan, self.plan.settings, self.ledger
        problems = list(
            dict.fromkeys([*(target.lost for target in plan.targets if target.lost), *self.problems])
        )
        ledger.settle()
        operations = list(ledger.operations(plan.targets, cut_short=bool(problems) or self.stopped))
        exercised = {
            target.name: {
                each.id for each in operations if (done := each.coverage.get(target.name)) and done.succeeded
            }
            for target in plan.targets
        }
        entries = list(
            ledger.proofs.entries(exercised, is_whole=not (settings.only or problems or self.stopped))
        )
        groups = ledger.findings.ranked()
        findings = [self._finding(group) for group in groups if group.key.binding]
        fails = (
            bool(ledger.findings.new or plan.drift.fails)
            or any(entry.state == "stale" for entry in entries)
            or any(operation.state in {"not-exercised", "never-sent"} for operation in operations)
        )
        gaps = {
            kind: sorted(found, key=lambda gap: (gap.scenario, gap.target))
            for kind, found in ledger.gaps.items()
        }
        return record.RunRecord(
            format=record.FORMAT,
            verdict="error" if problems else "fail" if fails else "pass",
            problems=problems,
            partial=[*filter(None, [settings.flags(["only"]), "--fail-fast stopped it" * self.stopped])],
            tool_version=version("adx-conformance"),
            started=self.started.isoformat(timespec="seconds"),
            seconds=round(seconds, 1),
            command=f"adx-conformance run {settings.flags()}",
            seed=settings.seed,
            profile=settings.profile,
            contract=record.ContractInfo(
                source=", ".join(settings.contract) or "the built-in lock",
                commit=plan.router.contract.commit,
                digest=lock.digest(plan.router.contract),
            ),
            targets=[_described(target, operations, findings) for target in plan.targets],
            operations=operations,
            entries=entries,
            findings=findings,
            differences=[self._finding(group) for group in groups if not group.key.binding],
            skipped=gaps["skipped"],
            unchecked=gaps["unchecked"],
            rerun=gaps["rerun"],
            checked={target.name: ledger.checked(target.name) for target in plan.targets},
            drift=plan.drift.changes,
            unmatched_waivers=plan.drift.unmatched,
        )

    def _finding(self, group: Group) -> record.Finding:
        plan, key = self.plan, group.key
        target = next(target for target in plan.targets if target.name == key.cause.target)
        # A new baseline must hold what the user's own entries cover too.
        is_users = any(claim.entry.name == key.entry and not claim.entry.built_in for claim in plan.claims)
        case = (
            saved(group, self._options(group, target), plan.router)
            if key.binding and (is_users or not key.entry)
            else None
        )
        finding = as_finding(group, self.ledger.findings.harm(group), target, plan.router, case)
        if not (case and self.out) or key.entry:
            return finding
        again = [*case.origin.give_again, "allow_remote", "ca_file", "isolation", "answer_timeout"]
        path = self.out / "findings" / f"{finding.id}.json"
        return replace(finding, saved=str(path), replay_options=plan.settings.flags(again))

    def _options(self, group: Group, target: Target) -> Options:
        settings, is_shim = self.plan.settings, target.kind is Kind.SHIM
        needs_execd = target.name == EXECD or group.example.source == EXECD
        named = [target.name, *[EXECD] * needs_execd]
        return Options(
            contract=settings.contract,
            shim=settings.shim if is_shim else None,
            dialect=("execd" if settings.dialect == "execd" else "py") if is_shim else None,
            execd=settings.execd if needs_execd and "://" in (settings.execd or "") else None,
            target=tuple(given for given in settings.target if given.partition("=")[0] in named),
            supports=tuple(
                given
                for given in settings.supports
                if target.kind is Kind.OTHER and given.rpartition("=")[0] in {"", target.name}
            ),
            like="execd" if settings.like else None,
            image=settings.image,
            give_again=tuple(self._to_give_again(group, needs_execd)),
        )

    def _to_give_again(
        self, group: Group, needs_execd: bool
    ) -> Iterator[Literal["execd", "recordings", "allowlist"]]:
        settings, scenario = self.plan.settings, group.trial.scenario
        if settings.execd and needs_execd:
            yield "execd"
        if settings.recordings and scenario.recorded and scenario.origin is not Origin.GENERATED:
            yield "recordings"
        written = (proof for claim in self.plan.claims for proof in claim.proofs if not claim.entry.built_in)
        if scenario.origin is Origin.WRITTEN and scenario in written:
            yield "allowlist"


def _described(
    target: Target, operations: Sequence[record.Operation], findings: Sequence[record.Finding]
) -> record.Target:
    states = {
        each.id: each.coverage[target.name].state
        for each in operations
        if each.in_contract and target.name in each.coverage
    }
    supported = {
        name for name, state in states.items() if state in {"exercised", "not-exercised", "never-sent"}
    }
    faulty = {name for finding in findings if finding.target == target.name for name in finding.operations}
    clean = sum(states[name] == "exercised" for name in supported - faulty)
    return record.Target(
        name=target.name,
        mode="live" if target.live else "recorded",
        version=target.version,
        detail=target.detail,
        score=record.Score(clean=clean, supported=len(supported)) if supported else None,
    )
