"""Generation in a process of its own, so that it runs beside the exchanges and can be stopped at once."""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections.abc import AsyncGenerator, Sequence

import msgspec

from adx_conformance.contract import lock
from adx_conformance.contract.model import Contract
from adx_conformance.scenario import Scenario
from adx_conformance.targets.processes import end_with_parent
from adx_conformance.values import documents
from adx_conformance.values.errors import CannotRun

MAX_LINE_BYTES = 16 * 2**20
# An empty line ends a round: every operation has had its cases.
END_OF_ROUND = b"\n"


class Order(msgspec.Struct, frozen=True):
    lock: str
    operations: list[str]
    seed: int
    rounds: int


@contextlib.asynccontextmanager
async def generated(
    contract: Contract, operations: Sequence[str], seed: int, *, endless: bool
) -> AsyncGenerator[AsyncGenerator[Scenario | None]]:
    """Start generating. The stream gives None at the end of each round."""
    with tempfile.TemporaryDirectory(prefix="adx-generation-") as folder:
        order, log = f"{folder}/order.json", f"{folder}/log"
        with open(order, "wb") as file:
            file.write(
                msgspec.json.encode(
                    Order(lock.as_text(contract), list(operations), seed, sys.maxsize if endless else 1)
                )
            )
        with open(log, "w+") as errors:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", __name__, order),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                cwd=folder,
                env=os.environ | {"PYTHONHASHSEED": "0"},
                limit=MAX_LINE_BYTES,
                start_new_session=True,
                preexec_fn=end_with_parent,
            )

            async def read() -> AsyncGenerator[Scenario | None]:
                assert process.stdout
                async for line in process.stdout:
                    yield None if line == END_OF_ROUND else msgspec.json.decode(line, type=Scenario)
                if await process.wait():
                    errors.seek(0)
                    raise CannotRun(
                        f"could not generate cases from this contract: {errors.read()[-1500:].strip()}"
                    )

            try:
                yield read()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()


def _main(order_file: str) -> None:
    from adx_conformance.calls import Router
    from adx_conformance.generation import cases, scripts

    cases.isolate(os.getcwd())
    with open(order_file, "rb") as file:
        order = msgspec.json.decode(file.read(), type=Order)
    router = Router(lock.read(documents.parse(order.lock.encode(), "the contract")))
    operations = [router.contract.operations[name] for name in order.operations]
    for number in range(order.rounds):
        for scenario in scripts.scenarios(router, operations, f"{order.seed}.{number}"):
            sys.stdout.buffer.write(msgspec.json.encode(scenario) + b"\n")
            sys.stdout.flush()
        sys.stdout.buffer.write(END_OF_ROUND)


if __name__ == "__main__":
    _main(sys.argv[1])
