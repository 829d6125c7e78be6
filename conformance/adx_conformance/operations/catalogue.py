"""One record for each operation of the contract."""

from collections.abc import Iterator
from functools import partial
from random import Random
from typing import TypeGuard

from msgspec.structs import replace

from adx_conformance.operations import vocabulary
from adx_conformance.operations.roles import MAX_WAIT
from adx_conformance.operations.spec import Area, Args, Names, OperationSpec, Requires
from adx_conformance.scenarios.scenario import API, ENVIRONMENTS, HEX, Request, Step, invoke, manage
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference
from adx_conformance.values.schemas import WRONG_VALUE

# Under this a timeout races with a quick command, so only a slow command gets one.
SHORT_WAIT = 0.2
# The contract gives these in characters, and says in prose that they count bytes.
SEARCH_BYTES = {"path": 4096, "pattern": 1024, "exclude_patterns": 1024}


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _read_back(args: Args) -> Iterator[Step]:
    if args.get("type") != "tar":
        path = args.get("new_path") or args["path"]
        yield from (invoke("file.read", path=path, binary=binary) for binary in (True, False))


def _exists(args: Args) -> list[Step]:
    return [invoke("file.exists", path=args["path"])]


def _moved(args: Args) -> list[Step]:
    return [*_read_back(args), *_exists({"path": args["old_path"]})]


def _wait(args: Args) -> list[Step]:
    named = "command_id" in args
    return [invoke("process.wait", command_id=args["command_id"], timeout=MAX_WAIT)] if named else []


def _poll(args: Args) -> list[Step]:
    return [replace(invoke("shell.poll", session_id=args["session_id"]), settle=True)]


def _inside_made(args: Args) -> list[Step]:
    step = invoke("process.exec", cmd="true")
    return [replace(step, request=Request(path="/direct/@made/invoke", json=step.request.json))]


def _fit_write(args: Args, random: Random) -> None:
    if args.get("binary") is True and isinstance(args.get("data"), str):
        digits = args["data"].encode().hex()
        args["data"] = random.choice([digits, digits, digits.upper(), digits + "00ff0d0a", args["data"]])


def _fit_chunk(args: Args, random: Random) -> None:
    if args.get("data") in vocabulary.CONTENTS:
        args["data"] = args["data"].encode().hex()


def _fit_wait(args: Args, random: Random) -> None:
    for name in ("timeout", "wait_timeout"):
        if is_number(args.get(name)):
            args[name] = min(args[name], SHORT_WAIT)


def _fit_shell(args: Args, random: Random) -> None:
    _fit_wait(args, random)
    if isinstance(args.get("command"), str):
        args["command"] = random.choice(list(vocabulary.SHELL_COMMANDS))


def _fit_command(args: Args, random: Random, *, zero_expires: bool) -> None:
    commands = [name for name in ("cmd", "command") if isinstance(args.get(name), str)]
    showing = [vocabulary.SHOW_VARIABLES] * any(args.get(name) for name in ("env", "envs"))
    showing += [vocabulary.SHOW_DIRECTORY] * any(args.get(name) for name in ("cwd", "working_dir"))
    if showing and random.random() < 0.7:
        args |= dict.fromkeys(commands, random.choice(showing))
    timeout = args.get("timeout")
    if not is_number(timeout) or not (timeout > 0 or (timeout == 0 and zero_expires)):
        return
    if commands and timeout < 1 and random.random() < 0.5:
        args |= dict.fromkeys(commands, vocabulary.SLOW) | {"timeout": timeout and SHORT_WAIT}
    else:
        args["timeout"] = max(timeout, MAX_WAIT / 2)


def _fit_proof(args: Args, random: Random) -> None:
    if vocabulary.INERT.fullmatch(str(args["body"].get("token"))):
        args["body"]["token"] = vocabulary.PROOF


def _fit_preparation(args: Args, random: Random) -> None:
    if isinstance(volume := args["body"].get("volume"), dict) and isinstance(volume.get("id"), str):
        volume["id"] = f"adx-agent-seed-{args['preparationId']}"
    if isinstance(environment := args["body"].get("environment"), dict) and random.random() < 0.5:
        # A create with all of its fields is refused for one of them.
        environment.clear()


def _bad_hex(args: Args) -> Iterator[Difference]:
    if args.get("binary") is True and isinstance(data := args.get("data"), str) and not HEX.fullmatch(data):
        yield Difference(
            "accepts-invalid", "/args/data", data, wanted="pairs of hex digits", kind=WRONG_VALUE
        )


def _too_many_bytes(args: Args) -> Iterator[Difference]:
    for name, limit in SEARCH_BYTES.items():
        for text in value if isinstance(value := args.get(name), list) else [value]:
            if isinstance(text, str) and len(text.encode()) > limit:
                wanted = f"at most {limit} bytes"
                yield Difference("accepts-invalid", f"/args/{name}", text, wanted=wanted, kind=WRONG_VALUE)


def opposite(request: Request) -> Request | None:
    """What removes a volume. The shim makes those by a command outside the contract, which has no record."""
    commands, _, name = request.path.rpartition("/")
    return replace(request, path=f"{commands}/volumes.delete") if name == "volumes.create" else None


_spec = partial(OperationSpec, modelled=True)
_reads = partial(_spec, area=Area.FILES, requires=Requires.FILES)
_writes = partial(_reads, changes_state=True, names=Names.NEW, shown_by=_read_back)
_asks = partial(
    _spec, area=Area.COMMANDS, requires=Requires.FINISHED_COMMAND, fit=_fit_wait, family="commands"
)
_types = partial(_spec, area=Area.SHELLS, changes_state=True, fit=_fit_shell, shown_by=_poll)
_views = partial(_spec, area=Area.LIFECYCLE, requires=Requires.ENVIRONMENT)
_manages = partial(_views, changes_state=True, sample=12)
# By default a platform may take 300 s over copying an environment.
_saves = partial(_manages, keeps_files=True, slowness=10)
_restores = partial(_saves, restores=lambda body: "pauseEnvironment")
_administers = partial(_manages, withheld="it is for administrators, and acts beyond what the run made")

SPECS = (
    _reads(id="file.read", core=True),
    _reads(id="file.read_chunk", clamps="/args/limit"),
    _reads(id="file.exists", names=Names.ENTRY),
    _reads(id="file.stat", names=Names.ENTRY, family="entries"),
    _reads(id="file.list", names=Names.DIRECTORY, family="entries", core=True),
    _reads(
        id="file.search", names=Names.DIRECTORY, also_invalid=_too_many_bytes, family="entries", core=True
    ),
    _reads(id="downloadFile"),
    _reads(id="getUploadStatus", names=Names.NEW, requires=Requires.UPLOAD),
    _writes(id="file.write", fit=_fit_write, also_invalid=_bad_hex, core=True),
    _writes(id="file.write_chunk", fit=_fit_chunk),
    _writes(id="file.mkdir", shown_by=_exists),
    _writes(id="file.remove", names=Names.ENTRY, shown_by=_exists),
    _writes(id="file.rename", names=Names.ENTRY, family="entries", shown_by=_moved),
    _writes(id="uploadFile"),
    _writes(id="commitUpload", requires=Requires.UPLOAD),
    # The commands of the vocabulary change nothing.
    _reads(id="process.exec", names=Names.DIRECTORY, fit=partial(_fit_command, zero_expires=True), core=True),
    _asks(
        id="process.start",
        changes_state=True,
        requires=Requires.FILES,
        names=Names.DIRECTORY,
        fit=partial(_fit_command, zero_expires=False),
        shown_by=_wait,
        undone_by=lambda args, answer: invoke("process.kill", command_id=answer.get("command_id")),
    ),
    _asks(id="process.get"),
    _asks(id="process.poll", waits="wait_timeout"),
    _asks(id="process.wait", waits="timeout"),
    _asks(id="process.list"),
    _asks(id="process.kill", changes_state=True, family=""),
    _asks(id="process.stdin", changes_state=True, requires=Requires.RUNNING_COMMAND, family=""),
    OperationSpec(id="process.capabilities"),
    OperationSpec(id="entrypoint.poll", fit=_fit_wait, waits="wait_timeout"),
    _spec(id="runtimeHealth"),
    _types(
        id="shell.create",
        shown_by=lambda args: (),
        undone_by=lambda args, answer: invoke("shell.close", session_id=args.get("session_id", "")),
    ),
    _types(id="shell.run", requires=Requires.SHELL),
    _types(id="shell.close", requires=Requires.SHELL, consumes=True),
    _types(id="shell.poll", changes_state=False, requires=Requires.SHELL_HISTORY, shown_by=lambda args: ()),
    OperationSpec(id="openPty", socket=True),
    OperationSpec(id="watchCommands", socket=True),
    # A platform may take 90 s over a create, and the official client waits 120 s.
    _manages(
        id="createEnvironment",
        requires=Requires.NOTHING,
        names=Names.NEW,
        makes=("environmentId", ENVIRONMENTS),
        restores=lambda body: "createSnapshot" if pointers.resolve(body, "/snapshotId") else "",
        sample=49,
        slowness=4,
        core=True,
    ),
    _manages(id="deleteEnvironment", deletes=True, consumes=True, shown_by=_inside_made, core=True),
    _saves(
        id="pauseEnvironment",
        shown_by=lambda args: [manage("POST", "/environments/@made/resume", "resume-#")],
    ),
    _restores(id="resumeEnvironment", requires=Requires.PAUSED_ENVIRONMENT),
    _restores(id="reloadEnvironment", requires=Requires.RESTORE_POINT),
    _manages(id="updateEnvironmentNetworkPolicy", sample=None),
    _saves(id="createSnapshot", makes=("snapshotId", f"{API}/snapshots"), sample=28),
    _saves(id="deleteSnapshot", requires=Requires.SNAPSHOT, consumes=True),
    _saves(
        id="protectAgentGolden",
        requires=Requires.SNAPSHOT,
        fit=_fit_proof,
        undone_by=lambda args, answer: manage(
            "DELETE", f"/snapshot-protections/{args['snapshotId']}", token=args["body"].get("token")
        ),
    ),
    _saves(id="retireAgentGolden", requires=Requires.PROTECTED_SNAPSHOT, consumes=True, fit=_fit_proof),
    _saves(
        id="prepareSnapshot",
        requires=Requires.NOTHING,
        fit=_fit_preparation,
        makes=("snapshot_id", f"{API}/snapshots"),
    ),
    _views(id="getSnapshot", requires=Requires.SNAPSHOT, keeps_files=True),
    _views(id="listSnapshots", requires=Requires.SNAPSHOT, keeps_files=True),
    _views(id="listEnvironments"),
    _views(id="listEnvironmentResources", requires=Requires.NOTHING),
    _views(id="getEnvironmentCapabilities", requires=Requires.NOTHING),
    *(_administers(id=f"{verb}TenantKey") for verb in ("create", "revoke")),
    *(_administers(id=f"{verb}NodeScheduling") for verb in ("pause", "resume")),
    *(
        _administers(id=f"list{what}")
        for what in ("TenantKeys", "LegacySchedulerResources", "LegacySchedulingQueue")
    ),
)
PROFILES = {
    "core": frozenset(spec.id for spec in SPECS if spec.core),
    "full": frozenset(spec.id for spec in SPECS if not spec.withheld),
}
