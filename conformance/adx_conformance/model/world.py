"""The environments and snapshots of one generated scenario, and the right answer to its next request."""

import copy
import time
from typing import Any

from msgspec import Struct, field

from adx_conformance import profiles
from adx_conformance.calls import Call
from adx_conformance.checks.difference import Loose
from adx_conformance.generation import tree
from adx_conformance.model.commands import Commands
from adx_conformance.model.files import Files
from adx_conformance.model.prediction import ANY_REFUSAL, Unpredictable, success
from adx_conformance.scenario import OWN, Answer, Expectation, Scenario, Step
from adx_conformance.values import pointers

DEFAULT_RETENTION_SECONDS = 90_000
CLOCK_SLACK = 3600
NOT_FOUND = Expectation(status=404)
# Fields of create that the contract's prose ties to others, so that a valid body may still be refused.
ENTANGLED = {"user", "group", "inheritEntrypoint", "readinessProbe"}


class Environment(Struct):
    files: Files
    commands: Commands = field(default_factory=Commands)
    paused: bool = False
    restore_point: Files | None = None


class World:
    def __init__(self, scenario: Scenario, *, decides_creates: bool) -> None:
        """A platform `decides_creates` by its own images, runtimes and nodes, which we do not know."""
        self._environments = {OWN: Environment(Files(tree.TREE if scenario.setup else {}))}
        self._snapshots: dict[str, Files] = {}
        self._decides_creates = decides_creates

    def expect(self, step: Step, call: Call, answer: Answer) -> Expectation | None:
        """Take a valid request. None means that several answers are right."""
        if call.id == "createEnvironment":
            return self._create(step, call, answer)
        if call.id in profiles.SNAPSHOTS - {"createSnapshot"} or "environmentId" not in call.path_ids:
            return self._on_catalogue(call)
        name = call.path_ids["environmentId"]
        environment = self._environments.get(name)
        if environment is None:
            return NOT_FOUND
        if call.id in profiles.MANAGEMENT:
            return self._on_lifecycle(step, call, name, answer)
        if call.id == "runtimeHealth":
            return success(status="ok")
        environment.paused = False
        if call.id.startswith(("process.", "shell.", "entrypoint.")):
            return environment.commands.expect(call, answer, environment.files.system)
        if call.id not in profiles.FULL:
            raise Unpredictable
        return environment.files.expect(call)

    def _create(self, step: Step, call: Call, answer: Answer) -> Expectation | None:
        body, name = call.body, step.makes or ""
        self._environments.pop(name, None)
        source = self._snapshots.get(body.get("snapshotId", ""))
        if pointers.resolve(answer.result, "/environmentId") == name:
            self._environments[name] = Environment(copy.deepcopy(source) if source else Files({}))
        if body.get("snapshotId") and not source:
            return Expectation(status=[404, *ANY_REFUSAL])
        pauses_never = body.get("idleAction") == "pause" and not body.get("idleTimeoutSeconds")
        if (
            body.keys() & ENTANGLED
            or pauses_never
            or (self._decides_creates and body.keys() - {"snapshotId"})
        ):
            return None
        return Expectation(result={"status": "running"})

    def _on_lifecycle(self, step: Step, call: Call, name: str, answer: Answer) -> Expectation | None:
        environment = self._environments[name]
        was_paused = environment.paused
        if call.id == "deleteEnvironment":
            del self._environments[name]
            return Expectation()
        if call.id == "resumeEnvironment":
            environment.paused = False
            return Expectation(result={"environmentId": name, "state": "running"}) if was_paused else None
        if was_paused:
            raise Unpredictable
        if call.id == "pauseEnvironment":
            environment.paused, environment.restore_point = True, copy.deepcopy(environment.files)
            operation_id = call.request.header("X-ADX-Request-ID")
            result = {"environmentId": name, "state": "paused", "snapshotId": operation_id}
            return Expectation(result=result | _expiry(call))
        if call.id == "createSnapshot":
            environment.restore_point = None
            self._snapshots[step.makes or ""] = copy.deepcopy(environment.files)
            label = pointers.resolve(call.body, "/name")
            return Expectation(result={"names": [label]} if label not in {"", pointers.ABSENT} else {})
        if environment.restore_point is None:
            raise Unpredictable
        environment.files = copy.deepcopy(environment.restore_point)
        return Expectation(result={"success": True})

    def _on_catalogue(self, call: Call) -> Expectation | None:
        if snapshot := call.path_ids.get("snapshotId"):
            if snapshot not in self._snapshots:
                return NOT_FOUND if call.id == "getSnapshot" else None
            if call.id == "deleteSnapshot":
                del self._snapshots[snapshot]
                return Expectation()
            return Expectation(result={"snapshotId": snapshot})
        if call.args.get("pageToken"):
            return None
        if call.id == "listSnapshots" and call.args.get("name") == "kept":
            return Expectation(result={"items": [{"snapshotId": name} for name in self._snapshots]})
        if name := call.args.get("instance_id"):
            return Expectation(json=[{"id": name}]) if name in self._environments else None
        size = int(call.args.get("pageSize", 0))
        page: dict[str, Any] = (
            {
                "items": Loose(
                    f"at most {size} items", lambda items: isinstance(items, list) and len(items) <= size
                )
            }
            if size
            else {}
        )
        return Expectation(result=page) if call.id == "listSnapshots" else Expectation(json=page)


def _expiry(pause: Call) -> dict[str, Any]:
    retention = pause.body.get("retention", {}) if pause.body else {}
    if retention.get("kind") == "forever":
        return {"expiresAt": None}
    ends = time.time() + retention.get("ttlSeconds", DEFAULT_RETENTION_SECONDS)
    near = Loose(f"about {ends:.0f}", lambda at: isinstance(at, int) and abs(at - ends) < CLOCK_SLACK)
    # Further off, a server may cap it to what its clock can hold.
    return {"expiresAt": near} if ends < 2**33 else {}
