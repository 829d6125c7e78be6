"""Servers for the tests of ports and the tunnel: one of the caller's, and ways to start one inside."""

import asyncio
import contextlib
import hashlib
import shlex
import threading
import uuid

import httpx
from aiohttp import WSMsgType, web

from shim_process import ENVIRONMENTS, eventually

# Passes the environment's port 8081 on to its tunnel, so that a test can call the tunnel with any client.
BRIDGE = """
import contextlib, socket, threading
def copy(source, sink):
    try:
        while data := source.recv(2**18):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
listener = socket.create_server(("127.0.0.1", 8081), backlog=512)
while True:
    ends = listener.accept()[0], socket.create_connection(("127.0.0.1", 8766))
    for pair in (ends, ends[::-1]):
        pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=copy, args=pair).start()
"""


def python(script, *arguments):
    return shlex.join(["python3", "-S", "-c", script, *map(str, arguments)])


def raw(request, port=8766):
    """A command that sends `request` to a port inside, and prints all that comes back."""
    script = (
        "import socket, sys; s = socket.create_connection(('127.0.0.1', int(sys.argv[2])), 20); "
        "s.sendall(bytes.fromhex(sys.argv[1])); sys.stdout.buffer.write(s.makefile('rb').read())"
    )
    return python(script, request.encode().hex(), port)


def get(target, port=8766):
    return raw(f"GET {target} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", port)


def status_of(answer):
    return int(answer.split(" ")[1])


def listening(url, headers=None):
    """Wait until a port's server has started."""
    eventually(lambda: httpx.get(url, headers=headers, trust_env=False, verify=False).status_code != 502)


def put_network(sandbox, policy):
    headers = {"X-ADX-Request-ID": f"network-{uuid.uuid4()}"}
    return sandbox.shim.http.put(f"{ENVIRONMENTS}/{sandbox.id}/network", json=policy, headers=headers)


class Outside:
    """A server on this machine's loopback. `seen` has the target of every request."""

    def __enter__(self):
        self.seen = []
        self.go_on, self.caller_left = threading.Event(), threading.Event()
        application = web.Application()
        application.router.add_route("*", "/{rest:.*}", self._serve)
        self._runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=512).start())
        self.port = self._runner.addresses[0][1]
        self.address = f"127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, request):
        self.seen.append(request.raw_path)
        return await getattr(self, f"_on_{request.path.rpartition('/')[2]}", self._describe)(request)

    async def _describe(self, request):
        digest = hashlib.sha256()
        async for chunk in request.content.iter_any():
            digest.update(chunk)
        described = {"method": request.method, "target": request.raw_path, "sha256": digest.hexdigest()}
        response = web.json_response(described | {"headers": list(request.headers.items())}, status=201)
        for cookie in "ab":
            response.headers.add("Set-Cookie", f"{cookie}=1")
        return response

    async def _on_bytes(self, request):
        return web.Response(body=pattern(int(request.query["size"])))

    async def _on_events(self, request):
        """Sends its head, and then each event only once the test has seen what came before."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in (b"one\n", b"two\n"):
            await asyncio.to_thread(self.go_on.wait, 20)
            self.go_on.clear()
            await response.write(event)
        return response

    async def _on_hang(self, request):
        try:
            await asyncio.sleep(60)
        finally:
            self.caller_left.set()

    async def _on_cut(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    async def _on_socket(self, request):
        socket = web.WebSocketResponse(protocols=["chat"], max_msg_size=0, compress=False)
        await socket.prepare(request)
        with contextlib.suppress(ConnectionError):
            async for message in socket:
                if message.data == "close":
                    await socket.close(code=4001, message=b"as asked")
                else:
                    await (socket.send_str if message.type is WSMsgType.TEXT else socket.send_bytes)(
                        message.data
                    )
        return socket


def pattern(size):
    """Bytes in which a piece that is lost, repeated or out of order shows."""
    return hashlib.shake_128().digest(size)
