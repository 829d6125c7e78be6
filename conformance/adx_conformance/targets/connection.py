"""Reaching a live target, finding out what it is, and leaving it as it was."""

import contextlib
import ipaddress
import shutil
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from adx_conformance.operations.calls import Router, parse_json
from adx_conformance.operations.spec import Area
from adx_conformance.scenarios.scenario import (
    ENVIRONMENTS,
    ROOT,
    Conversation,
    Need,
    Request,
    Scenario,
    invoke,
)
from adx_conformance.targets.client import Client, Reply
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.processes import Process
from adx_conformance.targets.target import Kind, Server, Target
from adx_conformance.targets.workspace import ALONE, CLEANUP_SECONDS, Workspace, deletion
from adx_conformance.values import pointers
from adx_conformance.values.errors import CannotRun

PROBE_SECONDS = 10
NO_ROUTE = {404, 405, 501}
BARE_SOCKETS = "/pty", "/commands/watch"


class Access(Struct, frozen=True, kw_only=True):
    token: str | None = None
    # Where the user gives it.
    token_source: str = ""
    timeout: float
    ca_file: Path | None = None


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


class Connection:
    def __init__(self, target: Target, access: Access, router: Router) -> None:
        self.target = target
        self._access = access
        self._router = router

    @contextlib.asynccontextmanager
    async def opened(self, started: Process | None = None) -> AsyncIterator[None]:
        target, access = self.target, self._access
        if access.token and not (access.token.isascii() and access.token.isprintable()):
            raise CannotRun(f"{access.token_source} holds a character that no header can carry")
        if target.url:
            target.server = Server(client=Client(target.url, access.token, access.timeout, access.ca_file))
        else:
            target.server = await self._started(None, started)
        try:
            await self._identify()
            yield
        finally:
            await self._leave(target.running)

    @contextlib.asynccontextmanager
    async def another(self, scenario: Scenario) -> AsyncIterator[Server]:
        """A second process of a server that the harness owns."""
        server = await self._started(scenario)
        try:
            yield server
        finally:
            await self._leave(server)

    async def renew(self, *, restart: bool) -> None:
        """Put aside whatever the scenarios share, since it may be stuck."""
        target, old = self.target, self.target.running
        if restart and old.process:
            # The new one comes first, so that a run that is stopped meanwhile still has a server.
            target.server = await self._started(None)
            await self._leave(old, tidy=False)
        elif (health := await self._probe("GET", "/healthz")).status is None:
            target.lost = (
                f"{target.name} at {old.client.url} stopped answering: {health.abandoned or health.cause}"
            )
            return
        elif old.shared and Need.UNSHARED in target.capabilities:
            await old.client.send(
                deletion(ENVIRONMENTS, old.shared), min(CLEANUP_SECONDS, old.client.timeout)
            )
        if Need.UNSHARED in target.capabilities and (failure := await self._share()):
            target.bad_setups[""] = failure

    async def sweep(self, server: Server, *, home_too: bool = False) -> None:
        """Remove every scratch root, while no scenario runs. The shared environment starts in the home."""
        if not self.target.lost and (server.bare or server.shared):
            command = f"chmod -R u+rwx {server.home}; rm -rf {server.home}" + ("" if home_too else "/*")
            await Workspace(self.target, server, self._router).exchange(invoke("process.exec", cmd=command))

    async def _started(self, scenario: Scenario | None, process: Process | None = None) -> Server:
        assert self.target.launch
        process = process or self.target.launch(scenario)
        try:
            await process.ready()
        except BaseException:
            process.stop()
            raise
        client = Client(process.url, process.token, self._access.timeout, new_socket=process.new_socket)
        client.drains_bodies = self.target.kind is Kind.SHIM
        return Server(client=client, process=process, bare=self.target.kind is Kind.EXECD)

    async def _leave(self, server: Server, *, tidy: bool = True) -> None:
        try:
            if tidy and not (server.process and server.process.isolated):
                await self.sweep(server, home_too=True)
            if tidy and server.shared and not self.target.lost and Need.UNSHARED in self.target.capabilities:
                await server.client.send(deletion(ENVIRONMENTS, server.shared), CLEANUP_SECONDS)
            await server.client.close()
        finally:
            if server.process:
                server.process.stop()
                # A server that dies cannot be asked to clean up, and with no isolation its files are here.
                shutil.rmtree(server.home, ignore_errors=True)

    async def _identify(self) -> None:
        target, server = self.target, self.target.running
        where = f"{target.name} at {server.client.url}"
        health = await self._probe("GET", "/healthz")
        if health.status is None:
            target.lost = f"{where} does not answer: {health.abandoned or health.cause}"
            raise CannotRun(target.lost)
        refusal = await self._probe("DELETE", f"{ENVIRONMENTS}/{server.prefix}-absent")
        self._check_access(refusal.status)
        # A platform's errors are envelopes. Bare execd has no such route, and says so in one string.
        server.bare |= target.kind is Kind.EXECD and isinstance(
            pointers.resolve(parse_json(refusal.body), "/error"), str
        )
        about = said if isinstance(said := parse_json(health.body), dict) else {}
        target.version = str(about.get("version", "unknown"))[:100]
        if failure := await self._find_routes():
            target.bad_setups[""] = failure
        # Only our shim is known to read a body that it has no use for.
        server.client.drains_bodies = target.kind is Kind.SHIM
        self._describe(about)
        if not failure:
            await self._try_out()

    def _check_access(self, status: int | None) -> None:
        target = self.target
        where = f"{target.name} at {target.running.client.url}"
        if status == 426:
            raise CannotRun(
                f"{where} answers 426, as a platform does to plain HTTP; give its https:// address"
            )
        if status == 401 or (status == 403 and target.kind is not Kind.EXECD):
            raise CannotRun(
                f"{where} refuses us with {status}; check the token in {self._access.token_source}"
            )

    async def _find_routes(self) -> Exchange | None:
        """Make the shared environment, or find that the server has none."""
        target, server = self.target, self.target.running
        failure = None if server.bare else await self._share()
        if not failure:
            target.capabilities |= set() if server.bare else {Need.UNSHARED}
            return None
        status = failure.answer.status
        self._check_access(status)
        if status == 400 and target.kind is not Kind.SHIM and not target.image:
            raise CannotRun(
                f"{target.name} refuses to create an environment without an image (400); give --image"
            )
        if target.kind is not Kind.OTHER or status not in NO_ROUTE:
            return failure
        for is_bare in (True, False):
            server.bare, server.shared = is_bare, None if is_bare else server.prefix
            answer = (
                await Workspace(target, server, self._router).exchange(invoke("process.exec", cmd="true"))
            ).answer
            self._check_access(answer.status)
            if answer.status not in NO_ROUTE:
                return None
        server.shared = None
        raise CannotRun(
            f"{target.name} has no ADX API at {server.client.url}: POST {ENVIRONMENTS} got {status}. "
            "Check the prefix: the URL is all that comes before /api and /direct"
        )

    async def _share(self) -> Exchange | None:
        server = self.target.running
        return None if server.bare else await Workspace(self.target, server, self._router).create(server.home)

    def _describe(self, about: Mapping[str, object]) -> None:
        target, server = self.target, self.target.running
        is_isolated = server.process.isolated if server.process else about.get("isolation") == "bubblewrap"
        can = target.capabilities
        can |= {Need.TOKEN} if server.client.token else set()
        can |= set() if server.bare else {Need.GATEWAY}
        can |= set() if target.is_platform else {Need.DIRECT}
        how = (
            f"at {target.url}"
            if target.url
            else "isolated with bubblewrap"
            if is_isolated
            else "not isolated"
        )
        lacking: dict[str, str] = {}
        if server.bare or (server.shared and Need.UNSHARED not in can):
            managing = (spec for spec in self._router.specs.values() if spec.area is Area.LIFECYCLE)
            lacking = {spec.id: "it has no management plane" for spec in managing}
        if target.kind is Kind.SHIM:
            can |= {Need.SHIM, Need.VARIABLES, *ALONE} - (set() if is_isolated else {Need.EXACT_ROOT})
            can |= {Need.OWN_NETWORK} if is_isolated and about.get("network", "none") == "none" else set()
            can |= {Need.UNISOLATED} if server.process else set()
            can |= {Need.EXECD_DIALECT} if about.get("dialect") == "execd" else set()
            if about.get("ignored") == ["all"]:
                can.add(Need.IGNORES)
                how += ", ignoring the create fields that this machine cannot apply"
            target.detail = f"{about.get('dialect', 'unknown')!s:.20} dialect, {how}"
            if about.get("isolation") == "none":
                reason = "without isolation, the scratch root is not among the files that are kept"
                specs = self._router.specs.values()
                lacking = {spec.id: reason for spec in specs if spec.keeps_files}
        elif target.kind is Kind.EXECD and server.bare:
            can |= {Need.BARE} | (
                {Need.VARIABLES, Need.UNSHARED, Need.SERVER_LIMIT} if server.process else set()
            )
            can |= ALONE if is_isolated else set()
            target.detail = f"bare execd, {how}"
        else:
            target.detail = f"ADX platform, {how}" if target.is_platform else how
        target.unsupported = lacking | target.unsupported
        snapshots = {spec.id for spec in self._router.specs.values() if spec.keeps_files and spec.makes}
        can |= {Need.OWN_FILES} if snapshots - target.unsupported.keys() else set()

    async def _try_out(self) -> None:
        """Learn whether commands run at all, what the server's user may do, and whether execd has sockets."""
        target, server = self.target, self.target.running
        read = invoke("process.exec", cmd=f"cat {ROOT}/locked || echo denied")
        probe = Scenario(id="privileges", setup=": >locked; chmod 0 locked", steps=[read])
        for _ in range(2):
            playback = await Workspace(target, server, self._router).play(
                probe, self._router.calls(probe), [None]
            )
            if not playback.failed_setup:
                break
        else:
            assert playback.failed_setup
            self._check_access(playback.failed_setup.answer.status)
            target.bad_setups[""] = playback.failed_setup
        if any("denied" in str(pointers.resolve(made.answer.json, "/stdout")) for made in playback.exchanges):
            target.capabilities.add(Need.UNPRIVILEGED)
        target.succeeded.clear()
        if Need.BARE in target.capabilities:
            handshakes = (
                Request(method="GET", path=path, socket=Conversation(send=["."])) for path in BARE_SOCKETS
            )
            if all(
                [(await server.client.send(request, PROBE_SECONDS)).status == 404 for request in handshakes]
            ):
                sockets = (spec.id for spec in self._router.specs.values() if spec.socket)
                target.unsupported |= dict.fromkeys(sockets, "this build of execd has no WebSockets")

    async def _probe(self, method: str, path: str) -> Reply:
        client = self.target.running.client
        return await client.send(Request(method=method, path=path), min(PROBE_SECONDS, client.timeout))
