"""Raw cases for each operation. A raw case is not safe to send: it must be bound first.

Those of the built-in contract and the default seed are drawn once and shipped. All others are drawn by a
second process, which runs beside the exchanges and can be stopped at once.
"""

import asyncio
import contextlib
import gzip
import hashlib
import os
import sys
import tempfile
from collections.abc import AsyncGenerator, Iterator, Sequence
from functools import cache
from pathlib import Path
from random import Random

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from adx_conformance.contract.model import JSON, Operation, Schema
from adx_conformance.scenarios.library import FIXTURES
from adx_conformance.values.errors import CannotRun
from adx_conformance.values.processes import as_child

SHIPPED = FIXTURES / "cases.json.gz"
# Create, the largest operation, takes 3 s on an idle machine.
DRAW_SECONDS = 60
MAX_LINE_BYTES = 64 * 2**20
# How many references deep a recursive schema is followed.
RECURSION = 2


class Case(Struct, frozen=True, kw_only=True):
    query: dict[str, object] = {}
    headers: dict[str, object] = {}
    body: object = UNSET
    # In hex, a body that is not JSON.
    malformed: str | None = None


class Drawn(Struct, frozen=True):
    boundary: list[Case] = []
    random: list[Case] = []
    failure: str = ""


def order_for(operation: Operation, seed: str) -> bytes:
    """All that the cases depend on. One seed for each operation lets `--only` draw what a whole run does."""
    documents = {part: _document(operation, with_args=part == "random") for part in ("boundary", "random")}
    return msgspec.json.encode(documents | {"seed": Random(f"{seed}/{operation.id}").getrandbits(32)})


def key_of(order: bytes) -> str:
    return hashlib.sha256(order).hexdigest()[:16]


@cache
def shipped() -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(gzip.decompress(SHIPPED.read_bytes()), type=dict[str, msgspec.Raw])


async def drawn(operations: Sequence[Operation], seed: str) -> AsyncGenerator[tuple[Operation, Drawn]]:
    orders = [order_for(operation, seed) for operation in operations]
    async with contextlib.aclosing(
        draw([order for order in orders if key_of(order) not in shipped()])
    ) as fresh:
        for operation, order in zip(operations, orders, strict=True):
            key = key_of(order)
            line = shipped()[key] if key in shipped() else await anext(fresh)
            yield operation, msgspec.json.decode(line, type=Drawn)


async def draw(orders: list[bytes]) -> AsyncGenerator[bytes]:
    """One line of JSON for each order. An order that takes too long is given up, and the rest go on."""
    while orders:
        async with _worker(orders) as lines:
            while orders:
                orders = orders[1:]
                try:
                    line = await asyncio.wait_for(lines.readline(), DRAW_SECONDS)
                except TimeoutError:
                    yield msgspec.json.encode(Drawn(failure=f"no case was found within {DRAW_SECONDS} s"))
                    break
                if not line.startswith(b"{"):
                    said = (line + await lines.read()).decode(errors="replace")
                    raise CannotRun(f"could not generate cases: {said[-1500:].strip()}")
                yield line


@contextlib.asynccontextmanager
async def _worker(orders: list[bytes]) -> AsyncGenerator[asyncio.StreamReader]:
    # Hypothesis takes two seconds to make its tables of Unicode, and keeps them here.
    tables = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "adx-conformance")
    with (
        tempfile.TemporaryDirectory(prefix="adx-generation-") as folder,
        Path(__file__).with_name("worker.py").open() as script,
    ):
        Path(folder, "orders").write_bytes(b"\n".join(orders))
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-Wignore", "-", "orders", str(tables)),
            stdin=script,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=folder,
            env=os.environ | {"PYTHONHASHSEED": "0"},
            limit=MAX_LINE_BYTES,
            start_new_session=True,
            preexec_fn=as_child,
        )
        assert process.stdout
        try:
            yield process.stdout
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def distinct(operation: Operation, cases: Drawn) -> Iterator[Case]:
    """Each boundary case changes one field of a body that has them all. Create refuses some fields when
    together, which would answer every case, so optional fields that a case is not about are left out."""
    whole, seen = cases.boundary[0].body if cases.boundary else UNSET, set()
    required = (operation.request or {}).get("required", ())
    for case in cases.boundary:
        body = case.body
        if not operation.actions and isinstance(body, dict) and isinstance(whole, dict) and len(body) > 2:
            changed = [
                key for key in body if key in required or repr(body[key]) != repr(whole.get(key, UNSET))
            ]
            case = replace(case, body={key: body[key] for key in changed})
        if (spelling := repr(case)) not in seen:
            seen.add(spelling)
            yield case
    yield from cases.random


def _document(operation: Operation, *, with_args: bool) -> Schema:
    """Ids in the path are left out, since only those that a run made may be sent."""
    described: Schema = {"responses": {"200": {"description": ""}}}
    described["parameters"] = [
        {"name": each.name, "in": each.location, "required": each.required, "schema": _finite(each.schema)}
        for each in operation.parameters
        if each.location in {"query", "header"} and each.name != "Accept"
    ]
    if operation.body and (schema := operation.request) is not None:
        if with_args and operation.actions and "args" in schema.get("properties", ()):
            # Left optional, `args` is missing from nearly half of the random cases.
            schema = {**schema, "required": sorted({*schema.get("required", ()), "args"})}
        content = {JSON: {"schema": _finite(schema)}}
        described["requestBody"] = {"required": operation.body.required, "content": content}
    return {
        "openapi": "3.1.0",
        "info": {"title": operation.id, "version": "1"},
        "paths": {"/operation": {"post": described}},
    }


def _finite(schema: Schema) -> object:
    """Unroll a recursive schema. The generator's work grows too fast with the cycles that it follows."""
    if "$defs" not in schema:
        return schema

    def unrolled(value: object, depth: int) -> object:
        if isinstance(value, list):
            return [unrolled(item, depth) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(reference := value.get("$ref"), str):
            target = schema["$defs"].get(reference.rpartition("/")[2], False)
            return depth < RECURSION and unrolled(target, depth + 1)
        kept = {key: unrolled(item, depth) for key, item in value.items() if key != "$defs"}
        if isinstance(properties := kept.get("properties"), dict):
            kept["properties"] = {name: item for name, item in properties.items() if item is not False}
        return kept

    return unrolled(schema, 0)
