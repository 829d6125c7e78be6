"""A front that behaves as the source of ADX's gateway says. It stands in for a platform, and is not one.

It has the ingress (TLS, keys, request ids, its own errors, `/direct`, the watch) and the API server's create
and delete. It holds a create to the contract's schema, and answers 501 to the rest of the management plane.
Each environment is a runtime behind it: an environment of our shim, or a process of an execd binary.
"""

import asyncio
import base64
import contextlib
import json
import re
import ssl
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from adx_conformance.contract import lock
from adx_conformance.scenarios.scenario import API, ENVIRONMENTS
from adx_conformance.targets import processes
from adx_conformance.values.schemas import validator
from fault_proxy import envelope, without_framing
from live_servers import serving

KEY = "the-platforms-key"
WATCH = f"{API}/commands/watch"
CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    404: "NOT_FOUND",
    409: "CONFLICT",
    501: "UNSUPPORTED",
}
RESERVED = re.compile("ADX_.*|EXECD_HTTP_TOKEN|EXECD_TUNNEL_.*")


class Refusal(Exception):
    pass


def _session(token, **connector):
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True, **connector),
        headers={"X-Auth": token},
        timeout=aiohttp.ClientTimeout(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )


class OnShim:
    def __init__(self, shim):
        self._shim = shim

    async def start(self, variables):
        self.session = _session(self._shim.token)
        async with self.session.post(self._shim.url + ENVIRONMENTS, json={"env": variables}) as answer:
            self._id = json.loads(base64.b64decode((await answer.json())["data"]))["environmentId"]
        self.url, self.watch_url = f"{self._shim.url}/direct/{self._id}", self._shim.url + WATCH

    def subscription(self, command_id):
        commands = [{"environmentId": self._id, "commandId": command_id}]
        return {"protocolVersion": 1, "op": "subscribe", "commands": commands}

    async def stop(self):
        async with self.session, self.session.delete(f"{self._shim.url}{ENVIRONMENTS}/{self._id}"):
            pass


class OnExecd:
    def __init__(self, binary):
        self._binary = Path(binary)

    async def start(self, variables):
        self._process = process = processes.execd(self._binary, None, variables)
        await process.ready()
        self.session = _session(process.token, socket_factory=process.new_socket)
        self.url, self.watch_url = process.url, f"{process.url}/commands/watch"

    def subscription(self, command_id):
        return {"op": "subscribe", "commandIds": [command_id]}

    async def stop(self):
        await self.session.close()
        self._process.stop()


@dataclass
class Environment:
    specification: dict
    runtime: OnShim | OnExecd


class Gateway:
    def __init__(self, new_runtime):
        self.environments = {}
        # The body and the status of each create, and what to wait for between making one and answering.
        self.creates = []
        self.after_create = lambda request, body: asyncio.sleep(0)
        self._new_runtime = new_runtime
        self._replays = {}
        self._valid_create = validator(lock.built_in().operations["createEnvironment"].request)

    async def handle(self, request):
        self.loop, headers = asyncio.get_running_loop(), without_framing(request.headers)
        deadline = headers.pop("X-ADX-Processing-Timeout-Ms", "1")
        if not (re.fullmatch("[0-9]{1,19}", deadline) and 1 <= int(deadline) <= 86_400_000):
            return web.Response(status=400, text="bad processing timeout")
        given = headers.get("X-ADX-Request-ID", "").strip() or headers.get("X-Request-Id", "").strip()
        headers["X-Request-Id"] = given or str(uuid.uuid4())
        keys = headers.pop("Authorization", "").removeprefix("Bearer "), headers.pop("X-Auth", "")
        direct = re.fullmatch(r"/direct/([^/?]+)(/.*)", request.raw_path)
        if not (direct or request.path.startswith("/api/")):
            return web.Response(status=404, text="no route")
        if not request.secure:
            return web.Response(status=426, text="TLS is required")
        if not direct and request.path != WATCH:
            return await self._manage(request, headers["X-Request-Id"], KEY in keys)
        if direct and direct[1] not in self.environments:
            return web.Response(status=404, text="no such environment")
        if KEY not in keys:
            return web.Response(status=401, text="bad key")
        try:
            if not direct:
                return await self._watch(request)
            return await self._forward(request, headers, self.environments[direct[1]].runtime, direct[2])
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status)
        except (aiohttp.ClientError, ConnectionError):
            return web.Response(status=502, text="the exchange failed")

    async def _forward(self, request, headers, runtime, path):
        url = URL(runtime.url + path, encoded=True)
        if web.WebSocketResponse().can_prepare(request).ok:
            async with runtime.session.ws_connect(url, headers=headers) as inner:
                await (outer := web.WebSocketResponse()).prepare(request)
                await asyncio.gather(_carry(outer, inner), _carry(inner, outer))
            return outer
        body = await request.content.read()
        async with runtime.session.request(request.method, url, headers=headers, data=body or None) as answer:
            return web.Response(
                status=answer.status, headers=without_framing(answer.headers), body=await answer.read()
            )

    async def _watch(self, request):
        if not (outer := web.WebSocketResponse()).can_prepare(request).ok:
            return web.Response(status=400, text="an upgrade is required")
        await outer.prepare(request)
        followers = []
        try:
            async for frame in outer:
                message = frame.json()
                if not followers and message.get("protocolVersion") != 1:
                    await outer.close(code=1002)
                    break
                if not followers:
                    await outer.send_json({"op": "ready", "protocolVersion": 1, "capabilities": []})
                followers += [asyncio.create_task(self._follow(outer, each)) for each in message["commands"]]
        finally:
            for follower in followers:
                follower.cancel()
        return outer

    async def _follow(self, outer, command):
        runtime = self.environments[command["environmentId"]].runtime
        async with runtime.session.ws_connect(runtime.watch_url) as inner:
            await inner.send_json(runtime.subscription(command["commandId"]))
            async for frame in inner:
                if (state := frame.json())["op"] == "state":
                    await outer.send_json(state | command)

    async def _manage(self, request, request_id, has_key):
        headers, name = {"X-Request-Id": request_id}, request.path.removeprefix(f"{ENVIRONMENTS}/")
        try:
            if not has_key:
                raise Refusal(401)
            if (request.method, request.path) == ("POST", ENVIRONMENTS):
                result = await self._create(request, request_id)
            elif request.method != "DELETE" or "/" in name:
                raise Refusal(501)
            elif name in self.environments:
                await self.environments.pop(name).runtime.stop()
                result = {}
            else:
                raise Refusal(404)
        except Refusal as refusal:
            (status,) = refusal.args
            outcome = "terminal" if status == 404 else "not_started"
            error = {"code": CODES[status], "retry": "never", "outcome": outcome, "requestId": request_id}
            return web.json_response(
                {"code": status, "message": "refused", "error": error}, status=status, headers=headers
            )
        if "text/event-stream" not in request.headers.get("Accept", ""):
            return web.json_response(envelope(result), headers=headers)
        stream = f"event: final\ndata: {json.dumps(result)}\n\n"
        return web.Response(text=stream, content_type="text/event-stream", headers=headers)

    async def _create(self, request, request_id):
        try:
            body = json.loads(await request.content.read())
        except ValueError:
            raise Refusal(400) from None
        self.creates.append(body)
        if not self._valid_create.is_valid(body) or any(map(RESERVED.fullmatch, body.get("env", ()))):
            raise Refusal(400)
        has_source = isinstance(rootfs := body.get("rootfs"), str) or bool(rootfs and rootfs.get("type"))
        if body.get("snapshotId") or bool(body.get("image")) == has_source:
            raise Refusal(404 if body.get("snapshotId") else 400)
        name = f"{body.get('namespace') or 'default'}-{body.get('name') or f'environment-{uuid.uuid4()}'}"
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise Refusal(400)
        first_body, name = self._replays.setdefault(request_id, (body, name))
        # A running environment with the same specification is the answer, under any request id.
        if first_body != body or (
            name in self.environments and self.environments[name].specification != body
        ):
            raise Refusal(409)
        if name not in self.environments:
            await (runtime := self._new_runtime()).start(body.get("env", {}))
            self.environments[name] = Environment(body, runtime)
            # The directory is made, and the runtime's own stays as it was.
            if cwd := body.get("cwd"):
                making = {"action": "file.mkdir", "args": {"path": cwd}}
                (await runtime.session.post(f"{runtime.url}/invoke", json=making)).release()
        await self.after_create(request, body)
        return {"environmentId": name, "status": "running", "requestId": request_id}

    def close(self):
        for environment in self.environments.values():
            asyncio.run_coroutine_threadsafe(environment.runtime.stop(), self.loop).result()


async def _carry(source, sink):
    with contextlib.suppress(ConnectionError):
        async for frame in source:
            await (sink.send_str if isinstance(frame.data, str) else sink.send_bytes)(frame.data)
    await sink.close()


@contextlib.contextmanager
def running_gateway(new_runtime, folder):
    """Yields the gateway, with its `url`, its `plain_url` and the `certificate` to trust."""
    gateway, key = Gateway(new_runtime), folder / "key.pem"
    gateway.certificate = folder / "certificate.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*make.split(), "-out", gateway.certificate, "-keyout", key], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(gateway.certificate, key)
    with (
        serving(Gateway(new_runtime).handle) as gateway.plain_url,
        serving(gateway.handle, context) as gateway.url,
        contextlib.closing(gateway),
    ):
        yield gateway
