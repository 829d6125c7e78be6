"""Lay out the latency chart on a logarithmic axis."""

import math

from msgspec import Struct

from adx_reports.outline import Outline

# No exchange over a socket is faster, and a logarithm needs more than zero.
_FLOOR_MS = 0.01


class Chart(Struct, frozen=True):
    # The median and the 95th percentile, by operation and target.
    rows: dict[str, dict[str, tuple[float, float]]]
    # The powers of ten that the axis spans.
    low: int
    high: int

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1)]

    def x(self, milliseconds: float) -> str:
        return f"{(_power(milliseconds) - self.low) / (self.high - self.low):.1%}"


def _power(milliseconds: float) -> float:
    return math.log10(max(milliseconds, _FLOOR_MS))


def chart(outline: Outline) -> Chart | None:
    """Chart the operations that were timed on several targets. A recording has no times to compare."""
    rows = {}
    for operation in outline.record.operations:
        times = {
            target: (coverage.median_ms, coverage.p95_ms or coverage.median_ms)
            for target in outline.live
            if (coverage := operation.coverage.get(target)) and coverage.median_ms is not None
        }
        if len(times) > 1:
            rows[operation.id] = times
    powers = [_power(time) for times in rows.values() for pair in times.values() for time in pair]
    return Chart(rows, math.floor(min(powers)), math.floor(max(powers)) + 1) if rows else None
