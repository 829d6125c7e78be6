"""What came of playing a scenario on one target."""

import re
from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote

from msgspec import UNSET, Struct
from msgspec.structs import replace

from adx_conformance.operations.calls import Call, Router, violations
from adx_conformance.operations.roles import NO_PID
from adx_conformance.operations.spec import Area
from adx_conformance.scenarios.scenario import ROOT_GROWTH, Answer, Origin, Request, Scenario, Step
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference

# A real root pushes a longer path over the kernel's 4,096 bytes.
LONG_PATH = 4095 - ROOT_GROWTH


class Exchange(Struct, frozen=True, kw_only=True):
    step: Step
    # In the scenario's spelling, as is the answer.
    call: Call
    answer: Answer
    # Judged on what was really sent.
    violations: list[Difference]
    # When it was sent, by the monotonic clock, and how long it took. A recorded answer has neither.
    sent: float = 0
    milliseconds: float | None = None
    # What the answers said on standard output while it was asked again.
    earlier_output: str = ""

    @property
    def refuses_a_setting(self) -> bool:
        """That is how a server says that it cannot apply one."""
        return self.answer.status == 501 and self.call.spec.area is Area.LIFECYCLE


class Unsent(Struct, frozen=True):
    """With no outcome, the target does not support the operation, and the step is none of its own."""

    outcome: Literal["skipped", "unchecked"] | None
    reason: str = ""


class Playback(Struct, kw_only=True):
    steps: list[Exchange | Unsent] = []
    # The exchange at which making the environment or the scratch root went wrong.
    failed_setup: Exchange | None = None
    # The exchange that the server hung on, or died of.
    trouble: Exchange | None = None
    # Whether that happened again when the scenario was played alone.
    repeated: bool | None = None
    # How long the steps took.
    seconds: float = 0
    # Why an earlier play was put aside.
    rerun: str = ""

    @property
    def exchanges(self) -> list[Exchange]:
        return [step for step in self.steps if isinstance(step, Exchange)]

    @property
    def finished(self) -> bool:
        return not any(isinstance(step, Unsent) and step.outcome for step in self.steps) and bool(
            self.exchanges
        )


def with_query(request: Request, place: str, value: str) -> Request:
    separator = "&" if "?" in request.path else "?"
    return replace(request, path=f"{request.path}{separator}{place.removeprefix('/query/')}={value}")


def _answers(earlier: Playback) -> list[dict[str, object]]:
    return [
        {"json": made.answer.json, "result": made.answer.result} if isinstance(made, Exchange) else {}
        for made in earlier.steps
    ]


def bound(step: Step, earlier: Playback) -> Step:
    """The step, with the places that it binds set from the answers so far."""
    request, answers = step.request, _answers(earlier)
    for place, source in step.bind.items():
        value = pointers.resolve(answers, source)
        if place.endswith("/pid") and not (type(value) is int and value > 1):
            value = NO_PID
        if place.startswith("/query/"):
            request = with_query(request, place, quote(value if isinstance(value, str) else "", safe=""))
        elif place != "/path":
            json = pointers.assign(
                request.json, place.removeprefix("/json"), None if value is UNSET else value
            )
            request = replace(request, json=json)
        elif isinstance(value, str) and re.fullmatch("/[!-~]*", value):
            request = replace(request, path=value)
    return replace(step, request=request)


def lacks_pid(step: Step, earlier: Playback) -> bool:
    """Whether it goes by the pid of a start that was answered, as it may be, before there was one."""
    if not (source := step.bind.get("/json/args/pid")):
        return False
    is_pending = pointers.resolve(_answers(earlier), source.rpartition("/")[0] + "/status") == "PENDING"
    return is_pending and pointers.resolve(bound(step, earlier).request.json, "/args/pid") == NO_PID


def recorded(scenario: Scenario, calls: Sequence[Call], router: Router) -> Playback:
    playback = Playback()
    for step, call in zip(scenario.steps, calls, strict=True):
        assert step.response
        call = real = router.call(bound(step, playback).request) if step.bind else call
        # A generated path is as long as it must be under a real root.
        if scenario.origin is Origin.GENERATED and len(path := str(call.args.get("path"))) > LONG_PATH:
            real = replace(call, args=call.args | {"path": path + "x" * ROOT_GROWTH})
        playback.steps.append(
            Exchange(step=step, call=call, answer=step.response, violations=violations(real))
        )
    return playback
