"""The environments and snapshots of one scenario, and the right answers of the management plane."""

import time

from msgspec import UNSET, Struct, field

from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Call
from adx_conformance.operations.spec import Area
from adx_conformance.oracles.model.commands import Commands
from adx_conformance.oracles.model.files import Files
from adx_conformance.oracles.model.prediction import ANY_REFUSAL, Unpredictable, optional, usual
from adx_conformance.oracles.model.shells import Shells
from adx_conformance.scenarios.scenario import OWN, Answer, Expectation
from adx_conformance.values import pointers
from adx_conformance.values.difference import Loose, Usual

DEFAULT_RETENTION_SECONDS = 90_000
CLOCK_SLACK = 3600
NOT_FOUND = Expectation(status=404)
# Fields of create that the contract's prose ties to others, so that a valid body may still be refused.
ENTANGLED = {"user", "group", "inheritEntrypoint", "readinessProbe", "process"}


class Environment(Struct):
    files: Files
    commands: Commands = field(default_factory=Commands)
    shells: Shells = field(default_factory=Shells)
    paused: bool = False
    restore_point: Files | None = None
    # Where the server is not in the state that the model has. The lifecycle stands for all of it.
    lost: set[Area | None] = set()


class Lifecycle:
    def __init__(self, own: Files, *, takes_any_create: bool) -> None:
        """Most servers decide by their own images, runtimes and nodes which creates they take."""
        self.environments = {OWN: Environment(own)}
        self._snapshots: dict[str, Files] = {}
        self._protected: set[str] = set()
        self._deleted: set[str] = set()
        # Made by a step that the model did not follow.
        self._unfollowed: frozenset[str] = frozenset()
        self._now = own.now
        self._takes_any_create = takes_any_create

    def keep(self, living: frozenset[str], making: str) -> None:
        """A name that the next step makes again no longer stands for the old snapshot."""
        self._snapshots.pop(making, None)
        self._deleted.discard(making)
        for name in self.environments.keys() - living:
            del self.environments[name]
        self._unfollowed = living.difference(self._snapshots, self._deleted)

    def create(self, name: str, body: object, answer: Answer) -> Expectation | None:
        assert isinstance(body, dict)
        self.environments.pop(name, None)
        source = self._snapshots.get(body.get("snapshotId", ""))
        if pointers.resolve(answer.result, "/environmentId") == name:
            files = source.copy() if source else Files({}, self._now, has_root=False)
            self.environments[name] = Environment(files)
        if body.get("snapshotId") in self._unfollowed:
            return None
        if body.get("snapshotId") and not source:
            is_certain = self._takes_any_create or body.keys() == {"snapshotId"}
            return optional(Expectation(status=[404, *ANY_REFUSAL]), not is_certain)
        pauses_never = body.get("idleAction") == "pause" and not body.get("idleTimeoutSeconds")
        is_local = pointers.resolve(body, "/rootfs/type") == "local" or pointers.resolve(body, "/rootfs/path")
        if body.keys() & ENTANGLED or pauses_never or is_local:
            return None
        return (
            Expectation(result={"status": "running"})
            if self._takes_any_create or body.keys() <= {"snapshotId"}
            else None
        )

    def change(self, name: str, makes: str | None, call: Call) -> Expectation | None:
        environment = self.environments[name]
        was_paused = environment.paused
        if call.spec.deletes:
            return Expectation()
        if call.id == "resumeEnvironment":
            environment.paused = False
            return Expectation(result={"environmentId": name, "state": "running"}) if was_paused else None
        if was_paused:
            raise Unpredictable("the contract does not say what this does to a paused environment")
        if call.id == "updateEnvironmentNetworkPolicy":
            return Expectation(result={"success": True}) if call.body == {} else None
        if call.id == "pauseEnvironment":
            environment.paused, environment.restore_point = True, environment.files.copy()
            operation_id = Usual(call.request.header("X-ADX-Request-ID"))
            return Expectation(
                result={"environmentId": name, "state": "paused", "snapshotId": operation_id} | _expiry(call)
            )
        if call.id == "createSnapshot":
            environment.restore_point = None
            self._snapshots[makes or ""] = environment.files.copy()
            label = pointers.resolve(call.body, "/name")
            return Expectation(result={"names": [label]} if label else {})
        if environment.restore_point is None:
            raise Unpredictable("the contract does not say whether a snapshot leaves a restore point")
        environment.files = environment.restore_point.copy()
        # Whether its commands come back with the files is up to the server.
        environment.lost |= {Area.COMMANDS, Area.SHELLS}
        return Expectation(result={"success": True})

    def on_snapshot(self, name: str, call: Call) -> Expectation | None:
        if name not in self._snapshots:
            is_unknown = name == "@made" or name in self._unfollowed
            # A delete only marks it, and its record may stay until its bytes are gone.
            missing = optional(NOT_FOUND, name in self._deleted)
            return None if is_unknown or call.id == "deleteSnapshot" else missing
        # The contract's `format: uuid` is a hint, by which a server may refuse.
        if pointers.resolve(call.body, "/token") not in (UNSET, vocabulary.PROOF):
            return None
        match call.id:
            case "protectAgentGolden":
                self._protected.add(name)
            case "deleteSnapshot" | "retireAgentGolden" if (name in self._protected) == (
                call.id == "deleteSnapshot"
            ):
                return usual(Expectation(status=409))
            case "deleteSnapshot" | "retireAgentGolden":
                del self._snapshots[name]
                self._protected.discard(name)
                self._deleted.add(name)
            case _:
                return Expectation(result={"snapshotId": name})
        return Expectation()

    def view(self, call: Call) -> Expectation | None:
        if call.args.get("pageToken") or call.spec.changes_state:
            return None
        if name := call.args.get("instance_id"):
            return Expectation(json=[{"id": name}]) if name in self.environments else None
        size = int(call.args.get("pageSize", 0))
        few = Loose(f"at most {size} items", lambda items: isinstance(items, list) and len(items) <= size)
        page = {"items": few} if size else {}
        return Expectation(result=page) if call.spec.keeps_files else Expectation(json=page)


def _expiry(pause: Call) -> dict[str, object]:
    if pointers.resolve(pause.body, "/retention/kind") == "forever":
        return {"expiresAt": None}
    seconds = pointers.resolve(pause.body, "/retention/ttlSeconds")
    ends = time.time() + (seconds if isinstance(seconds, int | float) else DEFAULT_RETENTION_SECONDS)
    near = Loose(f"about {ends:.0f}", lambda at: isinstance(at, int) and abs(at - ends) < CLOCK_SLACK)
    # Further off, a server may cap it to what its clock can hold.
    return {"expiresAt": near} if ends < 2**33 else {}
