"""One run of the gate: every scenario on every target, then the verdict."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from adx_conformance import saved
from adx_conformance.bench import Bench, Trial, open_bench
from adx_conformance.contract import lock
from adx_conformance.findings import as_finding, causes
from adx_conformance.generation.stream import generated
from adx_conformance.ledger import Ledger
from adx_conformance.needs import is_timed
from adx_conformance.plan import Plan
from adx_conformance.progress import Progress
from adx_conformance.scenario import Scenario
from adx_conformance.shrinking import shrink
from adx_conformance.targets.target import Target
from adx_conformance.tasks import for_each
from adx_conformance.values.errors import CannotRun
from adx_reports import record

# Scenarios at once: enough to fill the time that some spend asleep.
WIDTH = 12
CALM_WIDTH, CALM_TRIES = 4, 2
SHRINK_SECONDS = 4


class Gate:
    def __init__(self, plan: Plan, progress: Progress = lambda *_: None) -> None:
        self._plan = plan
        self._progress = progress
        self._ledger = Ledger(plan)
        self._targets: dict[record.TargetName, Target] = {}
        self._doubtful: list[Trial] = []
        self._started = time.monotonic()

    async def run(self, out: Path | None = None) -> record.RunRecord:
        """New findings are saved under `out`. A run that is cut short is still recorded, as an error."""
        plan, settings = self._plan, self._plan.settings
        started, problems = datetime.now(UTC), []
        generating = generated(plan.router.contract, plan.fuzzed, settings.seed, endless=settings.budget > 0)
        try:
            async with generating as stream, open_bench(settings, plan.router, plan.allowlist) as bench:
                self._targets = bench.targets
                await self._trusted(bench)
                await self._fuzz(bench, stream)
                await self._confirm(bench)
                await self._shrink(bench)
        except CannotRun as error:
            problems.append(str(error))
        return self._record(started, problems, out)

    async def _trusted(self, bench: Bench) -> None:
        # Those that mostly sleep go first, and so do not hold up the end.
        scenarios = sorted(
            self._plan.scenarios.values(), key=lambda each: not is_timed(each, bench.router.calls(each))
        )
        await for_each(scenarios, self._worker(bench, "recordings and rules", len(scenarios)), WIDTH)

    async def _fuzz(self, bench: Bench, stream: AsyncIterator[Scenario | None]) -> None:
        work, first = self._worker(bench, "generated cases", None), True

        def has_time() -> bool:
            return time.monotonic() - self._started < self._plan.settings.budget

        async def one_round() -> AsyncIterator[Scenario]:
            while (first or has_time()) and (scenario := await anext(stream, None)):
                yield scenario

        while first or has_time():
            await for_each(one_round(), work, WIDTH)
            await bench.sweep()
            first = False

    def _worker(self, bench: Bench, phase: str, total: int | None) -> Callable[[Scenario], Awaitable[None]]:
        done = 0

        async def work(scenario: Scenario) -> None:
            nonlocal done
            trial = await bench.attempt(scenario)
            if self._is_doubtful(trial):
                self._doubtful.append(trial)
            else:
                self._ledger.add(trial)
            done += 1
            self._progress(phase, done, total)

        return work

    def _is_doubtful(self, trial: Trial) -> bool:
        """What counts on a sleep can differ on a busy machine, so it gets another try on a calm one."""
        unseen = [cause for found in trial.new for cause in causes(found) if cause not in self._ledger.groups]
        may_be_timing = all(cause.check in {"status", "value"} for cause in unseen)
        return bool(unseen) and may_be_timing and is_timed(trial.scenario, trial.calls)

    async def _confirm(self, bench: Bench) -> None:
        async def again(trial: Trial) -> None:
            for _ in range(CALM_TRIES):
                trial = await bench.attempt(trial.scenario) if self._is_doubtful(trial) else trial
            self._ledger.add(trial)

        await for_each(self._doubtful, again, CALM_WIDTH)

    async def _shrink(self, bench: Bench) -> None:
        deadline = time.monotonic() + SHRINK_SECONDS
        new = self._ledger.new
        await for_each(new, lambda cause: shrink(bench, cause, new[cause], deadline), CALM_WIDTH)

    def _record(self, started: datetime, problems: list[str], out: Path | None) -> record.RunRecord:
        plan, settings, ledger = self._plan, self._plan.settings, self._ledger
        contract = plan.router.contract
        targets = [target.describe() for target in self._targets.values()]
        if not settings.execd:
            origin = plan.recordings
            targets.append(
                record.Target(name="execd", mode="recorded", version=origin.version, detail=origin.provenance)
            )
        operations, entries = list(ledger.operations(self._targets)), list(ledger.entries())
        fails = (
            bool(ledger.new or plan.drift)
            or any(entry.state == "stale" for entry in entries)
            or any(operation.state == "not-exercised" for operation in operations)
        )
        return record.RunRecord(
            format=record.FORMAT,
            verdict="error" if problems else "fail" if fails else "pass",
            problems=problems,
            tool_version=version("adx-conformance"),
            started=started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._started, 1),
            command=f"adx-conformance run {settings.flags()}",
            seed=settings.seed,
            profile=settings.profile,
            contract=record.ContractInfo(
                source=", ".join(settings.contract) or "the built-in lock",
                commit=contract.commit,
                digest=lock.digest(contract),
            ),
            targets=targets,
            operations=operations,
            entries=entries,
            findings=self._findings(out),
            skipped=sorted(ledger.skipped, key=lambda skipped: (skipped.scenario, skipped.target)),
            drift=plan.drift,
        )

    def _findings(self, out: Path | None) -> list[record.Finding]:
        settings, findings = self._plan.settings, []
        if out:
            saved.clear(out)
        for cause in sorted(self._ledger.groups):
            group, target = self._ledger.groups[cause], self._targets.get(cause.target)
            given = settings.shim if cause.target == "py" else settings.execd
            url = target.client.url if target and given and "://" in given else None
            finding = as_finding(cause, group, url=url, bare=target.bare if target else True)
            if out and not cause.entry:
                finding = replace(finding, saved=str(saved.write(out, cause, group, settings)))
            findings.append(finding)
        return findings
