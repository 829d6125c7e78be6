"""Raw cases from Schemathesis. This is the only module that touches it, or Hypothesis.

A raw case is not safe to send: it must be bound first.
"""

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import hypothesis
import msgspec
import schemathesis
from hypothesis.internal import charmap
from hypothesis.internal.conjecture import providers
from hypothesis.internal.intervalsets import IntervalSet
from msgspec import UNSET, Struct
from schemathesis.core import NotSet

from adx_conformance.contract.model import JSON, Operation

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
    # With no cache to read, it takes two seconds to find that UTF-8 has everything but surrogates.
    utf8 = IntervalSet([(0, 0xD7FF), (0xE000, sys.maxunicode)]), IntervalSet([])
    measure = charmap.intervals_from_codec
    charmap.intervals_from_codec = cache(lambda codec: utf8 if codec == "utf-8" else measure(codec))


def cases(operation: Operation, seed: int) -> Iterator[Case]:
    """Every boundary and wrong type of each field, then random cases, valid and invalid."""
    covered = _as_schemathesis(operation, full=False)
    schema = covered.schema
    schema.config.phases.coverage.unexpected_methods = set()
    schema.config.seed = seed
    generation = schema.config.generation
    drawn = schema.iter_coverage_cases(covered, generation_modes=list(Mode), generation_config=generation)
    yield from _one_field_each([_plain(case) for case in drawn], operation)
    fuzzed = _as_schemathesis(operation, full=True)
    for mode, count in FUZZED.items():
        yield from map(_plain, _draw(fuzzed.as_strategy(generation_mode=mode), count, seed))


def _one_field_each(drawn: list[Case], operation: Operation) -> Iterator[Case]:
    """Each case changes one field of a body that has them all. Create refuses some fields when together,
    which would be the answer to every case, so the optional fields that a case is not about are left out."""
    whole, seen = drawn[0].body if drawn else UNSET, set()
    required = (operation.request or {}).get("required", ())
    for case in drawn:
        if (
            not operation.actions
            and isinstance(case.body, dict)
            and isinstance(whole, dict)
            and len(case.body) > 2
        ):
            kept = {
                key: value
                for key, value in case.body.items()
                if key in required or repr(value) != repr(whole.get(key, UNSET))
            }
            case = msgspec.structs.replace(case, body=kept)
        if (spelling := repr(case)) not in seen:
            seen.add(spelling)
            yield case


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
    schema = operation.request or {}
    if operation.body and operation.request is not None:
        if full and operation.actions:
            # Left optional, `args` is missing from nearly half of the random cases.
            schema = {**schema, "required": sorted({*schema.get("required", ()), "args"})}
        described["requestBody"] = {
            "required": operation.body.required,
            "content": {JSON: {"schema": schema}},
        }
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
