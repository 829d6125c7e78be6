"""A proxy in front of a real shim. It passes everything through, but for one planted fault.

A fault edits an `Exchange` at pointers such as `/args/depth` or `/result/entries/*/size`.
"""

import asyncio
import base64
import contextlib
import copy
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiDict
from yarl import URL

from adx_conformance.contract.load import load
from adx_conformance.operations.calls import Router, violations
from adx_conformance.scenarios.scenario import Conversation, Request
from live_servers import serving

GONE = object()
# Each side of the proxy frames its own messages.
FRAMING = ("host", "connection", "keep-alive", "content-length", "transfer-encoding", "expect", "upgrade")
# An edit that does not fit a message, such as one with a fuzzed type, leaves it alone.
MISFIT = (LookupError, TypeError, AttributeError, ValueError)
STAGES = {
    **dict.fromkeys(("body", "query", "sent", "upload"), "request"),
    **dict.fromkeys(("status", "header", "result", "data", "raw"), "answer"),
    "key": "key",
    "frame": "frame",
    "event": "frame",
}


@dataclass
class Edit:
    stage: str
    apply: Callable


class Fault:
    """`on` names the operations that it touches; `invoke` is every action."""

    def __init__(self, name, on, finding, *edits, when=None, invalid_too=False):
        self.name, self.on, self.edits, self.when = name, on.split(), edits, when
        words = finding.split()
        pointer = words.pop() if words[-1].startswith("/") else ""
        self.finding = (words[0] if len(words) == 2 else self.on[0], words[-1], pointer)
        # An edit that let a bad request through would give the fault away without its being seen.
        edits_requests = any(edit.stage == "request" for edit in edits)
        self.spares_refusals = edits_requests and not invalid_too and "accepts-invalid" not in words

    def is_among(self, found):
        """What another operation shows may be booked to the faulty one, as its effect."""
        operation, _, pointer = self.finding
        return self.finding in found or (
            operation not in self.on and (self.on[0], "effect", pointer) in found
        )

    @property
    def only(self):
        """Options that narrow a run of the gate to the requests that this fault touches."""
        shown_by = [self.finding[0]] * (self.finding[1] != "stale")
        names = dict.fromkeys(shown_by if self.on == ["invoke"] else [*self.on, *shown_by])
        return [word for name in names for word in ("--only", name)]


def reported(record):
    """All that fails a run, each as operation or entry, check or state, and pointer."""
    new = [finding for finding in record["findings"] if not finding["entry"]]
    return {
        *(
            (operation, finding["check"], pointer)
            for finding in new
            for operation in finding["operations"]
            for pointer in finding["pointers"]
        ),
        *((entry["name"], "stale", "") for entry in record["entries"] if entry["state"] == "stale"),
        *(
            (item["id"], item["state"], "")
            for item in record["operations"]
            if item["state"] == "not-exercised"
        ),
    }


@dataclass
class Exchange:
    method: str
    url: URL
    # The request: headers, query, bytes, and the bytes as JSON.
    sent: CIMultiDict
    query: MultiDict
    upload: bytes
    body: object
    # The answer: headers, bytes, the bytes as JSON, and the JSON inside an envelope.
    status: int | None = None
    header: CIMultiDict = field(default_factory=CIMultiDict)
    raw: bytes = b""
    result: object = None
    data: object = None
    # The WebSocket message in passing: from the client, from the server, and the latter as JSON.
    key: bytes | str | None = None
    frame: bytes | str | None = None
    event: object = None
    fault: Fault | None = None
    # Its number among the exchanges that the fault could touch, and what the fault keeps between them.
    number: int = 0
    memory: dict = field(default_factory=dict)
    # The request before any edit.
    asked: "Exchange | None" = None

    @property
    def args(self):
        return self.body["args"]

    @property
    def ok(self):
        return self.status == 200 and not (isinstance(self.result, dict) and self.result.get("error"))


def _rewrite(node, steps, rewrite, create):
    step, *rest = steps
    for key in range(len(node)) if step == "*" else [int(step) if isinstance(node, list) else step]:
        if rest:
            _rewrite(node[key], rest, rewrite, create)
        elif (value := rewrite(None if create else node[key])) is GONE:
            del node[key]
        else:
            node[key] = value


def _steps(pointer):
    return re.sub("^/args/", "/body/args/", pointer).split("/")[1:]


def change(pointer, rewrite):
    """Replace the value at the pointer, where there is one, with `rewrite(value)`."""
    steps = _steps(pointer)
    return Edit(STAGES[steps[0]], lambda x: _rewrite(vars(x), steps, rewrite, create=False))


def put(pointer, value):
    """Set a value, or what a function makes of the exchange."""
    steps = _steps(pointer)
    make = value if callable(value) else lambda x: copy.deepcopy(value)
    return Edit(STAGES[steps[0]], lambda x: _rewrite(vars(x), steps, lambda _: make(x), create=True))


def drop(pointer):
    return change(pointer, lambda _: GONE)


def pretend(result, status=200):
    """Answer without asking the shim."""

    def apply(x):
        x.result = result(x) if callable(result) else result
        x.status, x.raw, x.header["Content-Type"] = status, json.dumps(x.result).encode(), "application/json"
        if "X-Request-Id" in x.sent:
            x.header["X-Request-Id"] = x.sent["X-Request-Id"]

    return Edit("request", apply)


def envelope(data):
    return {"code": 200, "message": "ok", "data": base64.b64encode(json.dumps(data).encode()).decode()}


def _parsed(raw):
    with contextlib.suppress(*MISFIT, RecursionError):
        return json.loads(raw)
    return None


def _unwrapped(result):
    with contextlib.suppress(*MISFIT):
        return json.loads(base64.b64decode(result["data"])) if "code" in result else None
    return None


def without_framing(headers):
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if name.lower() not in FRAMING and not name.lower().startswith("sec-websocket")
    )


class Proxy:
    def __init__(self, shim, faults):
        self.shim_url, self.faults = shim.url, faults
        self.url = None
        self._touched = Counter()
        # How many messages each fault really altered. At zero, no tool could have seen it.
        self.altered = Counter()
        self._memories, self._session = defaultdict(lambda: {"token": shim.token}), None
        self._token, self._router = shim.token, Router(load([]))

    def _fault_for(self, x, path, is_socket):
        socket = Conversation() if is_socket else None
        sent = Request(
            method=x.method, path=path, headers=dict(x.sent), body_hex=x.upload.hex(), socket=socket
        )
        call = self._router.call(sent)
        names = {call.id, "invoke" if call.operation and call.operation.actions else None}
        fault = next((fault for fault in self.faults if names.intersection(fault.on)), None)
        if fault and fault.spares_refusals:
            has_token = any(value.endswith(self._token) for value in x.sent.values())
            return fault if has_token and not violations(call) else None
        return fault

    def _edit(self, x, stage):
        """Apply the fault's edits of one stage, and bring the bytes into line with the JSON."""
        edits = [edit for edit in x.fault.edits if edit.stage == stage] if x.fault else []
        if not edits:
            return
        body, result, data, event = (repr(part) for part in (x.body, x.result, x.data, x.event))
        before = self._wire(x)
        with contextlib.suppress(*MISFIT):
            for edit in edits if not x.fault.when or x.fault.when(x) else []:
                with contextlib.suppress(*MISFIT):
                    edit.apply(x)
        if repr(x.body) != body:
            x.upload = json.dumps(x.body).encode()
        if repr(x.data) != data:
            x.result["data"] = envelope(x.data)["data"]
        if repr(x.result) != result:
            x.raw = json.dumps(x.result).encode()
        if repr(x.event) != event:
            x.frame = json.dumps(x.event)
        self.altered[x.fault] += self._wire(x) != before

    @staticmethod
    def _wire(x):
        return [x.upload, x.status, x.raw, x.key, x.frame, *map(repr, (x.sent, x.query, x.header))]

    async def handle(self, request):
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        self.loop = asyncio.get_running_loop()
        upload = await request.content.read()
        url = URL(self.shim_url + request.raw_path, encoded=True)
        sent = without_framing(request.headers)
        x = Exchange(request.method, url, sent, MultiDict(url.query), upload, _parsed(upload))
        is_socket = web.WebSocketResponse().can_prepare(request).ok
        if fault := self._fault_for(x, request.raw_path, is_socket):
            self._touched[fault] += 1
            x.fault, x.number, x.memory = fault, self._touched[fault], self._memories[fault]
            x.asked = replace(x, sent=sent.copy(), body=_parsed(upload))
        self._edit(x, "request")
        if x.query != url.query:
            x.url = url.with_query(x.query)
        if x.status is None:
            if is_socket:
                return await self._relay_socket(request, x)
            await self._forward(x)
        self._edit(x, "answer")
        if x.status is None:
            request.transport.close()
        return web.Response(status=x.status or 500, headers=x.header, body=x.raw)

    async def _forward(self, x):
        options = {"headers": x.sent, "data": x.upload or None, "allow_redirects": False}
        async with self._session.request(x.method, x.url, **options) as answer:
            x.status, x.header, x.raw = answer.status, without_framing(answer.headers), await answer.read()
        x.result = _parsed(x.raw)
        x.data = _unwrapped(x.result)

    async def _relay_socket(self, request, x):
        try:
            shim = await self._session.ws_connect(x.url, headers=x.sent, max_msg_size=0)
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status)
        client = web.WebSocketResponse(max_msg_size=0)

        async def carry(source, sink, stage):
            with contextlib.suppress(ConnectionError):
                async for message in source:
                    setattr(x, stage, message.data)
                    x.event = _parsed(message.data) if isinstance(message.data, str) else None
                    self._edit(x, stage)
                    if (data := getattr(x, stage)) is not None:
                        await (sink.send_str if isinstance(data, str) else sink.send_bytes)(data)
            await sink.close(code=source.close_code or 1000)

        async with shim:
            await client.prepare(request)
            await asyncio.gather(carry(client, shim, "key"), carry(shim, client, "frame"))
        return client

    def close(self):
        if self._session:
            asyncio.run_coroutine_threadsafe(self._session.close(), self.loop).result()


@contextlib.contextmanager
def planted(shim, *faults):
    """Yields the proxy, listening at its `url`. Several faults must be on different operations."""
    proxy = Proxy(shim, faults)
    with serving(proxy.handle) as proxy.url, contextlib.closing(proxy):
        yield proxy
