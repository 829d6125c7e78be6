"""The invoke envelope."""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from adx_shim.actions import files, processes  # noqa: F401 (importing them declares the actions)
from adx_shim.actions.base import ACTIONS, Args, InvalidRequest, Order
from adx_shim.actions.splitting import Splitter
from adx_shim.dialect import Dialect
from adx_shim.wording import DECODE_ERRORS, explain, shortened

_NO_ARGS = msgspec.Raw(b"{}")


class _Envelope(msgspec.Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    action: str
    args: msgspec.Raw = _NO_ARGS
    request_id: str = ""


_envelope = msgspec.json.Decoder(_Envelope)
_decoders = {kind: msgspec.json.Decoder(kind) for kind in ACTIONS.values()}
_canonical = msgspec.msgpack.Encoder(order="deterministic").encode


class Invocation(NamedTuple):
    order: Order
    read_only: bool
    request_id: str
    # The bytes of a long `data`, which follow the order as a stream.
    more: Sequence[bytes] = ()

    async def fingerprint(self) -> bytes:
        """The same for the same request, however its JSON was spelled and wherever its id was put."""
        options = dict(self.order.options)
        digest = hashlib.sha256(options.pop("data", b""))
        options.pop("more", None)
        for piece in self.more:
            digest.update(piece)
            await asyncio.sleep(0)
        return _canonical((self.order.operation, options, digest.digest()))


def parse(body: bytes | bytearray, dialect: Dialect) -> Invocation:
    """Raises InvalidRequest."""
    envelope, args = _decode(body, dialect)
    return _invocation(envelope, args, dialect)


async def parse_split(body: Splitter, dialect: Dialect) -> Invocation:
    envelope, args = _decode(body.rest, dialect)
    if not body.data:
        return _invocation(envelope, args, dialect)
    if getattr(args, "data", None) != body.token:
        body.rejoin()
        return parse(body.rest, dialect)
    invocation = _invocation(envelope, msgspec.structs.replace(args, data=""), dialect)
    if args.data_is_hex:
        await _from_hex(body.data)
    more = list(filter(None, body.data))
    invocation.order.options["more"] = sum(map(len, more))
    return invocation._replace(more=more)


def _decode(body: bytes | bytearray, dialect: Dialect) -> tuple[_Envelope, Args]:
    try:
        envelope = _envelope.decode(body)
    except DECODE_ERRORS as error:
        raise InvalidRequest(explain(error, _Envelope)) from None
    if not (kind := ACTIONS.get(envelope.action)):
        raise InvalidRequest(f"unsupported action: {shortened(envelope.action)}")
    try:
        return envelope, _decoders[kind].decode(envelope.args)
    except DECODE_ERRORS as error:
        is_object = memoryview(envelope.args)[0] == ord("{")
        message = explain(error, kind) if is_object else "args must be an object"
        raise _refusal(message, envelope, kind, dialect) from None


def _invocation(envelope: _Envelope, args: Args, dialect: Dialect) -> Invocation:
    try:
        return Invocation(args.order(dialect), args.read_only, envelope.request_id)
    except InvalidRequest as error:
        raise (error if error.fields else _refusal(str(error), envelope, type(args), dialect)) from None


def _refusal(message: str, envelope: _Envelope, kind: type[Args], dialect: Dialect) -> InvalidRequest:
    status, fields = (
        kind.without_args(dialect) if envelope.args is _NO_ARGS else (400, kind.refusal_fields(dialect))
    )
    return InvalidRequest(message, status, **fields)


async def _from_hex(pieces: list[bytes]) -> None:
    """In place, and with a turn for other callers after each piece."""
    odd = b""
    for index, piece in enumerate(pieces):
        digits = odd + piece
        end = len(digits) if index == len(pieces) - 1 else len(digits) & ~1
        pieces[index], odd = files.from_hex(digits[:end]), digits[end:]
        await asyncio.sleep(0)
