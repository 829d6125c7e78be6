"""Arranges bound cases into scenarios: what each requires before it, and what shows its effect after it."""

from collections.abc import Callable, Iterator
from itertools import count
from random import Random

from msgspec.structs import replace

from adx_conformance.contract.model import Operation
from adx_conformance.generation.binding import Binder
from adx_conformance.generation.cases import Case, Drawn, distinct
from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Call, Router, violations
from adx_conformance.operations.roles import MAX_WAIT
from adx_conformance.operations.spec import Area, Requires
from adx_conformance.scenarios import tree
from adx_conformance.scenarios.scenario import (
    API,
    ROOT,
    Need,
    Origin,
    Request,
    Scenario,
    Step,
    invoke,
    manage,
    upload,
)
from adx_conformance.values import pointers

# Short, where a case changes state: once servers differ in that, the rest of a scenario tells little.
CHANGING_CASES, READING_CASES, INVALID_CASES = 6, 30, 60
# Without these, a lenient server acts on the shell that has no name, which all scenarios share.
IDENTITY = {"/args", "/args/session_id"}
LISTING = replace(invoke("file.list", path=ROOT, depth=64), probe=True)


class Script:
    """One scenario in the making."""

    def __init__(self, router: Router, random: Random) -> None:
        self.steps: list[Step] = []
        self.needs: set[Need] = set()
        self.numbers = count(1)
        self._router = router
        self._random = random
        self._made: dict[str, int] = {}
        self._has_tree = False

    def add(self, binder: Binder, case: Case, *, valid: bool) -> None:
        arrangers: dict[Requires, Callable[[Binder, Case, bool], object]] = {
            Requires.NOTHING: self._plain,
            Requires.FILES: self._on_files,
            Requires.UPLOAD: self._on_upload,
            Requires.FINISHED_COMMAND: self._on_command,
            Requires.RUNNING_COMMAND: self._on_command,
            Requires.SHELL: self._on_shell,
            Requires.SHELL_HISTORY: self._on_shell,
        }
        binder.mischief = valid
        # What an action does that we have never seen stays inside one environment.
        if not binder.spec.known and binder.spec.area is None and binder.spec.requires is Requires.NOTHING:
            self.needs |= {Need.UNSHARED} if binder.spec.changes_state else set()
        arrangers.get(binder.spec.requires, self._on_lifecycle)(binder, case, valid)

    def _put(self, step: Step, *, shown: bool = False) -> Call:
        call = self._router.call(step.request)
        self.steps.append(step)
        shown = shown and all(found.pointer.startswith("/header/") for found in violations(call))
        for probe in call.spec.shown_by(call.args) if shown else ():
            # Each operation id must be new, so a record leaves a `#` for its number.
            headers = {
                name: value and value.replace("#", str(next(self.numbers)))
                for name, value in probe.request.headers.items()
            }
            self.steps.append(replace(probe, request=replace(probe.request, headers=headers), probe=True))
        return call

    def _once(self, name: str, *steps: Step) -> int:
        """Take steps unless this scenario has already, and say where they begin."""
        if name not in self._made:
            self._made[name] = len(self.steps)
            self.steps += steps
        return self._made[name]

    def _plain(self, binder: Binder, case: Case, valid: bool) -> None:
        makes = binder.spec.makes
        self._put(replace(binder.step(case), makes=makes and "@made"), shown=valid)
        if makes and valid:
            self.steps.append(
                manage("DELETE", f"{makes[1].removeprefix(API)}/@made", f"drop-{next(self.numbers)}")
            )

    def _on_files(self, binder: Binder, case: Case, valid: bool) -> None:
        self._has_tree = True
        if valid and "uploadId" in case.query and case.query.get("type") != "tar":
            self._on_upload(binder, case, valid)
        else:
            # A server may act in spite of a bad header. Unshown, that would be blamed on a later step.
            self._put(binder.step(case), shown=True)

    def _on_command(self, binder: Binder, case: Case, valid: bool) -> None:
        command = self._random.choice(list(vocabulary.FIXED_COMMANDS))
        start = invoke("process.start", command_id="done", command=command, want_stdin=True)
        done = self._once("done", start, invoke("process.wait", command_id="done", timeout=MAX_WAIT))
        args = pointers.resolve(case.body, "/args")
        waits_for_ever = binder.spec.id == "process.wait" and not (
            isinstance(args, dict) and "timeout" in args
        )
        choice = self._random.choice(["done", "running", "running", "running", "unknown"])
        if not valid:
            # Whatever is wrong with it, a lenient server must not be left waiting on a running command.
            choice = "running" if binder.spec.requires is Requires.RUNNING_COMMAND else "done"
        if choice != "running" or waits_for_ever:
            self._put(
                binder.step(case, pid_from=done, command_id="unknown" if choice == "unknown" else "done")
            )
            return
        running = f"running-{next(self.numbers)}"
        # A lenient server may act on an invalid end of input.
        line = vocabulary.ECHO_INPUT if valid else vocabulary.OUTLAST_INPUT
        listening = {"command": line, "want_stdin": True, "timeout": MAX_WAIT}
        self._put(invoke("process.start", command_id=running, **listening))
        call = self._put(binder.step(case, pid_from=len(self.steps) - 1, command_id=running))
        if not (valid and binder.spec.known):
            self._put(invoke("process.kill", command_id=running))
            return
        if call.args.keys() & {"timeout", "wait_timeout"}:
            # A wait that runs out leaves the command running.
            self._put(replace(invoke("process.get", command_id=running), probe=True))
        if call.id != "process.kill" and not call.args.get("eof"):
            self._put(invoke("process.send_stdin", command_id=running, data="end", eof=True))
        self._put(replace(invoke("process.wait", command_id=running, timeout=MAX_WAIT), probe=True))

    def _on_shell(self, binder: Binder, case: Case, valid: bool) -> None:
        session = f"session-{next(self.numbers)}" if valid and binder.spec.consumes else "session"
        opening = [invoke("shell.create", session_id=session, shell="/bin/sh")]
        if binder.spec.requires is Requires.SHELL_HISTORY:
            settled = replace(invoke("shell.poll", session_id=session), settle=True)
            for command in self._random.sample(
                list(vocabulary.SHELL_COMMANDS), len(vocabulary.SHELL_COMMANDS)
            ):
                opening += [invoke("shell.run", session_id=session, command=command), settled]
        self._once(session, *opening)
        known = not valid or self._random.random() < 0.8
        self._put(binder.step(case, session_id=session if known else "unknown"), shown=valid and known)

    def _on_upload(self, binder: Binder, case: Case, valid: bool) -> None:
        self._has_tree = True
        path, size = f"{ROOT}/resumed-{next(self.numbers)}", self._random.randrange(1, 20)
        self._put(upload(f"path={path}&uploadId=part", self._random.randbytes(size)))
        adds = binder.spec.requires is not Requires.UPLOAD
        upload_id = "part" if adds or not valid or self._random.random() < 0.85 else "unknown"
        total = str(size) if not valid or self._random.random() < 0.7 else ""
        self._put(binder.step(case, path=path, uploadId=upload_id, totalSize=total, offset=total))
        self._put(Step(request=Request(path=f"/upload/commit?path={path}&uploadId=part")))
        self._put(replace(invoke("file.read", path=path, binary=True), probe=True))

    def _on_lifecycle(self, binder: Binder, case: Case, valid: bool) -> None:
        spec, number = binder.spec, next(self.numbers)
        is_snapshot = spec.requires in {Requires.SNAPSHOT, Requires.PROTECTED_SNAPSHOT}
        fresh = f"-{number}" if spec.consumes and (valid or not is_snapshot) else ""
        self._once("environment" + fresh * (not is_snapshot), manage("POST", "/environments", makes="@made"))
        if is_snapshot:
            snapshot = manage(
                "POST", "/environments/@made/snapshots", f"snapshot-{number}", "@snapshot", name="kept"
            )
            protect = manage("PUT", "/snapshot-protections/@snapshot", token=vocabulary.PROOF)
            self._once(
                f"snapshot{fresh}", snapshot, *[protect] * (spec.requires is Requires.PROTECTED_SNAPSHOT)
            )
        pause, resume = (
            manage("POST", f"/environments/@made/{verb}", f"{verb}-{number}") for verb in ("pause", "resume")
        )
        before = {Requires.PAUSED_ENVIRONMENT: [pause], Requires.RESTORE_POINT: [pause, resume]}
        self._once(f"restore-point-{number}" if valid else "restore-point", *before.get(spec.requires, []))
        exists = not valid or self._random.random() < 0.85
        environment, snapshot_id = ("@made", "@snapshot") if exists else ("@absent", "@absent")
        given = {"environmentId": environment, "instance_id": environment, "snapshotId": snapshot_id}
        step = binder.step(case, pid_from=None, **given | ({"name": "kept"} if is_snapshot else {}))
        self._put(replace(step, makes="@snapshot") if spec.makes else step, shown=valid)

    def scenario(self, name: str) -> Scenario:
        shells = any(step.settle for step in self.steps)
        return Scenario(
            id=f"generated/{name}",
            origin=Origin.GENERATED,
            tree=list(tree.TREE) if self._has_tree else [],
            steps=self.steps,
            needs=sorted(self.needs),
            # How a terminal's echo mixes with output depends on when the shell starts to read.
            volatile=["/*/json/stdout"] if shells else [],
        )


class Cases:
    """The cases of one operation, sorted by whether they are valid once they are bound."""

    def __init__(self, router: Router, operation: Operation, drawn: Drawn, seed: str) -> None:
        self._router, self._seed = router, seed
        self._random = random = Random(f"{seed}/{operation.id}")
        self.binder = Binder(router, operation, random)
        valid: list[Case] = []
        self.invalid: list[Case] = []
        self.nameless: list[Case] = []
        for case in distinct(operation, drawn):
            call = router.call(self.binder.step(case, pid_from=0).request)
            places = {violation.pointer for violation in violations(call)}
            is_nameless = call.spec.area is Area.SHELLS and not places.isdisjoint(IDENTITY)
            (self.nameless if is_nameless else self.invalid if places else valid).append(case)
        first, *rest = valid or [Case()]
        size = self.binder.spec.sample
        self.valid = [first, *(random.sample(rest, min(len(rest), size - 1)) if size else rest)]

    def scenarios(self) -> Iterator[Scenario]:
        spec = self.binder.spec
        for label, group, size in (
            ("valid", self.valid, CHANGING_CASES if spec.changes_state else READING_CASES),
            ("invalid", self.invalid, INVALID_CASES),
            ("nameless", self.nameless, INVALID_CASES),
        ):
            for start in range(0, len(group), size):
                script = Script(self._router, self._random)
                script.needs |= {Need.UNSHARED} if label == "nameless" else set()
                for case in group[start : start + size]:
                    script.add(self.binder, case, valid=label == "valid")
                # A refused request must have changed nothing, and an accepted one nothing else.
                script.steps += [LISTING] * (spec.area is Area.FILES and spec.changes_state and spec.known)
                yield script.scenario(f"{spec.id}/{label}-{self._seed}-{start // size}")
