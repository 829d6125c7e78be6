"""`python -m adx_conformance.generation` draws the shipped cases again, for a new lock or generator."""

import asyncio
import gzip

import msgspec

from adx_conformance.contract import lock
from adx_conformance.generation import cases
from adx_conformance.operations.calls import Router
from adx_reports import atomic


def default_orders() -> list[bytes]:
    router = Router(lock.built_in())
    return [
        cases.order_for(operation, "0.0")
        for name, operation in router.contract.operations.items()
        if not (router.specs[name].withheld or router.specs[name].socket)
    ]


async def main() -> None:
    orders = default_orders()
    lines = [msgspec.Raw(line) async for line in cases.draw(orders)]
    by_key = dict(zip(map(cases.key_of, orders), lines, strict=True))
    atomic.write(cases.SHIPPED, gzip.compress(msgspec.json.encode(by_key), mtime=0))


if __name__ == "__main__":
    asyncio.run(main())
