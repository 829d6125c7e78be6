"""The oracle that follows a generated scenario in the model, and so knows each right answer."""

from functools import cached_property

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.operations.calls import Call
from adx_conformance.operations.spec import Area, Requires
from adx_conformance.oracles.contract import is_recent
from adx_conformance.oracles.expectations import COMPARISONS, expects_success, ruling
from adx_conformance.oracles.model.commands import execute
from adx_conformance.oracles.model.files import Files
from adx_conformance.oracles.model.filesystem import Refused
from adx_conformance.oracles.model.lifecycle import NOT_FOUND, Environment, Lifecycle
from adx_conformance.oracles.model.prediction import (
    ANY_REFUSAL,
    Unpredictable,
    failure,
    optional,
    success,
    usual,
)
from adx_conformance.oracles.model.transfers import TRANSFERS
from adx_conformance.oracles.oracle import Abstention, Oracle, Ruling, Turn
from adx_conformance.scenarios import tree
from adx_conformance.scenarios.scenario import Answer, Expectation, Need, Origin
from adx_conformance.targets.exchange import Exchange
from adx_conformance.values.difference import Loose

RECENTLY = Loose("a time of this run", is_recent)
ASTRAY = Abstention("an earlier step left the server in a state that the model does not know")


class Model(Oracle):
    checks = COMPARISONS

    @cached_property
    def _world(self) -> Lifecycle:
        files = Files(
            {name: tree.TREE[name] for name in self.scenario.tree}, RECENTLY if self.target.live else None
        )
        return Lifecycle(files, takes_any_create=Need.IGNORES in self.target.capabilities)

    def judge(self, turn: Turn) -> Ruling | Abstention | None:
        if self.scenario.origin is not Origin.GENERATED:
            return None
        exchange, call, answer = turn.exchange, turn.exchange.call, turn.answer
        self._world.keep(turn.living, exchange.step.makes or "")
        environment = self._world.environments.get(call.path_ids.get("environmentId", ""))
        area = call.spec.area
        # A server that passes over a bad header does what the rest of the request asks.
        is_followed = answer.succeeded and all(
            wrong.pointer.startswith("/header/") for wrong in exchange.violations
        )
        if not call.spec.modelled or (exchange.violations and not is_followed):
            # The command of such a case outlasts whatever it is told, and is killed next.
            may_change = call.spec.changes_state and not (
                exchange.violations and call.spec.requires is Requires.RUNNING_COMMAND
            )
            if environment and may_change and (answer.status or 500) not in ANY_REFUSAL:
                environment.lost.add(area)
            return None
        if environment and self._is_lost(environment, call):
            if call.spec.changes_state and area is Area.COMMANDS:
                environment.lost.add(area)
            return ASTRAY
        before = (
            environment.files.copy()
            if environment and area is Area.FILES and call.spec.changes_state
            else None
        )
        try:
            expectation = self._expect(exchange, answer, environment)
        except Unpredictable as unknown:
            if environment and call.spec.changes_state:
                environment.lost.add(area)
            return Abstention(f"the model cannot tell: {unknown}")
        if expectation is None:
            if before and environment and not answer.succeeded:
                environment.lost.add(area)
            return None
        # A whole number may be written as 2.0, but few servers' types agree.
        expectation = optional(
            expectation,
            any(
                type(value) is float and value.is_integer() and name not in {"timeout", "wait_timeout"}
                for name, value in call.args.items()
            ),
        )
        verdict = ruling(expectation, turn, "the contract's prose")
        if environment and verdict.differences and call.id == "file.list":
            is_open = environment.files.may_be_listed
            found = [
                replace(each, authority="execd") if is_open(each.got) else each
                for each in verdict.differences
            ]
            verdict = replace(verdict, differences=found)
        # A refusal that says what a success must hold has left the model in the state of that success.
        is_success = expects_success(expectation) or expectation.otherwise is not UNSET
        if environment and call.spec.changes_state and is_success != answer.succeeded:
            if before and answer.status and answer.status < 500 and not answer.succeeded:
                before.refuse(call, environment.files)
                environment.files = before
            else:
                environment.lost.add(area)
        elif environment and exchange.step.probe:
            said = {found.pointer for found in turn.found}
            wrong = [found for found in verdict.differences if found.pointer not in said]
            is_unsure = environment.files.unsure and answer.succeeded
            if any(found.authority == "contract" or is_unsure for found in wrong):
                environment.lost.add(area)
        return verdict

    def _is_lost(self, environment: Environment, call: Call) -> bool:
        areas = {None, Area.LIFECYCLE, call.spec.area}
        if call.spec.area is Area.LIFECYCLE and call.spec.keeps_files:
            areas.add(Area.FILES)
        # A command sees the files only through its directory.
        if call.spec.id in {"process.exec", "process.start"}:
            areas = (
                areas | {Area.FILES}
                if call.args.get("cwd") or call.args.get("working_dir")
                else areas - {Area.FILES}
            )
        return not environment.lost.isdisjoint(areas)

    def _expect(
        self, exchange: Exchange, answer: Answer, environment: Environment | None
    ) -> Expectation | None:
        """None means that several answers are right."""
        world, step, call, area = self._world, exchange.step, exchange.call, exchange.call.spec.area
        if call.id == "createEnvironment":
            return world.create(step.makes or "", call.body, answer)
        if "environmentId" not in call.path_ids:
            snapshot = call.path_ids.get("snapshotId")
            return world.on_snapshot(snapshot, call) if snapshot else world.view(call)
        if environment is None:
            return optional(NOT_FOUND, call.request.method == "DELETE")
        if area is Area.LIFECYCLE:
            return world.change(call.path_ids["environmentId"], step.makes, call)
        if area is None:
            return success(status="ok") if call.id == "runtimeHealth" else None
        environment.paused, files = False, environment.files
        if not files.has_root and files.places(call):
            raise Unpredictable("a new environment need not have the scratch root")
        in_doubt = files.is_in_doubt(call)
        files.system.detoured = files.system.through_link = False
        files.unsure |= in_doubt and answer.succeeded and call.id in {"file.rename", "file.remove"}
        if area is Area.SHELLS:
            return environment.shells.expect(call, exchange.earlier_output)
        if area is Area.COMMANDS:
            return environment.commands.expect(call, answer, files.system)
        try:
            if call.id == "process.exec":
                return execute(call.args, answer, files.system)
            expectation = TRANSFERS[call.id](files, call) if call.id in TRANSFERS else files.expect(call)
        except Refused:
            expectation = failure(ANY_REFUSAL)
        return expectation and usual(optional(expectation, files.system.detoured), files.unsure or in_doubt)
