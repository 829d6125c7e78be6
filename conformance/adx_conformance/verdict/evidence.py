"""Digests by which a later run can tell that it sent the same request and judged it in the same way."""

import zlib

import msgspec

from adx_conformance.operations.calls import Router
from adx_conformance.values.difference import WHOLE_ANSWER, Difference
from adx_conformance.verdict.causes import fact_of
from adx_conformance.verdict.judge import Judged, Trial
from adx_reports.record import Evidence


class Digests:
    """Each step's digest covers the scenario's files, all requests up to it, and its operation's contract."""

    def __init__(self, trial: Trial, router: Router) -> None:
        self._steps = []
        self._is_live = bool(trial.reference and trial.reference.live)
        digest = zlib.crc32(trial.scenario.preparation.encode())
        for step, call in zip(trial.scenario.steps, trial.calls, strict=True):
            digest = zlib.crc32(msgspec.json.encode((step.request, step.expect)), digest)
            self._steps.append(digest ^ router.digest(call.id))

    def judged(self, step: Judged) -> str | None:
        """None if the answer is wrong as a whole, or was not checked."""
        if step.unchecked or any(
            found.check in WHOLE_ANSWER and found.authority == "contract" for found in step.turn.found
        ):
            return None
        return self._token(step.turn.index, "live" * self._is_live)

    def wrong(self, index: int, difference: Difference) -> str:
        return self._token(index, f"wrong {fact_of(difference) if difference.pointer else ''}")

    def evidence(self, index: int, difference: Difference) -> Evidence:
        return Evidence(
            judged=self._token(index, "live" * self._is_live), wrong=self.wrong(index, difference)
        )

    def _token(self, index: int, text: str) -> str:
        return f"{zlib.crc32(text.encode(), self._steps[index]):08x}"
