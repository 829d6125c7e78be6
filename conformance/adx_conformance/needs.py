"""What a trusted scenario needs from a server, read off its requests and recorded answers.

A need too many costs a skip, and one too few a false finding. So a command that is not understood needs
the directory and the variables that it was recorded with.
"""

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
# A simple command, less its quoted words, whose result depends on nothing around it.
SELF_CONTAINED = re.compile(
    rf"""((if|then|else|fi)\b\s*)*
    ( (echo|printf|sleep|true|false|exit|kill|wait|{ROOT}/\S+) (\s+([^\s<>*?\[$]|\$\??)+)*
    | (cat|sort|test) (\s+(-\w+|\d+|/\S*))*
    )?""",
    re.VERBOSE,
)
# One that looks at its directory, and at no variable.
LOOKS_AROUND = re.compile(r"(pwd|ls|echo)\b[^<>]*")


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
    if re.search(rf"ln -\w*s\w* +['\"]?({ROOT}|\$)", scenario.setup):
        yield "exact-root"
    # Root too is denied the running of a file that is not executable, which exits with 126.
    if "permission denied" in answered.lower() and '"exit_code":126' not in answered:
        yield "unprivileged"
    # A mode that takes reading or writing from the owner, on something that the requests can reach.
    denying = r"[0-7]{1,2}|0?[0-5][0-7]{2}|6[0-7]{2}(?= d\b)|[ugoa]*[-=][rwx]*"
    for names in re.findall(rf"chmod (?:-R )?(?:{denying}) ([^;&|]+)", scenario.setup):
        if any(call.id in WALKERS for call in calls) or any(f"/{name}" in asked for name in names.split()):
            yield "unprivileged"
    for call in calls:
        command = _command(call)
        never_ran = "\0" in command or (
            re.fullmatch(r"[\w-]+", command) and f"{command}: not found" in answered
        )
        if not never_ran:
            yield from _of_command(command, has_cwd=str(call.args.get("cwd")).startswith("/"))
        headers = {name.lower() for name in call.request.headers}
        is_unrouted = call.id in {UNKNOWN_ROUTE, *profiles.SOCKETS, *profiles.MANAGEMENT}
        if is_unrouted or call.request.path.startswith("/direct/") or headers & GATEWAY_HEADERS:
            yield "bare"
        paths = [path for name in PATH_ARGUMENTS if isinstance(path := call.args.get(name), str)]
        if any(len(path.encode()) > LONG_PATH for path in paths):
            yield "exact-root"
        if any(path and not path.startswith("/") for path in paths):
            yield "cwd"
        if call.args.get("pid") == -1:
            yield "unshared"


def _command(call: Call) -> str:
    return "\n".join(text for name in ("cmd", "command") if isinstance(text := call.args.get(name), str))


def _of_command(command: str, *, has_cwd: bool) -> Iterator[Need]:
    script = re.sub(r"\b(?:sh -c|trap) '([^']*)'", r"\1; true", command)
    script = re.sub(r"""'[^']*'|"[^"]*"|\\.""", "_", script)
    script = re.sub(r"\d?[<>]+\s*(&\d|/[^\s;&|()]*)", "", script)
    parts = [part.strip() for part in re.split(r"[;&|()\n]", script)]
    open_ended = [part for part in parts if not SELF_CONTAINED.fullmatch(part)]
    # These run commands from inside quotes too.
    is_unknown = "`" in command or "$(" in command or not all(map(LOOKS_AROUND.fullmatch, open_ended))
    if is_unknown or re.search(r"\$\{?(?!PWD\b)[A-Z_]\w+|~", command):
        yield "variables"
    if (is_unknown or open_ended or "PWD" in command) and not has_cwd:
        yield "cwd"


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
        racy or bool(re.search(r"sleep|[^&>]&(?!&)", "\n".join([*map(_command, calls), scenario.setup])))
    )
