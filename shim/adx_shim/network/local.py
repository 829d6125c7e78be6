"""A byte stream to a socket on this machine. gunicorn's master imports this, so it must not import yr."""

import asyncio

from adx_shim.guest.network import READ_BYTES


class LocalStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def read(self) -> bytes:
        return await self._reader.read(READ_BYTES)

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise BrokenPipeError("the connection was closed")
        self._writer.write(data)
        await self._writer.drain()

    async def end(self) -> None:
        if not self._writer.is_closing():
            self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()
