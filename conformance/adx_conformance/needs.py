"""What a trusted scenario needs from a server, read off its requests and recorded answers."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from adx_conformance import profiles
from adx_conformance.calls import UNKNOWN_ROUTE, Call
from adx_conformance.scenario import ROOT, ROOT_GROWTH, Need, Scenario, TrustedScenario

# What execd had when it was recorded.
RECORDED_VARIABLES = {
    "PATH": "/usr/bin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "BASE_VAR": "base",
    "ADX_BASE_VAR": "hidden",
}
REASONS: dict[Need, str] = {
    "cwd": "needs the scratch root as the server's own directory",
    "variables": "needs the recorded server variables",
    "unshared": "needs a server to itself",
    "unprivileged": "needs an unprivileged user",
    "bare": "is about bare execd's routing, auth or gateway headers",
    "shim": "is about the shim's own design",
    "token": "needs a server with a token",
    "exact-root": f"needs exactly {ROOT} as its root",
    "server-limit": "needs a server limit",
}
GATEWAY_HEADERS = {"x-auth", "authorization", "x-trace-id", "x-adx-processing-timeout-ms"}
PATH_ARGUMENTS = ("path", "old_path", "new_path", "cwd", "working_dir")
# A real root pushes a longer path over the kernel's 4,096 bytes.
LONG_PATH = 4095 - ROOT_GROWTH
WALKERS = {"file.list", "file.search"}


def needs_of(scenario: Scenario, calls: Sequence[Call]) -> set[Need]:
    """Rules and generated scenarios declare their needs. Recordings do not, so theirs are worked out."""
    derived = (
        isinstance(scenario, TrustedScenario)
        and scenario.recorded
        and not scenario.id.startswith("generated/")
    )
    return {*scenario.needs, *(_derived(scenario, calls) if derived else ())}


def _derived(scenario: Scenario, calls: Sequence[Call]) -> Iterator[Need]:
    asked = msgspec.json.encode([(call.request.path, call.body or None) for call in calls]).decode()
    answered = msgspec.json.encode([step.response for step in scenario.steps]).decode()
    if scenario.server_env:
        yield "server-limit"
    if any(step.response and step.response.status == 401 for step in scenario.steps):
        yield "token"
    if re.search(
        rf"\$\{{?({'|'.join(RECORDED_VARIABLES)}|EXECD_\w+)\b|\b(env|printenv|export)\b(?!\")|~",
        _commands(calls),
    ):
        yield "variables"
    if re.search(rf"ln -s +['\"]?({ROOT}|\$)", scenario.setup):
        yield "exact-root"
    # A mode that takes reading or writing from the owner, on something that the requests can reach.
    for names in re.findall(
        r"chmod (?:[0-7]{1,2}|[0-5][0-7]{2}|6[0-7]{2}(?= d\b)) ([^;&|]+)", scenario.setup
    ):
        if any(call.id in WALKERS for call in calls) or any(f"/{name}" in asked for name in names.split()):
            yield "unprivileged"
    uses_root = bool(scenario.setup) or ROOT in asked or ROOT in answered
    for call in calls:
        headers = {name.lower() for name in call.request.headers}
        is_unrouted = call.id in {UNKNOWN_ROUTE, *profiles.SOCKETS, *profiles.MANAGEMENT}
        if is_unrouted or call.request.path.startswith("/direct/") or headers & GATEWAY_HEADERS:
            yield "bare"
        paths = [path for name in PATH_ARGUMENTS if isinstance(path := call.args.get(name), str)]
        if any(len(path.encode()) > LONG_PATH for path in paths):
            yield "exact-root"
        if any(path and not path.startswith("/") for path in paths) or _runs_in_cwd(call, uses_root):
            yield "cwd"
        if call.args.get("pid") == -1:
            yield "unshared"


def _commands(calls: Sequence[Call]) -> str:
    return "\n".join(str(call.args.get(name, "")) for call in calls for name in ("cmd", "command"))


def _runs_in_cwd(call: Call, uses_root: bool) -> bool:
    command = _commands([call]).strip()
    if not command or str(call.args.get("cwd")).startswith("/") or re.fullmatch(r"sleep [\d.]+", command):
        return False
    touches_relative_path = re.search(r"[<>]\s*[\w.\"']|\./|\b(pwd|PWD|ls|touch|mkdir|rm)\b|\*", command)
    return bool(touches_relative_path) or (uses_root and ROOT not in command)


def unfit_for_execd(scenario: Scenario, calls: Sequence[Call], *, bare: bool) -> str | None:
    """Why a scenario is never sent to a live execd, which must serve the whole run."""
    # A 500 is a caught panic, and one of them leaves it broken until it is restarted.
    panics = any(step.response and step.response.status == 500 for step in scenario.steps)
    # A start with a reserved variable stays pending for ever, and a wait with no identity would find it.
    starts = [call for call in calls if call.id == "process.start"]
    if panics or any("'ADX_" in str(call.args.get("envs")) for call in starts):
        return "could break a live execd"
    dropped = any(step.response and step.response.closed for step in scenario.steps)
    if not bare and (dropped or any(call.request.chunked for call in calls)):
        return "is about bare execd's connections, which a gateway hides"
    if any(step.request.method == "HEAD" for step in scenario.steps):
        return "gets a body in answer to HEAD, which no HTTP client can read"
    return None


def is_timed(scenario: Scenario, calls: Sequence[Call]) -> bool:
    """Whether the right answers depend on the machine keeping up."""
    racy = any(call.id.startswith("shell.") or call.args.get("timeout_ms") == 1 for call in calls)
    return isinstance(scenario, TrustedScenario) and (
        racy or bool(re.search(r"sleep|[^&>]&(?!&)", _commands(calls) + scenario.setup))
    )
