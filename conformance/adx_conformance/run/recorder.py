"""Records a live execd: the scenarios that we have, and generated ones."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.operations.spec import Area
from adx_conformance.oracles.canonical import canonical
from adx_conformance.run.cases import generated
from adx_conformance.run.plan import Plan
from adx_conformance.run.progress import Progress
from adx_conformance.run.runner import Runner, running
from adx_conformance.run.tasks import for_each
from adx_conformance.scenarios import library
from adx_conformance.scenarios.scenario import Answer, Origin, Scenario
from adx_conformance.targets.exchange import Unsent
from adx_conformance.targets.target import EXECD
from adx_conformance.values import pointers
from adx_conformance.values.errors import CannotRun

REPEATS = 3
# Few at once, since what is recorded must not depend on the machine keeping up.
WIDTH = 6
# A scenario with a longer answer is about size, and says what is right by itself.
MAX_ANSWER = 2**20


class Recorder:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        """The plan's only live target is execd."""
        self._plan = plan
        self._progress = progress
        self.recorded: dict[str, Scenario] = {}
        self.not_recorded: dict[str, str] = {}

    async def record(self, out: Path, provenance: str | None) -> None:
        plan, target = self._plan, self._plan.connections[0].target
        if not os.access(out.parent, os.W_OK):
            raise CannotRun(f"{out}: its folder is missing or cannot be written")
        old = [scenario for scenario in plan.scenarios.values() if scenario.origin is not Origin.GENERATED]
        names = [name for name in plan.selected if plan.router.specs[name].area is not Area.LIFECYCLE]
        async with running(plan) as runner:
            await for_each(old, lambda scenario: self._take(runner, scenario), WIDTH)
            made = generated(plan, plan.selected, 0, self.not_recorded.__setitem__)
            await for_each(made, lambda scenario: self._take(runner, scenario), WIDTH)
        if target.lost or target.succeeded.isdisjoint(names):
            raise CannotRun(f"{target.lost or 'nothing succeeded on this execd'}, so nothing was written")
        kept = {
            each.id: each for each in old if each.id in self.not_recorded and each.origin is Origin.RECORDED
        }
        if provenance is None:
            provenance = (
                f"Recorded on {datetime.now(UTC):%Y-%m-%d} from a server given as execd ({target.detail})."
            )
            if kept:
                provenance += f" {len(kept)} that it could not run keep their answers. Those were: "
                provenance += plan.provenance.provenance
        scenarios = [scenario for _, scenario in sorted((kept | self.recorded).items())]
        library.write_recordings(
            out, library.Provenance(library.FORMAT, target.version, provenance), scenarios
        )

    async def _take(self, runner: Runner, scenario: Scenario) -> None:
        self._progress("scenarios to record", len(self.recorded) + len(self.not_recorded), None)
        calls = runner.plan.router.calls(scenario)
        if any(call.spec.area is Area.LIFECYCLE for call in calls):
            return
        takes: list[list[Answer]] = []
        for _ in range(REPEATS):
            playback = (await runner.attempt(scenario)).playbacks[EXECD]
            takes.append([made.answer for made in playback.exchanges])
            if unsent := next((step for step in playback.steps if isinstance(step, Unsent)), None):
                self.not_recorded[scenario.id] = unsent.reason or "it is not supported"
            elif [answer.status for answer in takes[-1]] != [answer.status for answer in takes[0]]:
                self.not_recorded[scenario.id] = "it got different statuses when repeated"
            elif scenario.origin is not Origin.RECORDED and any(
                len(str(answer)) > MAX_ANSWER for answer in takes[0]
            ):
                self.not_recorded[scenario.id] = "it has an answer of more than 1 MiB"
            if scenario.id in self.not_recorded:
                return
        first, *others = takes
        volatile = {
            f"/{index}/json{pointer}"
            for take in others
            for index, (call, one, other) in enumerate(zip(calls, first, take, strict=True))
            for pointer in varying(canonical(call, one, calls).json, canonical(call, other, calls).json)
        }
        steps = [
            replace(step, response=replace(answer, result=UNSET))
            for step, answer in zip(scenario.steps, first, strict=True)
        ]
        self.recorded[scenario.id] = replace(
            scenario, steps=steps, volatile=sorted({*scenario.volatile, *volatile})
        )


def varying(first: object, second: object, at: str = "") -> Iterator[str]:
    """Where two answers to one request differ."""
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first:
            yield from varying(first[key], second.get(key), at + pointers.join([key]))
    elif isinstance(first, list) and isinstance(second, list):
        for index, (one, other) in enumerate(zip(first, second, strict=False)):
            yield from varying(one, other, f"{at}/{index}")
    elif first != second:
        yield at
