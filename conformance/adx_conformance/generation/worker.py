"""Draws raw cases with Schemathesis. This is the only module that touches it, or Hypothesis.

It runs as a script on standard input and imports nothing of ours. Hypothesis mixes in string literals from
every local file that is loaded, which would make a seed's requests depend on how the package is installed.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import hypothesis
import schemathesis
from schemathesis.core import NotSet

Mode = schemathesis.GenerationMode
FUZZED = {Mode.POSITIVE: 30, Mode.NEGATIVE: 10}


def boundaries(document: dict[str, Any], seed: int) -> Iterator[Any]:
    """Every boundary and wrong type of each field."""
    schema = schemathesis.openapi.from_dict(document)
    schema.config.phases.coverage.unexpected_methods = set()
    schema.config.seed = seed
    yield from schema.iter_coverage_cases(
        schema["/operation"]["POST"], generation_modes=list(Mode), generation_config=schema.config.generation
    )


def at_random(document: dict[str, Any], seed: int, mode: Mode) -> list[Any]:
    drawn: list[Any] = []
    operation = schemathesis.openapi.from_dict(document)["/operation"]["POST"]

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=FUZZED[mode],
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def collect(case: Any) -> None:
        drawn.append(case)

    try:
        collect()
    except (hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
        # An operation that takes no input has no invalid case.
        return []
    return drawn


def plain(case: Any) -> dict[str, object]:
    fields: dict[str, object] = {"query": dict(case.query or {}), "headers": dict(case.headers or {})}
    if isinstance(case.body, bytes):
        return fields | {"malformed": case.body.hex()}
    return fields if isinstance(case.body, NotSet) else fields | {"body": case.body}


def main(orders: str, cache: str) -> None:
    hypothesis.configuration.set_hypothesis_home_dir(cache)
    with open(orders) as lines:
        for order in map(json.loads, lines):
            try:
                drawn = {
                    "boundary": [plain(case) for case in boundaries(order["boundary"], order["seed"])],
                    "random": [
                        plain(case)
                        for mode in FUZZED
                        for case in at_random(order["random"], order["seed"], mode)
                    ],
                }
                line = json.dumps(drawn, ensure_ascii=False, allow_nan=False)
            except Exception as error:  # One schema that it cannot handle must not cost the others.
                line = json.dumps({"failure": f"{type(error).__name__}: {error}"[:300]})
            sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
            sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
