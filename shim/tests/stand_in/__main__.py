"""`python -m stand_in DIRECTORY` prints its address, and serves until SIGTERM or Ctrl-C."""

import asyncio
import signal
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from stand_in import workers
from stand_in.frontend import Frontend


async def serve(directory):
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with workers.Node(directory) as node:
        runner = web.AppRunner(Frontend(node).application(), access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print("{}:{}".format(*runner.addresses[0]), flush=True)
        await stopping.wait()
        await runner.cleanup()
    await workers.remove(directory)


asyncio.run(serve(Path(tempfile.mkdtemp(prefix="stand-in-", dir=sys.argv[1])).resolve()))
