"""Records a live execd: the scenarios that we have, and generated ones."""

import os
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance import library, profiles
from adx_conformance.bench import Bench, open_bench
from adx_conformance.generation.stream import generated
from adx_conformance.plan import Plan
from adx_conformance.progress import Progress
from adx_conformance.scenario import Answer, Scenario
from adx_conformance.tasks import for_each
from adx_conformance.values import pointers
from adx_conformance.values.errors import CannotRun

REPEATS = 3
# Few at once, since what is recorded must not depend on the machine keeping up.
WIDTH = 4


class Recorder:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan = plan
        self._progress = progress
        self.recorded: dict[str, Scenario] = {}
        self.not_recorded: dict[str, str] = {}

    async def record(self, out: Path) -> None:
        plan, settings = self._plan, self._plan.settings
        if not os.access(out.parent, os.W_OK):
            raise CannotRun(f"{out}: its folder is missing or cannot be written")
        old = [scenario for scenario in plan.scenarios.values() if scenario.recorded]
        old = [scenario for scenario in old if not scenario.id.startswith("generated/")]
        fuzzed = [name for name in plan.fuzzed if name not in profiles.MANAGEMENT]
        async with (
            generated(plan.router.contract, fuzzed, settings.seed, endless=False) as stream,
            open_bench(settings, plan.router, plan.allowlist, ["execd"]) as bench,
        ):
            await for_each(old, lambda scenario: self._take(bench, scenario), WIDTH)
            await for_each(_scenarios(stream), lambda scenario: self._take(bench, scenario), WIDTH)
        if not any(
            step.response and step.response.succeeded
            for made in self.recorded.values()
            for step in made.steps
        ):
            raise CannotRun("nothing succeeded on this execd, so nothing was written")
        target = bench.targets["execd"]
        kept = {scenario.id: scenario for scenario in old if scenario.id in self.not_recorded}
        provenance = (
            f"Recorded on {datetime.now(UTC):%Y-%m-%d} from a server given as execd ({target.detail})."
        )
        if kept:
            provenance += f" {len(kept)} that it could not run keep their answers. Those were: "
            provenance += plan.recordings.provenance
        scenarios = [scenario for _, scenario in sorted((kept | self.recorded).items())]
        library.write_recordings(out, library.Provenance(1, target.version, provenance), scenarios)

    async def _take(self, bench: Bench, scenario: Scenario) -> None:
        self._progress("scenarios to record", len(self.recorded) + len(self.not_recorded), None)
        takes: list[list[Answer]] = []
        for _ in range(REPEATS):
            trial = await bench.attempt(scenario)
            if trial.skipped or not trial.finished("execd"):
                self.not_recorded[scenario.id] = trial.skipped.get("execd", "did not run to its end")
                return
            takes.append([made.answer for made in trial.playbacks["execd"].steps])
        first, *others = takes
        if any([answer.status for answer in take] != [answer.status for answer in first] for take in others):
            self.not_recorded[scenario.id] = "got different statuses when repeated"
            return
        volatile = {
            f"/{index}/json{pointer}"
            for take in others
            for index, answer in enumerate(take)
            for pointer in varying(first[index].json, answer.json)
        }
        steps = [
            replace(step, response=replace(answer, result=UNSET))
            for step, answer in zip(scenario.steps, first, strict=True)
        ]
        self.recorded[scenario.id] = replace(
            scenario, steps=steps, volatile=sorted({*scenario.volatile, *volatile})
        )


async def _scenarios(stream: AsyncIterator[Scenario | None]) -> AsyncIterator[Scenario]:
    async for scenario in stream:
        if scenario:
            yield scenario


def varying(first: Any, second: Any, at: str = "") -> Iterator[str]:
    """Where two answers to one request differ."""
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first:
            yield from varying(first[key], second.get(key), at + pointers.join([key]))
    elif isinstance(first, list) and isinstance(second, list):
        for index, (one, other) in enumerate(zip(first, second, strict=False)):
            yield from varying(one, other, f"{at}/{index}")
    elif first != second:
        yield at
