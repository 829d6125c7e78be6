"""Between a scenario's neutral spelling and the real root and ids of one workspace."""

import base64
import posixpath
import re
import uuid
import zlib
from collections.abc import Callable
from urllib.parse import parse_qsl, quote, unquote_to_bytes

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.contract.model import JSON
from adx_conformance.operations.calls import parse_json
from adx_conformance.scenarios.scenario import API, ROOT, SELF, SELF_TOKEN, UUID_HEAD, Answer, Request
from adx_conformance.targets.client import Reply, redacted

ID_FIELDS = frozenset({"command_id", "commandId", "session_id", "requestId", "name"})
ID_HEADERS = frozenset({"x-request-id", "x-adx-request-id"})
MADE_FIELDS = frozenset({"environmentId", "snapshotId"})
# A lifecycle operation's id must begin with its verb, and request ids are trimmed.
ID_HEAD = re.compile(r"(\s*(?:(?:pause|resume|reload|network|snapshot)-)?)(.*)", re.DOTALL)
# Ids are limited to 128 bytes, so one that is near that keeps its length.
LONG_ID = 100
PLAIN_UPLOAD_ID = re.compile(r"(?<=[?&]uploadId=)[\w.-]{1,40}(?=&|$)")
MADE = re.compile(r"(?<=[/=])@[a-z]+(?=[/&?]|$)")
MADE_IN_ANSWER = re.compile(rb'("(?:environmentId|snapshotId|snapshot_id|sandbox_id|id)"\s*:\s*)("[^"]*")')
# JSON allows half a surrogate pair, which our strings cannot hold. It becomes U+FFFC, unlike any of execd's.
SURROGATES = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")
RECORDED_TOKEN = "test-token"
WATCH = f"{API}/commands/watch"


class Translation:
    def __init__(
        self, root: str, prefix: str, token: str | None, full_path: Callable[[str], str] | None, url: str
    ) -> None:
        """Without `full_path` the server is bare."""
        self.root = root
        self.prefix = prefix
        # Our shim and execd know an upload by its path too. Another server may go by the id alone.
        self.prefixes_uploads = False
        self._token = token
        self._url = url
        self._full_path = full_path
        self._uuid_head = str(uuid.uuid4())[: len(UUID_HEAD)]
        self._made: dict[str, str] = {}
        self._names: dict[bytes, bytes] = {}
        self._respelled: dict[str, str] = {}
        self._ours: set[str] = set()
        self._servers_own: set[str] = set()

    def heard(self, value: object) -> None:
        """An id from an answer that we did not give is the server's own, and is sent back as it is."""
        if isinstance(value, str) and value not in self._ours:
            self._servers_own.add(value)

    def learn(self, name: str, real: str | None) -> None:
        """Say what `@name` stands for from now on."""
        self._made.pop(name, None)
        if real:
            self._made[name] = real
            self._names[msgspec.json.encode(real)] = msgspec.json.encode(name)

    def made(self, name: str) -> str:
        return self._made.get(name, f"{self.prefix}absent")

    def real_id(self, neutral: str) -> str:
        match = ID_HEAD.fullmatch(neutral)
        assert match
        head, rest = match.groups()
        if not rest or neutral in self._servers_own:
            return neutral
        self._ours.add(neutral)
        size = len(rest.encode())
        if size <= LONG_ID:
            return head + self.prefix + rest
        tail = rest.encode()[len(self.prefix) :].decode(errors="ignore")
        real = self.prefix + "x" * (size - len(self.prefix) - len(tail.encode())) + tail
        self._respelled[real] = rest
        return head + real

    def real_request(self, request: Request) -> Request:
        path = (
            self._full_path(request.path)
            if self._full_path
            else request.path.replace(WATCH, "/commands/watch")
        )
        if "?" in path:
            # However the root is escaped, the server would take it for the real /tmp/ws.
            path = re.sub(r"(?<==)[^&]+", self._unescaped_root, path)
            path = re.sub(r"(?<=[?&]name=)(?=[^&])", self.prefix, path)
            path = self._with_real_upload_id(path) if self.prefixes_uploads else path
        path = MADE.sub(lambda name: quote(self.made(name[0]), safe=""), self._real_text(path))
        headers = {name: self._real_header(name, value) for name, value in request.headers.items()}
        body_hex = request.body_hex
        if body_hex and request.path.startswith("/invoke"):
            body = (request.body() or b"").replace(ROOT.encode(), self.root.encode())
            body_hex = (b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if request.chunked else body).hex()
        socket = request.socket and replace(
            request.socket, send=list(map(self._real_frame, request.socket.send))
        )
        json = self._real(request.json)
        return replace(request, path=path, headers=headers, json=json, body_hex=body_hex, socket=socket)

    def _with_real_upload_id(self, path: str) -> str:
        """One id that a scenario uses for two files becomes two."""
        if not (neutral := PLAIN_UPLOAD_ID.search(path)):
            return path
        file = posixpath.normpath(dict(parse_qsl(path.partition("?")[2])).get("path", ""))
        real = f"{self.prefix}{neutral[0]}-{zlib.crc32(file.encode()):08x}"
        self._respelled[real] = neutral[0]
        return path[: neutral.start()] + real + path[neutral.end() :]

    def _real_frame(self, frame: str | dict[str, object]) -> str | dict[str, object]:
        real = self._real(frame)
        assert isinstance(real, str | dict)
        if self._full_path or not (
            isinstance(real, dict) and isinstance(commands := real.get("commands"), list)
        ):
            return real
        # Bare execd watches the commands of one environment.
        return {"op": real.get("op"), "commandIds": [command.get("commandId") for command in commands]}

    def _real_text(self, text: str) -> str:
        if text == SELF_TOKEN:
            return self._token or ""
        return text.replace(ROOT, self.root).replace(UUID_HEAD, self._uuid_head).replace(SELF, self._url)

    def _unescaped_root(self, value: re.Match[str]) -> str:
        text = unquote_to_bytes(value[0].replace("+", " "))
        return quote(text) if text.startswith(ROOT.encode()) and not value[0].startswith(ROOT) else value[0]

    def _real_header(self, name: str, value: str | None) -> str | None:
        if value and name.lower() in ID_HEADERS:
            return self.real_id(value)
        return value and value.replace(RECORDED_TOKEN, self._token or RECORDED_TOKEN)

    def _real(self, value: object, key: str = "") -> object:
        if isinstance(value, dict):
            holds_ids = key in {"", "args", "commands", "environment"}
            return {name: self._real(item, name if holds_ids else "nested") for name, item in value.items()}
        if isinstance(value, list):
            return [self._real(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if value in self._made or (key in MADE_FIELDS and value.startswith("@")):
            return self.made(value)
        return self.real_id(value) if key in ID_FIELDS else self._real_text(value)

    def neutral_answer(self, reply: Reply) -> Answer:
        if reply.status is None:
            return Answer(status=None, closed=not reply.abandoned, abandoned=reply.abandoned)
        headers = {
            name: value if name == "content-type" else self._neutral_text(value.encode()).decode()
            for name, value in reply.headers.items()
        }
        wrapped = wrapped_result(reply)
        json = parse_json(self._neutral_text(reply.body)) if media_type(headers) == JSON else UNSET
        return Answer(
            status=reply.status,
            headers=headers,
            json=json,
            body_hex=reply.body.hex() if json is UNSET else None,
            result=parse_json(wrapped and self._neutral_text(redacted(wrapped, self._token))),
        )

    def _neutral_text(self, text: bytes) -> bytes:
        # Only under their own keys: a server may choose ids as short as `1`, or use a name that we gave.
        if any(real in text for real in self._names):
            text = MADE_IN_ANSWER.sub(lambda made: made[1] + self._names.get(made[2], made[2]), text)
        text = SURROGATES.sub(lambda found: found[1] or rb"\ufffc", text) if rb"\ud" in text else text
        # An encoder may escape slashes.
        text = text.replace(self.root.replace("/", "\\/").encode(), ROOT.encode())
        for real, neutral in self._respelled.items():
            text = text.replace(msgspec.json.encode(real)[1:-1], msgspec.json.encode(neutral)[1:-1])
        return text.replace(self.root.encode(), ROOT.encode()).replace(self.prefix.encode(), b"")


def media_type(headers: dict[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def wrapped_result(reply: Reply) -> bytes:
    """The bytes inside an envelope's `data`, or in the final server-sent event."""
    if media_type(reply.headers) == "text/event-stream":
        events = b"\n".join(reply.body.splitlines()).split(b"\n\n")
        final = next((event for event in events if re.search(rb"(?m)^event: ?final$", event)), b"")
        return b"\n".join(re.findall(rb"(?m)^data: ?(.*)", final))
    envelope = parse_json(reply.body) if b'"code"' in reply.body else None
    try:
        return base64.b64decode(envelope["data"], validate=True) if isinstance(envelope, dict) else b""
    except (TypeError, KeyError, ValueError):
        return b""
