"""What a run will do, worked out from the settings before any server is touched."""

import difflib

from msgspec import Struct

from adx_conformance import allowlist, library, profiles
from adx_conformance.allowlist import Allowlist, Entry
from adx_conformance.calls import UNKNOWN_ACTION, UNKNOWN_ROUTE, Router
from adx_conformance.contract.load import load
from adx_conformance.errors import CannotRun
from adx_conformance.generation.confinement import can_confine
from adx_conformance.scenario import Scenario, TrustedScenario
from adx_conformance.settings import Settings


class Plan(Struct, frozen=True, kw_only=True):
    settings: Settings
    router: Router
    allowlist: Allowlist
    recordings: library.Provenance
    # The operations that the profile declares, and those of them that this run is about.
    declared: frozenset[str]
    selected: list[str]
    # Recordings, rules and proofs that are in scope, by id.
    scenarios: dict[str, TrustedScenario]
    # The proof of each entry that is in scope, by the entry's name.
    proofs: dict[str, TrustedScenario]

    @property
    def fuzzed(self) -> list[str]:
        return [name for name in self.selected if name not in profiles.SOCKETS]


def make_plan(settings: Settings) -> Plan:
    router = Router(load(settings.contract))
    declared = _declared(router, settings.profile)
    only = {_named(router, name, declared, settings.profile) for name in settings.only}
    entries = allowlist.load(settings.allowlist)
    if settings.dialect == "execd":
        entries = [entry for entry in entries if entry.kind in {"execd", "shim"}]
    rules, built_in = library.rules(), library.recordings()
    recordings = library.recordings(settings.recordings) if settings.recordings else built_in

    def operations(scenario: Scenario) -> set[str]:
        return {router.call(step.request).id for step in scenario.steps}

    def is_declared(scenario: Scenario) -> bool:
        return operations(scenario) <= declared | {UNKNOWN_ACTION, UNKNOWN_ROUTE}

    known = {scenario.id: scenario for scenario in (*recordings.scenarios, *built_in.scenarios, *rules)}
    proofs = {entry.name: _proof(entry, known) for entry in entries}
    proofs = {
        entry.name: proofs[entry.name]
        for entry in entries
        if is_declared(proofs[entry.name])
        and (not only or any(map(entry.covers, only & operations(proofs[entry.name]))))
    }
    scenarios = {
        scenario.id: scenario
        for scenario in (*rules, *recordings.scenarios)
        if is_declared(scenario) and (not only or only & operations(scenario))
    }
    for proof in proofs.values():
        if scenarios.setdefault(proof.id, proof) != proof:
            scenarios[f"proof/{proof.id}"] = proof
    return Plan(
        settings=settings,
        router=router,
        allowlist=Allowlist(entries),
        recordings=recordings.origin,
        declared=declared,
        selected=sorted(only or declared),
        scenarios=scenarios,
        proofs=proofs,
    )


def _declared(router: Router, profile: str) -> frozenset[str]:
    """The full profile takes in any new action that can be confined, since it declares all of invoke."""
    operations = router.contract.operations
    if profile == "core":
        return profiles.CORE & frozenset(operations)
    return frozenset(name for name, operation in operations.items() if can_confine(operation))


def _named(router: Router, name: str, declared: frozenset[str], profile: str) -> str:
    operation = router.contract.find(name)
    if operation is None:
        close = difflib.get_close_matches(name, router.contract.operations, n=1)
        raise CannotRun(
            f"--only {name}: the contract has no such operation" + (f"; try {close[0]}" if close else "")
        )
    if operation.id not in declared:
        raise CannotRun(f"--only {name}: the {profile} profile does not declare it, so it is never sent")
    return operation.id


def _proof(entry: Entry, known: dict[str, TrustedScenario]) -> TrustedScenario:
    if not isinstance(entry.proof, str):
        return entry.proof
    if entry.proof not in known:
        raise CannotRun(
            f"{entry.file}: the proof of {entry.name!r} is {entry.proof!r}, and no scenario has that id"
        )
    return known[entry.proof]
