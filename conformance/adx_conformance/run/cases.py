"""The generated scenarios of a run."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Sequence

from adx_conformance.generation import cases, walks
from adx_conformance.generation.scripts import Cases
from adx_conformance.run.plan import Plan
from adx_conformance.scenarios.scenario import Scenario


async def generated(
    plan: Plan, names: Sequence[str], number: int, failed: Callable[[str, str], object]
) -> AsyncGenerator[Scenario]:
    """One round: the cases of each operation, then walks. `failed` is told of an operation that has none."""
    router, seed = plan.router, f"{plan.settings.seed}.{number}"
    specs = [router.specs[name] for name in names]
    operations = [router.contract.operations[spec.id] for spec in specs if not (spec.socket or spec.withheld)]
    pool = []
    async with contextlib.aclosing(cases.drawn(operations, seed)) as draws:
        async for operation, drawn in draws:
            if drawn.failure:
                failed(operation.id, f"its cases could not be generated: {drawn.failure}")
                continue
            bound = Cases(router, operation, drawn, seed)
            for scenario in bound.scenarios():
                yield scenario
            # A walk is lost on a target that lacks one of its operations.
            pool += [bound] * all(operation.id not in each.target.unsupported for each in plan.connections)
    for scenario in (*walks.round_trips(router, names, seed), *walks.walks(router, pool, names, seed)):
        yield scenario
