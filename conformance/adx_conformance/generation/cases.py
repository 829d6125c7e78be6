"""Raw cases from Schemathesis. This is the only module that touches it, or Hypothesis.

A raw case is not safe to send: it must be bound first.
"""

from collections.abc import Iterator
from typing import Any

import hypothesis
import msgspec
import schemathesis
from hypothesis.internal.conjecture import providers
from msgspec import UNSET, Struct
from schemathesis.core import NotSet

from adx_conformance.calls import JSON
from adx_conformance.contract.model import Operation, Schema

Mode = schemathesis.GenerationMode
FUZZED = {Mode.POSITIVE: 30, Mode.NEGATIVE: 10}


class Case(Struct, frozen=True, kw_only=True):
    query: dict[str, Any] = {}
    headers: dict[str, Any] = {}
    # JSON, or bytes that are not.
    body: Any = UNSET


def isolate(scratch: str) -> None:
    """Call once, in a process that does nothing else."""
    hypothesis.configuration.set_hypothesis_home_dir(scratch)
    # Hypothesis mixes in string literals from our own source, which would make a seed's requests depend on
    # how the package is installed.
    providers._get_local_constants = lambda: providers._local_constants


def cases(operation: Operation, seed: int) -> Iterator[Case]:
    """Every boundary and wrong type of each field, then random cases, valid and invalid."""
    covered = _as_schemathesis(operation, full=False)
    schema = covered.schema
    schema.config.phases.coverage.unexpected_methods = set()
    schema.config.seed = seed
    generation = schema.config.generation
    yield from map(
        _plain, schema.iter_coverage_cases(covered, generation_modes=list(Mode), generation_config=generation)
    )
    fuzzed = _as_schemathesis(operation, full=True)
    for mode, count in FUZZED.items():
        yield from map(_plain, _draw(fuzzed.as_strategy(generation_mode=mode), count, seed))


def _draw(strategy: Any, count: int, seed: int) -> list[Any]:
    drawn: list[Any] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(case: Any) -> None:
        drawn.append(case)

    try:
        collect()
    except (hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
        # An operation that takes no input has no invalid case.
        return []
    return drawn


def _as_schemathesis(operation: Operation, *, full: bool) -> Any:
    """Ids in the path are left out, since only those that a run made may be sent."""
    described: dict[str, Any] = {"responses": {"200": {"description": ""}}}
    described["parameters"] = [
        {
            "name": parameter.name,
            "in": parameter.location,
            "required": parameter.required,
            "schema": parameter.schema,
        }
        for parameter in operation.parameters
        if parameter.location in {"query", "header"} and parameter.name != "Accept"
    ]
    if operation.body and JSON in operation.body.content:
        schema: Schema = operation.body.content[JSON]
        if full and operation.actions:
            # Left optional, `args` is missing from nearly half of the random cases.
            schema = {**schema, "required": sorted({*schema.get("required", ()), "args"})}
        described["requestBody"] = {
            "required": operation.body.required,
            "content": {JSON: {"schema": schema}},
        }
    else:
        schema = {}
    document = {
        "openapi": "3.1.0",
        "info": {"title": operation.id, "version": "1"},
        "paths": {"/operation": {"post": described}},
        "$defs": schema.get("$defs", {}),
    }
    return schemathesis.openapi.from_dict(msgspec.json.decode(msgspec.json.encode(document)))["/operation"][
        "POST"
    ]


def _plain(case: Any) -> Case:
    body = UNSET if isinstance(case.body, NotSet) else case.body
    return Case(query=dict(case.query or {}), headers=dict(case.headers or {}), body=body)
