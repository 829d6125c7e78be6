"""A live server: what kind it is, what it can offer a scenario, and whether it is still there."""

import asyncio
import contextlib
import ipaddress
import secrets
import shutil
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from adx_conformance import profiles
from adx_conformance.calls import parse_json
from adx_conformance.needs import REASONS
from adx_conformance.scenario import Need, Request
from adx_conformance.settings import Settings
from adx_conformance.targets import processes
from adx_conformance.targets.client import Client, Reply
from adx_conformance.values.errors import CannotRun
from adx_reports import record

ENVIRONMENTS = "/api/environment/v1/environments"
PROBE_SECONDS = 10


def scratch_name(number: int, length: int) -> str:
    """Spell a number with letters that `/tmp/ws` has already, so that globs match a real root alike."""
    return "".join("mpt"[number // 3**place % 3] for place in range(length))


class Target:
    def __init__(self, name: record.TargetName, client: Client, image: str | None = None) -> None:
        self.name = name
        self.client = client
        self.image = image
        self.bare = False
        self.version = "unknown"
        self.detail = ""
        self.offers: set[Need] = set()
        # Operations that this server cannot be asked for, each with the reason.
        self.lacks: dict[str, str] = {}
        # Operations that once went unanswered. Asking again would cost the whole timeout each time.
        self.hangs: set[str] = set()
        self.lost = False
        self.home = f"/tmp/tmp{scratch_name(secrets.randbits(64), 24)}"
        self.prefix = f"adx{secrets.token_hex(4)}"
        self.workspaces = 0
        # The environment that scenarios share, once one is made.
        self.shared: str | None = None
        self.sharing = asyncio.Lock()

    @property
    def is_platform(self) -> bool:
        return self.name == "execd" and not self.bare

    def describe(self) -> record.Target:
        return record.Target(name=self.name, mode="live", version=self.version, detail=self.detail)

    def obstacle(self, needs: Iterable[Need], operations: Iterable[str]) -> str | None:
        """Why a scenario cannot run here."""
        reasons = [self.lacks[operation] for operation in operations if operation in self.lacks]
        return next(
            iter(reasons + [REASONS[need] for need in sorted(needs) if need not in self.offers]), None
        )

    async def check_alive(self) -> None:
        reply = await self._probe("GET", "/healthz")
        if reply.status is None:
            self.lost = True
            raise CannotRun(
                f"{self.name} at {self.client.url} does not answer: {reply.abandoned or reply.cause}"
            )

    async def identify(self, note: str) -> None:
        await self.check_alive()
        health = _fields(await self._probe("GET", "/healthz"))
        refusal = await self._probe("DELETE", f"{ENVIRONMENTS}/{self.prefix}-absent")
        if refusal.status == 401 or (refusal.status == 403 and self.name == "py"):
            option = "--shim-token" if self.name == "py" else "--execd-token"
            raise CannotRun(
                f"{self.name} at {self.client.url} refuses us with {refusal.status}; check {option}"
            )
        # A platform's errors are envelopes. Bare execd has no such route, and says so in one string.
        self.bare = self.name == "execd" and isinstance(_fields(refusal).get("error"), str)
        self.client.drains_bodies = not self.bare
        self.version = str(health.get("version", "unknown"))[:100]
        self.offers = {"bare"} if self.bare else {"cwd", "variables", "unshared"}
        self.offers |= {"token"} if self.client.token else set()
        kind = "bare execd" if self.bare else "ADX platform"
        if self.bare:
            self.lacks |= dict.fromkeys(profiles.MANAGEMENT, "bare execd has no lifecycle")
            self.lacks |= dict.fromkeys(profiles.SOCKETS, "WebSockets are checked through a gateway only")
        elif self.name == "py":
            self.offers.add("shim")
            kind = f"{health.get('dialect', 'unknown')!s:.20} dialect"
            if health.get("isolation") == "none":
                reason = "needs isolation, or the scratch root is not among the files that are kept"
                self.lacks |= dict.fromkeys(profiles.SNAPSHOTS | profiles.RESTORE_POINTS, reason)
        self.detail = f"{kind}, {note}"

    async def _probe(self, method: str, path: str) -> Reply:
        return await self.client.send(
            Request(method=method, path=path), min(PROBE_SECONDS, self.client.timeout)
        )


def _fields(reply: Reply) -> dict[str, Any]:
    body = parse_json(reply.body)
    return body if isinstance(body, dict) else {}


def checked_url(option: str, url: str, allow_remote: bool) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username or parts.password or parts.query or parts.fragment:
        raise CannotRun(f"{option} takes a URL such as http://127.0.0.1:8080, with no credentials or query")
    host = str(parts.hostname)
    with contextlib.suppress(ValueError):
        host = "localhost" if ipaddress.ip_address(host).is_loopback else host
    if host != "localhost" and not allow_remote:
        raise CannotRun(
            f"{option}: {host} is not on loopback; --allow-remote lets the harness run commands there"
        )
    return url


@contextlib.asynccontextmanager
async def connect(name: record.TargetName, settings: Settings) -> AsyncIterator[Target]:
    """Reach the server that the settings name, starting it if it is ours to start."""
    given, token = (
        (settings.shim, settings.shim_token) if name == "py" else (settings.execd, settings.execd_token)
    )
    if token and not (token.isascii() and token.isprintable()):
        raise CannotRun(
            f"the token for {name} holds a line break or another character that no header can carry"
        )
    async with contextlib.AsyncExitStack() as stack:
        if given and (name == "py" or "://" in given):
            url = checked_url("--shim" if name == "py" else "--execd", given, settings.allow_remote)
            note = f"at {url}"
        else:
            starter = (
                processes.execd(Path(given))
                if given
                else processes.shim(settings.dialect, settings.isolation)
            )
            server = await stack.enter_async_context(starter)
            url, token, note = server.url, server.token, server.isolation
        client = Client(url, token, settings.answer_timeout, settings.ca_file)
        stack.push_async_callback(client.close)
        target = Target(name, client, settings.image if name == "execd" else None)
        await target.identify(note)
        if not (given and "://" in given):
            target.offers.add("variables")
            # A server that dies cannot be asked to clean up, and with no isolation its files are here.
            stack.callback(shutil.rmtree, target.home, ignore_errors=True)
        yield target
