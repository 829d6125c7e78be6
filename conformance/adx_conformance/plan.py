"""What a run will do, worked out from the settings before any server is touched."""

import difflib
import fnmatch
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from adx_conformance import allowlist, library, profiles
from adx_conformance.allowlist import Allowlist, Entry
from adx_conformance.calls import UNKNOWN_ACTION, UNKNOWN_ROUTE, Router
from adx_conformance.contract import lock
from adx_conformance.contract.load import load
from adx_conformance.contract.model import Contract
from adx_conformance.drift.compare import compare
from adx_conformance.generation.confinement import can_confine
from adx_conformance.scenario import TrustedScenario
from adx_conformance.settings import Settings
from adx_conformance.values.errors import CannotRun
from adx_reports.change import Change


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
    drift: list[Change]

    @property
    def fuzzed(self) -> list[str]:
        return [name for name in self.selected if name not in profiles.SOCKETS]


def make_plan(settings: Settings) -> Plan:
    if settings.base and not settings.contract:
        raise CannotRun("--base is what --contract is compared with, so give both")
    contract = load(settings.contract)
    router, declared = Router(contract), _declared(contract, settings.profile)
    only = {found for name in settings.only for found in _named(contract, name, declared, settings.profile)}
    entries = allowlist.load(settings.allowlist)
    _check_operations(entries, contract)
    if settings.dialect == "execd":
        entries = [entry for entry in entries if entry.kind == "shim" or entry.target == "execd"]
    rules, built_in = library.rules(), library.recordings()
    recordings = library.recordings(settings.recordings) if settings.recordings else built_in
    scenarios = {scenario.id: scenario for scenario in (*rules, *recordings.scenarios)}
    known = {scenario.id: scenario for scenario in (*recordings.scenarios, *built_in.scenarios, *rules)}
    proofs = {}
    for entry in entries:
        proof = _proof(entry, known)
        # The ledger and saved findings know a scenario by its id alone.
        while scenarios.get(proof.id, proof) != proof:
            proof = replace(proof, id=f"{proof.id}/{entry.name}")
        proofs[entry.name] = scenarios[proof.id] = proof

    sendable = declared | {UNKNOWN_ACTION, UNKNOWN_ROUTE}
    operations = {name: {call.id for call in router.calls(each)} for name, each in scenarios.items()}
    scenarios = {
        name: scenario
        for name, scenario in scenarios.items()
        if operations[name] <= sendable and (not only or only & operations[name])
    }
    proofs = {
        entry.name: proof
        for entry in entries
        if (proof := proofs[entry.name]).id in scenarios
        and (not only or any(map(entry.covers, only & operations[proof.id])))
    }
    profile = profiles.PROFILES[settings.profile]
    return Plan(
        settings=settings,
        router=router,
        allowlist=Allowlist(entries),
        recordings=recordings.origin,
        declared=declared,
        selected=sorted(only or declared),
        scenarios=scenarios,
        proofs=proofs,
        drift=compare(load(settings.base), contract, entries, profile) if settings.contract else [],
    )


def _declared(contract: Contract, profile: str) -> frozenset[str]:
    """The full profile takes in any new action that can be confined, since it declares all of invoke."""
    operations = contract.operations
    if profile == "core":
        return profiles.CORE & frozenset(operations)
    return frozenset(name for name, operation in operations.items() if can_confine(operation))


def _named(contract: Contract, name: str, declared: frozenset[str], profile: str) -> list[str]:
    operation = contract.find(name)
    named = [operation.id] if operation else fnmatch.filter(contract.operations, name)
    if not named:
        raise CannotRun(f"--only {name}: {_no_such(name, contract)}")
    if declared.isdisjoint(named):
        raise CannotRun(f"--only {name}: the {profile} profile does not declare it, so it is never sent")
    return [found for found in named if found in declared]


def _check_operations(entries: Sequence[Entry], contract: Contract) -> None:
    """An operation that only the lock has is drift, and no mistake in the allowlist."""
    names = {*contract.operations, *lock.built_in().operations, UNKNOWN_ACTION, UNKNOWN_ROUTE}
    written = {name: entry for entry in entries for sign in entry.signs for name in sign.operations}
    for name, entry in written.items():
        if not fnmatch.filter(names, name):
            raise CannotRun(f"{entry.file}: {entry.name!r} names {name}: {_no_such(name, contract)}")


def _no_such(name: str, contract: Contract) -> str:
    if aliased := contract.find(name):
        return f"that is an alias; write {aliased.id}"
    return "the contract has no such operation" + _suggestion(name, contract.operations)


def _suggestion(name: str, names: Collection[str]) -> str:
    return "".join(f"; try {close}" for close in difflib.get_close_matches(name, names, n=1))


def _proof(entry: Entry, known: dict[str, TrustedScenario]) -> TrustedScenario:
    if not isinstance(entry.proof, str):
        return entry.proof
    if entry.proof not in known:
        raise CannotRun(
            f"{entry.file}: the proof of {entry.name!r} is {entry.proof!r}, and no scenario has that id"
            + _suggestion(entry.proof, known)
        )
    return known[entry.proof]
