"""Makes a generated scenario smaller for as long as it still shows the same cause."""

import time
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from adx_conformance.bench import Bench
from adx_conformance.findings import Cause, Group, causes
from adx_conformance.generation.confinement import Unconfined
from adx_conformance.scenario import Scenario, Step, TrustedScenario
from adx_conformance.values import pointers

# Text that only is stored or matched, so that half of it is as harmless as the whole.
SHORTENED = {"data", "pattern"}


async def shrink(bench: Bench, cause: Cause, group: Group, deadline: float) -> None:
    if (
        isinstance(group.scenario, TrustedScenario)
        or group.example.step is None
        or cause.check == "no-answer"
    ):
        return
    tried: list[Scenario] = []
    while time.monotonic() < deadline:
        last = group.example.step or 0
        group.scenario = replace(group.scenario, steps=group.scenario.steps[: last + 1])
        candidate = next((smaller for smaller in _smaller(group.scenario) if smaller not in tried), None)
        if candidate is None:
            return
        tried.append(candidate)
        try:
            trial = await bench.attempt(candidate)
        except Unconfined:
            continue
        for found in trial.new:
            if cause in causes(found) and found.step is not None:
                group.example, group.scenario = found, candidate
                break


def _smaller(scenario: Scenario) -> Iterator[Scenario]:
    *before, last = scenario.steps
    size = len(before)
    while size:
        for start in range(0, len(before), size):
            if steps := _without(scenario.steps, range(start, min(start + size, len(before)))):
                yield replace(scenario, steps=steps)
        size //= 2
    request = last.request
    for name in request.headers:
        headers = {key: value for key, value in request.headers.items() if key != name}
        yield replace(scenario, steps=[*before, replace(last, request=replace(request, headers=headers))])
    for json in _simpler(request.json):
        # A bound pid needs its place.
        if all(pointers.resolve({"json": json}, place) != pointers.ABSENT for place in last.bind):
            yield replace(scenario, steps=[*before, replace(last, request=replace(request, json=json))])


def _without(steps: list[Step], dropped: range) -> list[Step] | None:
    """None if a step that stays is bound to one that goes."""
    kept = []
    for index, step in enumerate(steps):
        if index in dropped:
            continue
        bind = {}
        for place, source in step.bind.items():
            number, *rest = pointers.split(source)
            if int(number) in dropped:
                return None
            bind[place] = pointers.join([int(number) - len(dropped) * (int(number) > dropped.start), *rest])
        kept.append(replace(step, bind=bind))
    return kept


def _simpler(value: Any, key: str = "") -> Iterator[Any]:
    if isinstance(value, dict):
        for name in [name for name in value if name not in {"action", "args"}]:
            yield {other: item for other, item in value.items() if other != name}
        for name, item in value.items():
            yield from ({**value, name: simpler} for simpler in _simpler(item, name))
    elif isinstance(value, list) or (isinstance(value, str) and key in SHORTENED):
        yield from (value[: len(value) // 2], value[len(value) // 2 :]) if len(value) > 1 else ()
