"""Arranges bound cases into scenarios: what each needs before it, and what shows its effect after it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from random import Random
from typing import Any

from msgspec.structs import replace

from adx_conformance import profiles
from adx_conformance.calls import Call, Router, violations
from adx_conformance.contract.model import Operation
from adx_conformance.generation import confinement, tree, vocabulary
from adx_conformance.generation.binding import Binder
from adx_conformance.generation.cases import Case, cases
from adx_conformance.scenario import OWN, ROOT, Need, Request, Scenario, Step, invoke

API = "/api/environment/v1"
# Short, where a case changes state: once servers differ in that, the rest of a scenario tells little.
CASES_PER_SCENARIO = {"valid": 6, "read-only": 30, "invalid": 60}
# A valid case of these makes an environment, which costs as much as a hundred other requests.
COSTLY = profiles.MANAGEMENT - profiles.READ_ONLY
COSTLY_CASES = {"createEnvironment": 48}
SEQUENCES, SEQUENCE_LENGTH = 8, 24
ON_FILES = ("file.", "process.exec", "uploadFile", "downloadFile")
LISTING = invoke("file.list", path=ROOT, depth=64)


def _manage(method: str, path: str, request_id: str = "", makes: str | None = None, **body: Any) -> Step:
    headers: dict[str, str | None] = {"X-ADX-Request-ID": request_id} if request_id else {}
    request = Request(method=method, path=API + path, headers=headers)
    return Step(request=replace(request, json=body) if method == "POST" and makes else request, makes=makes)


def _resumes(case: Case) -> bool:
    return "uploadId" in case.query and case.query.get("type") != "tar"


def _within(environment: str, step: Step) -> Step:
    return replace(step, request=replace(step.request, path=f"/direct/{environment}{step.request.path}"))


class Script:
    """One scenario in the making."""

    def __init__(self, router: Router, random: Random) -> None:
        self.steps: list[Step] = []
        self.needs: set[Need] = set()
        self._router = router
        self._random = random
        self._numbers = count(1)
        self._made: dict[str, int] = {}

    def add(self, binder: Binder, case: Case, *, valid: bool) -> None:
        name = binder.operation.id
        arrange: Callable[[Binder, Case, bool], None] = self._on_files
        if name == "process.start":
            arrange = self._start
        elif name.startswith("process.") and name not in {"process.exec", "process.capabilities"}:
            arrange = self._on_command
        elif name.startswith("shell."):
            arrange = self._on_shell
        elif name in {"commitUpload", "getUploadStatus"} or (valid and _resumes(case)):
            arrange = self._on_upload
        elif name in profiles.MANAGEMENT:
            arrange = self._on_lifecycle
        binder.mischief = valid
        arrange(binder, case, valid)

    def _put(self, step: Step) -> Call:
        self.steps.append(step)
        return self._router.call(step.request)

    def _once(self, name: str, *steps: Step) -> int:
        """Take steps unless this scenario has already, and say where they begin."""
        if name not in self._made:
            self._made[name] = len(self.steps)
            self.steps += steps
        return self._made[name]

    def _on_files(self, binder: Binder, case: Case, valid: bool) -> None:
        call = self._put(binder.step(case))
        path = call.args.get("new_path", call.args.get("path"))
        if valid and path and call.id in {"file.write", "file.write_chunk", "file.rename", "uploadFile"}:
            self.steps += [invoke("file.read", path=path, binary=binary) for binary in (True, False)]

    def _start(self, binder: Binder, case: Case, valid: bool) -> None:
        call = self._put(binder.step(case))
        command_id = call.args.get("command_id")
        if valid and command_id:
            self.steps.append(invoke("process.wait", command_id=command_id, timeout=confinement.MAX_WAIT))

    def _on_command(self, binder: Binder, case: Case, valid: bool) -> None:
        command = self._random.choice(list(vocabulary.FIXED_COMMANDS))
        finish = invoke("process.wait", command_id="done", timeout=confinement.MAX_WAIT)
        done = self._once(
            "done", invoke("process.start", command_id="done", command=command, want_stdin=True), finish
        )
        args = case.body.get("args", {}) if valid and isinstance(case.body, dict) else {}
        waits_for_ever = binder.operation.id == "process.wait" and "timeout" not in args
        choice = self._random.choice(["done", "running", "running", "running", "unknown"])
        if not valid:
            # Whatever is wrong with it, a lenient server must not be left waiting on a running command.
            choice = "running" if binder.operation.id == "process.stdin" else "done"
        if choice != "running" or waits_for_ever:
            self._put(
                binder.step(case, pid_from=done, command_id="unknown" if choice == "unknown" else "done")
            )
            return
        running = f"running-{next(self._numbers)}"
        start = {"command": vocabulary.ECHO_INPUT, "want_stdin": True, "timeout": confinement.MAX_WAIT}
        self._put(invoke("process.start", command_id=running, **start))
        call = self._put(binder.step(case, pid_from=len(self.steps) - 1, command_id=running))
        if not valid:
            self._put(invoke("process.kill", command_id=running))
            return
        if call.id != "process.kill" and not call.args.get("eof"):
            self._put(invoke("process.send_stdin", command_id=running, data="end", eof=True))
        self._put(invoke("process.wait", command_id=running, timeout=confinement.MAX_WAIT))

    def _on_shell(self, binder: Binder, case: Case, valid: bool) -> None:
        name = binder.operation.id
        if name == "shell.create":
            self._put(binder.step(case))
            return
        session = f"session-{next(self._numbers)}" if valid and name == "shell.close" else "session"
        settled = replace(invoke("shell.poll", session_id=session), settle=True)
        opening = [invoke("shell.create", session_id=session, shell="/bin/sh")]
        if name == "shell.poll":
            commands = self._random.sample(list(vocabulary.SHELL_COMMANDS), len(vocabulary.SHELL_COMMANDS))
            for command in commands:
                opening += [invoke("shell.run", session_id=session, command=command), settled]
        self._once(session, *opening)
        known = not valid or self._random.random() < 0.8
        self._put(binder.step(case, session_id=session if known else "unknown"))
        if valid and known and name != "shell.poll":
            self._put(settled)

    def _on_upload(self, binder: Binder, case: Case, valid: bool) -> None:
        path, size = f"{ROOT}/resumed-{next(self._numbers)}", self._random.randrange(1, 20)
        self._put(_upload(f"path={path}&uploadId=part", self._random.randbytes(size)))
        adds = binder.operation.id == "uploadFile"
        upload_id = "part" if adds or not valid or self._random.random() < 0.85 else "unknown"
        total = str(size) if not valid or self._random.random() < 0.7 else ""
        self._put(binder.step(case, path=path, uploadId=upload_id, totalSize=total, offset=total))
        self._put(Step(request=Request(path=f"/upload/commit?path={path}&uploadId=part")))
        self._put(invoke("file.read", path=path, binary=True))

    def _on_lifecycle(self, binder: Binder, case: Case, valid: bool) -> None:
        name, number = binder.operation.id, next(self._numbers)
        delete = _manage("DELETE", "/environments/@made")
        if name == "createEnvironment":
            self._put(replace(binder.step(case), makes="@made"))
            self.steps += [delete] * valid
            return
        create = _manage("POST", "/environments", makes="@made")
        self._once(f"environment-{number}" if name == "deleteEnvironment" else "environment", create)
        if name in profiles.SNAPSHOTS - {"createSnapshot"}:
            snapshot = _manage(
                "POST", "/environments/@made/snapshots", f"snapshot-{number}", "@snapshot", name="kept"
            )
            self._once(f"snapshot-{number}" if name == "deleteSnapshot" else "snapshot", snapshot)
        pause, resume = (
            _manage("POST", f"/environments/@made/{verb}", f"{verb}-{number}") for verb in ("pause", "resume")
        )
        before = {"resumeEnvironment": [pause], "reloadEnvironment": [pause, resume]}.get(name, [])
        self._once(f"restore-point-{number}" if valid else "restore-point", *before)
        environment, snapshot_id = (
            ("@made", "@snapshot") if not valid or self._random.random() < 0.85 else ("@absent", "@absent")
        )
        given = {"environmentId": environment, "instance_id": environment, "snapshotId": snapshot_id}
        step = binder.step(
            case, pid_from=None, **given | ({"name": "kept"} if name == "listSnapshots" else {})
        )
        self._put(replace(step, makes="@snapshot") if name == "createSnapshot" else step)
        if valid and name == "pauseEnvironment":
            self._put(resume)
        if valid and name == "deleteEnvironment":
            self._put(_within("@made", invoke("process.exec", cmd="true")))

    def interrupt(self) -> None:
        """Take one step of the lifecycle, which the files must come through."""
        number = next(self._numbers)
        pause, resume, reload = (
            _manage("POST", f"/environments/{OWN}/{verb}", f"{verb}-{number}")
            for verb in ("pause", "resume", "reload")
        )
        snapshot = _manage("POST", f"/environments/{OWN}/snapshots", f"snapshot-{number}", "@snapshot")
        clone = _manage("POST", "/environments", makes="@clone", snapshotId="@snapshot")
        change = invoke("file.write", path=f"{ROOT}/changed-{number}", data="after")
        cloning = [
            snapshot,
            change,
            clone,
            _within("@clone", LISTING),
            _manage("DELETE", "/snapshots/@snapshot"),
        ]
        self.steps += self._random.choice(
            [[pause], [pause, resume], [pause, resume, change, reload], cloning]
        )

    def scenario(self, name: str, *, on_files: bool) -> Scenario:
        shells = any(self._router.call(step.request).id == "shell.poll" for step in self.steps)
        return Scenario(
            id=f"generated/{name}",
            setup=tree.SETUP if on_files else "",
            steps=self.steps,
            needs=sorted(self.needs),
            # How a terminal's echo mixes with output depends on when the shell starts to read.
            volatile=["/*/json/stdout"] if shells else [],
        )


def scenarios(router: Router, operations: Sequence[Operation], seed: str) -> Iterator[Scenario]:
    scope = frozenset(operation.id for operation in operations)
    pool: list[list[tuple[Binder, Case]]] = []
    for operation in operations:
        # One stream for each operation, so that `--only` sends the same requests as a whole run.
        random = Random(f"{seed}/{operation.id}")
        binder = Binder(router, operation, random)
        by_validity: dict[bool, list[Case]] = {True: [], False: []}
        for case in cases(operation, random.getrandbits(32)):
            call = router.call(binder.step(case, pid_from=0).request)
            by_validity[not violations(call)].append(case)
        valid, invalid = by_validity[True] or [Case()], by_validity[False]
        if operation.id in COSTLY:
            valid = valid[:1] + random.sample(
                valid[1:], min(len(valid) - 1, COSTLY_CASES.get(operation.id, 11))
            )
        if operation.id.startswith(ON_FILES):
            pool.append([(binder, case) for case in valid])
        for is_valid, group in ((True, valid), (False, invalid)):
            label = "valid" if is_valid else "invalid"
            size = CASES_PER_SCENARIO[
                "read-only" if is_valid and operation.id in profiles.READ_ONLY else label
            ]
            for start in range(0, len(group), size):
                script = Script(router, random)
                for case in group[start : start + size]:
                    script.add(binder, case, valid=is_valid)
                on_files = operation.id.startswith((*ON_FILES, "process.start")) or "Upload" in operation.id
                # A refused request must have changed nothing, and an accepted one nothing else.
                script.steps += [LISTING] * (on_files and operation.id not in profiles.READ_ONLY)
                yield script.scenario(f"{operation.id}/{label}-{seed}-{start // size}", on_files=on_files)
    yield from _large(scope, seed)
    if pool:
        yield from _sequences(router, pool, scope, seed)


def _upload(query: str, data: bytes) -> Step:
    headers: dict[str, str | None] = {"Content-Type": "application/octet-stream"}
    return Step(request=Request(path=f"/upload?{query}", headers=headers, body_hex=data.hex()))


def _large(scope: frozenset[str], seed: str) -> Iterator[Scenario]:
    path, content = f"{ROOT}/large", vocabulary.LARGE_CONTENT
    download = Step(request=Request(method="GET", path=f"/download?path={path}"))
    round_trips = {
        "file.write": [invoke("file.write", path=path, data=content), invoke("file.read", path=path)],
        "uploadFile": [_upload(f"path={path}", content.encode()), download],
    }
    for name in sorted(round_trips.keys() & scope):
        yield Scenario(id=f"generated/{name}/large-{seed}", steps=round_trips[name])


def _sequences(
    router: Router, pool: list[list[tuple[Binder, Case]]], scope: frozenset[str], seed: str
) -> Iterator[Scenario]:
    """Random walks over all file operations. Half have their own environment, to the end of its life."""
    random = Random(f"{seed}/sequences")
    for number in range(SEQUENCES):
        script = Script(router, random)
        lives = number % 2 == 1 and "deleteEnvironment" in scope
        pauses = lives and number % 4 == 3 and scope >= profiles.SNAPSHOTS | profiles.RESTORE_POINTS
        for index in range(SEQUENCE_LENGTH):
            script.add(*random.choice(random.choice(pool)), valid=True)
            if pauses and index % 4 == 3:
                script.interrupt()
        script.steps.append(LISTING)
        if lives:
            script.needs.add("unshared")
            script.steps += [
                _manage("DELETE", f"/environments/{OWN}"),
                LISTING,
                _manage("DELETE", f"/environments/{OWN}"),
            ]
        yield script.scenario(f"sequence/{seed}-{number}", on_files=True)
