"""The built-in scenarios: the rules that are stated only in prose, and execd's recordings."""

import gzip
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

import adx_fixtures
from adx_conformance.scenarios import tree
from adx_conformance.scenarios.scenario import Need, Origin, Record, Scenario, Seconds
from adx_conformance.scenarios.shorthand import expanded
from adx_conformance.values import documents
from adx_conformance.values.errors import CannotRun
from adx_reports import atomic

FIXTURES = Path(adx_fixtures.__file__).parent
# A scenario that is in both is taken from the first.
BUILT_IN = FIXTURES / "recordings/execd.jsonl", FIXTURES / "recordings/execd-generated.jsonl.gz"
FORMAT = 2
# `record` writes about 20 MB.
MAX_RECORDINGS_BYTES = 256 * 2**20
# Format 1 states no needs, so a scenario that we do not know needs all that it was recorded with.
AS_RECORDED = [Need.CWD, Need.VARIABLES, Need.UNSHARED, Need.UNPRIVILEGED]
# In format 1 a generated scenario spells out the command that makes this much of the fixture tree.
FORMAT_1_TREE = list(tree.TREE)[:25]


class Provenance(msgspec.Struct, frozen=True):
    """The first line of a file of recordings."""

    format: int
    version: str
    provenance: str


class Recordings(msgspec.Struct, frozen=True):
    origin: Provenance
    scenarios: dict[str, Scenario]


class Rules(Record, frozen=True, kw_only=True):
    format: Literal[1]
    scenarios: list[dict[str, Any]]


class Premises(Record, frozen=True, kw_only=True):
    """What the built-in recordings of format 1 count on, by id."""

    format: Literal[1]
    needs: dict[Need, list[str]]
    within: dict[str, Seconds]
    hazard: dict[str, str]


def rules(costly: Container[str] | None = None) -> dict[str, Scenario]:
    """`costly` names the only costly ones that are wanted, since even spelling one out takes time."""
    paths = documents.files_in(FIXTURES / "scenarios")
    files = (msgspec.convert(documents.read(path).value, Rules) for path in paths)
    wanted = [
        rule
        for file in files
        for rule in file.scenarios
        if costly is None or not rule.get("costly") or rule["id"] in costly
    ]
    return {scenario.id: scenario for scenario in msgspec.convert(expanded(wanted), list[Scenario])}


def built_in(wanted: Callable[[bytes], bool] = lambda line: True) -> Recordings:
    """`wanted` may pass over a line of generated cases before it is decoded."""
    first, second = _read(BUILT_IN[0]), _read(BUILT_IN[1], wanted)
    premises = documents.decode(FIXTURES / "recordings/premises.yaml", Premises)
    for need, names in premises.needs.items():
        for name in names:
            first.scenarios[name] = replace(first.scenarios[name], needs=[*first.scenarios[name].needs, need])
    for name in premises.within.keys() | premises.hazard.keys():
        stated = {"within": premises.within.get(name), "hazard": premises.hazard.get(name, "")}
        first.scenarios[name] = replace(first.scenarios[name], **stated)
    origin = replace(first.origin, provenance=f"{first.origin.provenance} {second.origin.provenance}")
    rest = {name: scenario for name, scenario in second.scenarios.items() if name not in first.scenarios}
    return Recordings(origin, first.scenarios | rest)


def recordings(path: Path, known: Recordings) -> Recordings:
    read = _read(path)
    if not read.scenarios:
        raise CannotRun(f"{path}: holds no scenario")
    if read.origin.format == FORMAT:
        return read
    return replace(read, scenarios={name: _upgraded(old, known) for name, old in read.scenarios.items()})


def _upgraded(old: Scenario, known: Recordings) -> Scenario:
    if old.id.startswith("generated/"):
        return as_generated(old)
    if (twin := known.scenarios.get(old.id)) and twin.setup == old.setup and same_requests(twin, old):
        return replace(old, needs=sorted({*old.needs, *twin.needs}), within=twin.within, hazard=twin.hazard)
    return replace(old, needs=sorted({*old.needs, *AS_RECORDED}))


def as_generated(scenario: Scenario) -> Scenario:
    """Whatever a file calls generated is confined, and judged by the model."""
    if scenario.setup == tree.command(tuple(FORMAT_1_TREE)):
        scenario = replace(scenario, setup="", tree=FORMAT_1_TREE)
    return replace(scenario, origin=Origin.GENERATED)


def same_requests(one: Scenario, other: Scenario) -> bool:
    return [step.request for step in one.steps] == [step.request for step in other.steps]


def _read(path: Path, wanted: Callable[[bytes], bool] = lambda line: True) -> Recordings:
    origin = Provenance(1, "unknown version", f"{path.name}, which states no provenance")
    scenarios: dict[str, Scenario] = {}
    for number, line in enumerate(_lines(path), 1):
        try:
            if not line.strip() or (number > 1 and not wanted(line)):
                continue
            if not scenarios and "format" in (value := msgspec.json.decode(line, type=dict)):
                if value["format"] not in {1, FORMAT}:
                    raise ValueError(f"format {value['format']} is not known; upgrade adx-conformance")
                origin = msgspec.convert(value, Provenance)
                continue
            scenario = msgspec.json.decode(line, type=Scenario)
            if not scenario.recorded:
                raise ValueError("every step of a recording needs its `response`")
            if scenario.id in scenarios:
                raise ValueError(f"the id {scenario.id} is used twice")
            is_plain = scenario.origin is Origin.WRITTEN and not any(step.expect for step in scenario.steps)
            scenarios[scenario.id] = replace(scenario, origin=Origin.RECORDED) if is_plain else scenario
        except (ValueError, TypeError, RecursionError) as error:
            raise CannotRun(f"{path}:{number}: {error}") from error
    return Recordings(origin, scenarios)


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_RECORDINGS_BYTES + 1)
        if len(data) > MAX_RECORDINGS_BYTES:
            raise CannotRun(f"{path}: recordings may be at most {MAX_RECORDINGS_BYTES >> 20} MiB")
        return iter(data.removeprefix(b"\xef\xbb\xbf").split(b"\n"))
    except (OSError, EOFError) as error:
        raise CannotRun(f"{path}: cannot read the recordings: {error}") from error


def write_recordings(path: Path, origin: Provenance, scenarios: Iterable[Scenario]) -> None:
    data = msgspec.json.Encoder().encode_lines([origin, *scenarios])
    atomic.write(path, gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
