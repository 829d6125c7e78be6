"""Makes a generated scenario smaller for as long as it still shows the same cause."""

import time
from collections.abc import Iterator

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.run.runner import Runner
from adx_conformance.scenarios.scenario import Origin, Scenario, Step
from adx_conformance.values import pointers
from adx_conformance.verdict.findings import Group
from adx_conformance.verdict.judge import Trial

# Text that only is stored or matched, so that half of it is as harmless as the whole.
SHORTENED = {"data", "pattern"}
# However many findings there are, each gets these tries, which are the ones that take out most.
SURE_TRIES = 4
# A try that is slower waits for something that the fault keeps from happening.
SLOW_SECONDS = 2


async def shrink(runner: Runner, group: Group, deadline: float) -> None:
    first = group.example, group.trial
    await _shrink(runner, group, deadline)
    if group.trial is not first[1]:
        group.unshrunk = first
        # The tries were only for the target at fault. A report shows what the others say too.
        if any(target.live and target.name not in group.trial.playbacks for target in runner.plan.targets):
            _adopt(group, await runner.attempt(group.trial.scenario))


def _adopt(group: Group, trial: Trial) -> None:
    for found in trial.new:
        if found.cause == group.key.cause and found.step is not None:
            group.example, group.trial = found, trial
            return


async def _shrink(runner: Runner, group: Group, deadline: float) -> None:
    scenario, target = group.trial.scenario, group.example.target
    is_stopping = group.trial.playbacks[target].trouble or group.flaky
    if scenario.origin is not Origin.GENERATED or group.example.step is None or is_stopping:
        return
    tried: list[Scenario] = []
    while len(tried) < SURE_TRIES or time.monotonic() < deadline:
        scenario, last = group.trial.scenario, group.example.step or 0
        # Recorded answers do not hold for fewer steps.
        steps = [replace(step, response=None) for step in scenario.steps[: last + 1]]
        probed = last if group.example.probed is None else group.example.probed
        candidate = next(
            (each for each in _smaller(replace(scenario, steps=steps), probed) if each not in tried), None
        )
        if candidate is None:
            return
        tried.append(candidate)
        trial = await runner.attempt(candidate, [target])
        _adopt(group, trial)
        if trial.playbacks[target].seconds > SLOW_SECONDS:
            return


def _smaller(scenario: Scenario, main: int) -> Iterator[Scenario]:
    """`main` is the step that is wrong. Any after it show that."""
    steps, step = scenario.steps, scenario.steps[main]
    mentioned = str([each.request for each in steps])
    named = [name for name in scenario.tree if f"/{name.partition('/')[0]}" in mentioned]
    if main and (alone := _without(steps, range(main))):
        yield replace(scenario, steps=alone)
    for files in ([], named, *_halves(scenario.tree)):
        # A file needs its directories.
        whole = [name for name in scenario.tree if any(f"{kept}/".startswith(f"{name}/") for kept in files)]
        if len(whole) < len(scenario.tree):
            yield replace(scenario, tree=whole)
    size = main // 2
    while size:
        for start in range(0, main, size):
            if fewer := _without(steps, range(start, min(start + size, main))):
                yield replace(scenario, steps=fewer)
        size //= 2
    request = step.request
    requests = [
        replace(request, headers={key: value for key, value in request.headers.items() if key != name})
        for name in request.headers
    ]
    # A bound pid needs its place.
    bodies = (
        json
        for json in _simpler(request.json)
        if UNSET not in (pointers.resolve({"json": json}, place) for place in step.bind)
    )
    for simpler in (*requests, *(replace(request, json=json) for json in bodies)):
        yield replace(scenario, steps=[*steps[:main], replace(step, request=simpler), *steps[main + 1 :]])


def _halves(names: list[str]) -> list[list[str]]:
    return [names[: len(names) // 2], names[len(names) // 2 :]]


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


def _simpler(value: object, key: str = "") -> Iterator[object]:
    if isinstance(value, dict):
        for name in [name for name in value if name not in {"action", "args"}]:
            yield {other: item for other, item in value.items() if other != name}
        for name, item in value.items():
            yield from ({**value, name: simpler} for simpler in _simpler(item, name))
    elif isinstance(value, list) or (isinstance(value, str) and key in SHORTENED):
        yield from (value[: len(value) // 2], value[len(value) // 2 :]) if len(value) > 1 else ()
