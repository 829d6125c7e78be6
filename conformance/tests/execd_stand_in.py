"""A stand-in for bare execd. It is not execd: it is our shim behind a front that adds execd's known quirks.

It is lenient, drops connections, cannot take a chunked invoke, spoils a connection after an unread body,
replays by id alone, and breaks for good after one huge timeout. Like execd, it is set up by two variables.
"""

import asyncio
import base64
import json
import os
import re
import signal

import aiohttp
from yarl import URL

from adx_conformance.calls import parse_json
from adx_conformance.targets import processes

TEXT, WHOLE, NUMBER = (str,), (int,), (int, float)
KNOWN = dict.fromkeys(
    ["cmd", "command", "cwd", "working_dir", "path", "old_path", "new_path", "data", "shell"], TEXT
)
KNOWN |= dict.fromkeys(["depth", "offset", "limit", "pid"], WHOLE) | dict.fromkeys(
    ["timeout", "wait_timeout"], NUMBER
)
KNOWN |= dict.fromkeys(["binary", "eof", "want_stdin"], (bool,)) | dict.fromkeys(
    ["env", "envs"], (dict, type(None))
)
KNOWN |= {"command_id": TEXT, "session_id": TEXT}
PANIC = 500, {"error": "dispatch failed: task panicked"}


def lenient(action, args):
    """A field that is unknown or of the wrong type counts as absent."""
    args = {name: value for name, value in args.items() if type(value) in KNOWN.get(name, ())}
    if action == "file.write" and args.get("binary"):
        pairs = re.findall("..", args.get("data", ""), re.DOTALL)
        args["data"] = "".join(pair for pair in pairs if re.fullmatch("[0-9a-fA-F]{2}", pair))
    return args


class StandIn:
    def __init__(self, session, url):
        self.session, self.url = session, url
        self.answers = {}
        self.broken = False

    async def forward(self, method, target, **options):
        async with self.session.request(method, URL(self.url + target, encoded=True), **options) as response:
            return response.status, await response.read(), dict(response.headers)

    async def invoke(self, headers, body):
        request = parse_json(body)
        if "transfer-encoding" in headers or not isinstance(request, dict):
            return 400, {"error": "bad json"}
        given = headers.get("x-adx-request-id", headers.get("x-request-id", request.get("requestId")))
        if not (isinstance(given, str) and 0 < len(given.strip().encode()) <= 128):
            return await self.dispatch(request)
        if given.strip() not in self.answers:
            self.answers[given.strip()] = asyncio.ensure_future(self.dispatch(request))
        return await self.answers[given.strip()]

    async def dispatch(self, request):
        action, args = request.get("action"), request.get("args")
        args = args if isinstance(args, dict) else {}
        if action == "ping":
            return 200, {"status": "ok"}
        if action == "file.search" and any(type(value) is float for value in args.values()):
            return 400, {"entries": [], "error": "must be an integer", "error_code": "INVALID_ARGUMENT"}
        if action == "process.start" and not isinstance(args.get("command_id", ""), str):
            return 400, {"error": "invalid command_id", "error_code": "INVALID_ARGUMENT"}
        if action != "file.search":
            args = lenient(action, args)
        timeout = args.get("timeout", 0) if action != "file.search" else 0
        self.broken |= action == "process.start" and timeout > 1e18
        poisoned = self.broken and action in ("process.start", "process.get", "process.list")
        bad_hex = action == "file.write_chunk" and not args.get("data", "").isascii()
        if poisoned or bad_hex or timeout > 1e18 or (action == "process.wait" and timeout < 0):
            return PANIC
        status, answer, _ = await self.forward("POST", "/invoke", json={"action": action, "args": args})
        return status, json.loads(answer)

    async def transfer(self, method, target, headers, body):
        kept = {"Range": headers["range"]} if re.fullmatch(r"bytes=\d+-\d*", headers.get("range", "")) else {}
        status, answer, answered = await self.forward(method, target, data=body, headers=kept)
        is_archive = target.startswith("/download") and "type=tar" in target
        if status >= 400 and re.search(b"denied|Is a dir|Not a dir|levels|File exists|too long", answer):
            return (
                (200, b"", {"Content-Type": "application/x-tar"})
                if is_archive and b"denied" in answer
                else None
            )
        kept = {
            name: value
            for name, value in answered.items()
            if name.lower() in {"content-type", "content-range"}
        }
        return status, answer, {"Content-Type": "application/x-tar"} if is_archive and status == 200 else kept

    async def answer(self, method, target, headers, reader):
        route = method, target.partition("?")[0]
        if route == ("GET", "/healthz"):
            return 200, {"status": "ok"}
        # These two leave the body unread, so that it is taken for the start of the next request.
        if headers.get("x-auth") != os.environ["EXECD_HTTP_TOKEN"]:
            return 401, {"error": "unauthorized"}
        transfers = {
            ("POST", "/upload"),
            ("POST", "/upload/commit"),
            ("GET", "/upload/status"),
            ("GET", "/download"),
        }
        if route not in {("POST", "/invoke"), *transfers}:
            return 404, {"error": "not found"}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        while "transfer-encoding" in headers and (size := int(await reader.readline(), 16)):
            body += (await reader.readexactly(size + 2))[:-2]
        if route in transfers:
            return await self.transfer(method, target, headers, body)
        return await self.invoke(headers, body)

    async def connection(self, reader, writer):
        try:
            while True:
                first, *lines = (
                    (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip("\r\n").split("\r\n")
                )
                headers = {
                    name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)
                }
                answer = await self.answer(*first.split(" ")[:2], headers, reader)
                if answer is None:
                    return
                if len(answer) == 2:
                    answer = answer[0], json.dumps(answer[1]).encode(), {"Content-Type": "application/json"}
                status, body, fields = answer
                head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
                writer.write(
                    f"HTTP/1.1 {status} -\r\n{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
                )
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            writer.close()


async def main():
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with (
        processes.shim("execd", "none") as shim,
        aiohttp.ClientSession(
            headers={"X-Auth": shim.token}, connector=aiohttp.TCPConnector(limit=0)
        ) as session,
    ):
        # Its commands inherit its variables, the token too.
        create = {"env": {name: value for name, value in os.environ.items() if not name.startswith("ADX_")}}
        async with session.post(f"{shim.url}/api/environment/v1/environments", json=create) as response:
            environment = json.loads(base64.b64decode((await response.json())["data"]))["environmentId"]
        stand_in = StandIn(session, f"{shim.url}/direct/{environment}")
        await asyncio.start_server(stand_in.connection, "127.0.0.1", int(os.environ["EXECD_HTTP_PORT"]))
        await stopped.wait()


if __name__ == "__main__":
    asyncio.run(main())
