"""The trusted scenarios: execd's recordings, and the rules that the contract states only in prose."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

import adx_fixtures
from adx_conformance.scenario import Record, Scenario, TrustedScenario
from adx_conformance.values import documents
from adx_conformance.values.errors import CannotRun
from adx_reports import atomic

FIXTURES = Path(adx_fixtures.__file__).parent
BUILT_IN_RECORDINGS = FIXTURES / "recordings" / "execd.jsonl"
# The built-in recordings are under 1 MB, and `record` writes about 5 MB.
MAX_RECORDINGS_BYTES = 256 * 2**20


class Provenance(msgspec.Struct, frozen=True):
    """The first line of a file of recordings."""

    format: int
    version: str
    provenance: str


class Recordings(msgspec.Struct, frozen=True):
    origin: Provenance
    scenarios: list[TrustedScenario]


class Rules(Record, frozen=True, kw_only=True):
    format: Literal[1]
    scenarios: list[TrustedScenario]


def rules() -> list[TrustedScenario]:
    files = sorted((FIXTURES / "scenarios").glob("*.yaml"))
    return [scenario for path in files for scenario in documents.decode(path, Rules).scenarios]


def recordings(path: Path | None = None) -> Recordings:
    path = path or BUILT_IN_RECORDINGS
    try:
        if path.stat().st_size > MAX_RECORDINGS_BYTES:
            raise CannotRun(f"{path}: recordings may be at most {MAX_RECORDINGS_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise CannotRun(f"{path}: cannot read the recordings as UTF-8 text: {error}") from error
    origin = Provenance(1, "unknown version", f"{path.name}, which states no provenance")
    scenarios: dict[str, TrustedScenario] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = msgspec.json.decode(line, type=dict)
            if "format" in value:
                if value["format"] != 1:
                    raise ValueError(
                        f"format {value['format']!r} is not known to this version, which reads 1"
                    )
                origin = msgspec.convert(value, Provenance)
                continue
            scenario = msgspec.convert(value, TrustedScenario)
            if not scenario.recorded:
                raise ValueError("every step of a recording needs its `response`")
            if scenarios.setdefault(scenario.id, scenario) is not scenario:
                raise ValueError(f"the id {scenario.id!r} is used twice")
        except (ValueError, RecursionError) as error:
            raise CannotRun(f"{path}:{number}: {error}") from error
    if not scenarios:
        raise CannotRun(f"{path}: holds no scenario")
    return Recordings(origin, list(scenarios.values()))


def write_recordings(path: Path, origin: Provenance, scenarios: Iterable[Scenario]) -> None:
    atomic.write(path, msgspec.json.Encoder().encode_lines([origin, *scenarios]))
