"""Reads request bodies, within their limits."""

from collections.abc import AsyncIterator
from typing import Any, TypeVar

import msgspec
from falcon.asgi import Request

from adx_shim import limits
from adx_shim.errors import ApiError
from adx_shim.wording import DECODE_ERRORS, explain

T = TypeVar("T")


def too_large(limit: int) -> ApiError:
    return ApiError(413, f"the request body is larger than {limit // limits.MIB} MiB")


async def body_chunks(req: Request) -> AsyncIterator[bytes]:
    """Falcon's stream just ends when the caller leaves or stalls, which must not pass for a whole body."""
    async for chunk in req.stream:
        yield chunk
    if not req.context.body_complete:
        raise ApiError(400, "the request body ended early, or stalled")


async def body_slices(req: Request, limit: int, size: int) -> AsyncIterator[bytes]:
    """In slices of `size` or a little more. The guards refuse only an excess that is announced."""
    chunks, gathered, total = [], 0, 0
    async for chunk in body_chunks(req):
        chunks.append(chunk)
        gathered += len(chunk)
        if (total := total + len(chunk)) > limit:
            raise too_large(limit)
        if gathered >= size:
            yield b"".join(chunks)
            chunks, gathered = [], 0
    if gathered:
        yield b"".join(chunks)


async def read_body(req: Request) -> bytes:
    limit = limits.MAX_MANAGEMENT_BODY_BYTES
    return b"".join([part async for part in body_slices(req, limit, limit)])


def _number(text: str) -> float:
    """In JSON Schema, 2.0 is an integer."""
    value = float(text)
    return int(value) if value.is_integer() else value


_decoder = msgspec.json.Decoder(float_hook=_number)


def parse_object(body: bytes) -> dict[str, Any]:
    try:
        document = _decoder.decode(body)
    except DECODE_ERRORS as error:
        raise ApiError(400, explain(error, dict)) from None
    if not isinstance(document, dict):
        raise ApiError(400, "the request body must be a JSON object")
    _limit_values(document)
    return document


def _limit_values(document: object) -> None:
    """Checking a field costs far more than decoding it, and holds up all other callers meanwhile."""
    values = [document]
    for value in values:
        if isinstance(value, dict | list):
            if len(values) + len(value) > limits.MAX_JSON_VALUES:
                raise ApiError(413, f"the request body holds more than {limits.MAX_JSON_VALUES} values")
            values += value.values() if isinstance(value, dict) else value


def convert(document: object, kind: type[T], where: str = "") -> T:
    """Check `document`, found at the field `where`, and say what is wrong as "cpu must be an integer"."""
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise ApiError(400, explain(error, kind, where)) from None
