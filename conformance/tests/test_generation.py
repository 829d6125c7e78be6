"""One seed gives the same requests, and what is shipped is what would be generated."""

import asyncio
import json

from adx_conformance.generation import cases
from adx_conformance.generation.__main__ import default_orders
from adx_conformance.operations.spec import Area
from adx_conformance.scenarios import library
from adx_conformance.scenarios.scenario import Origin
from live_servers import one_round


def test_the_shipped_cases_are_those_that_the_generator_draws(router):
    async def draw():
        return [json.loads(line) async for line in cases.draw(orders)]

    assert set(cases.shipped()) == set(map(cases.key_of, default_orders()))
    sample = "file.stat", "downloadFile", "deleteSnapshot"
    orders = [cases.order_for(router.contract.operations[name], "0.0") for name in sample]
    assert asyncio.run(draw()) == [
        json.loads(bytes(cases.shipped()[cases.key_of(order)])) for order in orders
    ]
    assert cases.order_for(router.contract.operations["file.stat"], "1.0") != orders[0]


def test_execd_was_recorded_on_the_scenarios_of_the_default_seed(router, first_round):
    recorded = {
        name: each for name, each in library.built_in().scenarios.items() if each.origin is Origin.GENERATED
    }
    generated = {scenario.id: scenario for scenario in first_round}
    assert [
        name
        for name in recorded
        if name not in generated or not library.same_requests(recorded[name], generated[name])
    ] == []
    # Bare execd has no management plane, and long answers are not kept.
    unrecorded = [each for each in first_round if each.id not in recorded and "/large-" not in each.id]
    assert [
        each.id
        for each in unrecorded
        if all(call.spec.area is not Area.LIFECYCLE for call in router.calls(each))
    ] == []


def test_only_generates_what_a_whole_run_does(first_round):
    def about_exec(scenarios):
        return [scenario for scenario in scenarios if scenario.id.startswith("generated/process.exec/")]

    assert about_exec(one_round(only=("process.exec",))) == about_exec(first_round) != []
