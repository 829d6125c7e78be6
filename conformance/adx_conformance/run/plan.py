"""What a run will do, worked out from the settings before any server is touched."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from adx_conformance.contract import lock
from adx_conformance.drift.review import Review, review
from adx_conformance.generation.walks import WALK, subject
from adx_conformance.operations.calls import OUTSIDE_CONTRACT, Router, violations
from adx_conformance.operations.catalogue import PROFILES, SPECS
from adx_conformance.operations.spec import OperationSpec
from adx_conformance.oracles.oracle import Oracle
from adx_conformance.oracles.registry import ORACLES
from adx_conformance.run.roster import connections, operations_named, suggestion
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios import library
from adx_conformance.scenarios.scenario import Origin, Scenario
from adx_conformance.targets.connection import Connection
from adx_conformance.targets.target import EXECD, SHIM, Kind, Target
from adx_conformance.values.errors import CannotRun
from adx_conformance.verdict import allowlist
from adx_conformance.verdict.allowlist import Allowlist, Entry
from adx_conformance.verdict.judge import OWN_CHECKS, Judge, recorded_target
from adx_conformance.verdict.proofs import Claim
from adx_reports.record import Harm


class Plan(Struct, frozen=True, kw_only=True):
    settings: Settings
    router: Router
    drift: Review
    connections: list[Connection]
    # Where execd's recordings stand as a target of their own.
    recorded: Target | None
    provenance: library.Provenance
    judge: Judge
    harms: Mapping[str, Harm]
    # The operations that the run is about.
    selected: list[str]
    # Recordings, rules and proofs that are in scope, by id.
    scenarios: dict[str, Scenario]
    claims: list[Claim]

    @property
    def targets(self) -> list[Target]:
        return [connection.target for connection in self.connections] + (
            [self.recorded] if self.recorded else []
        )


def make_plan(
    settings: Settings, specs: Iterable[OperationSpec] = SPECS, oracles: Sequence[type[Oracle]] = ORACLES
) -> Plan:
    if (settings.base or settings.base_ref or settings.waivers) and not settings.contract:
        raise CannotRun(
            "--base, --base-ref and --waivers are about what --contract is compared with, so give it too"
        )
    entries = allowlist.load(settings.allowlist)
    drift = review(
        settings.contract,
        base=settings.base,
        base_ref=settings.base_ref,
        waivers=settings.waivers,
        fail_on=settings.fail_on,
        entries=entries,
        declared=PROFILES[settings.profile],
    )
    router = Router(drift.contract, specs)
    harms = {check: harm for oracle in oracles for check, harm in oracle.checks.items()} | OWN_CHECKS
    _check_signs(entries, router, harms)
    live = connections(settings, router)
    targets = [connection.target for connection in live]
    selected = _selected(settings, router, targets)

    wanted = re.compile(
        rb'\{"id":"generated/(?!(%s)/)' % b"|".join(re.escape(name).encode() for name in [*selected, WALK])
    )
    built_in = library.built_in(lambda line: not wanted.match(line))
    recordings = library.recordings(settings.recordings, built_in) if settings.recordings else built_in
    named = {proof for entry in entries for proof in entry.proofs if isinstance(proof, str)}
    rules = library.rules(named if settings.only else None)
    scenarios = _with_answers(rules, recordings.scenarios)
    is_shown = not settings.target and not settings.execd
    recorded = recorded_target(recordings.origin.version, recordings.origin.provenance) if is_shown else None
    known = recordings.scenarios | _with_answers(rules, built_in.scenarios)
    claims = list(_claims(entries, settings, [*targets, *filter(None, [recorded])], known, scenarios))
    if settings.contract:
        claims = [claim for claim in claims if not _is_overtaken(claim, router)]
    proofs = {proof.id for claim in claims for proof in claim.proofs}
    in_scope = _Scope(router, selected, narrow=bool(settings.only))
    return Plan(
        settings=settings,
        router=router,
        drift=drift,
        connections=live,
        recorded=recorded,
        provenance=recordings.origin,
        judge=Judge(
            router, oracles, Allowlist(claim.entry for claim in claims if not claim.dormant), recorded
        ),
        harms=harms,
        selected=selected,
        scenarios={name: each for name, each in scenarios.items() if in_scope(each, is_proof=name in proofs)},
        claims=claims,
    )


def _selected(settings: Settings, router: Router, targets: Sequence[Target]) -> list[str]:
    specs = (router.specs[name] for name in router.contract.operations)
    supported = {
        spec.id
        for spec in specs
        if not (spec.withheld and spec.known) and any(spec.id not in target.unsupported for target in targets)
    }
    chosen: set[str] = set()
    for pattern in settings.only:
        named = operations_named(router.contract, pattern, "--only")
        if supported.isdisjoint(named):
            why = router.specs[named[0]].withheld or targets[0].unsupported[named[0]]
            raise CannotRun(f"--only {pattern}: it is never sent ({why})")
        chosen.update(named)
    return sorted(supported & chosen if settings.only else supported)


class _Scope(Struct):
    router: Router
    selected: Collection[str]
    narrow: bool

    def __call__(self, scenario: Scenario, *, is_proof: bool) -> bool:
        if scenario.costly and self.narrow and not is_proof:
            return False
        if (name := subject(scenario)) and not is_proof:
            return name in self.selected
        names = {call.id for call in self.router.calls(scenario)}
        if scenario.origin is Origin.GENERATED and not is_proof:
            return names <= set(self.selected)
        return not names.isdisjoint(self.selected if self.narrow else [*self.selected, *OUTSIDE_CONTRACT])


def _with_answers(rules: Mapping[str, Scenario], recorded: Mapping[str, Scenario]) -> dict[str, Scenario]:
    """A rule that execd was recorded on keeps its own expectations, and gains the answers."""
    scenarios = dict(rules)
    for name, recording in recorded.items():
        rule = rules.get(name)
        if rule is None:
            # The recording of a rule that is gone would hold servers to what it expected.
            scenarios |= {} if recording.origin is Origin.WRITTEN else {name: recording}
        elif rule.setup == recording.setup and library.same_requests(rule, recording):
            steps = [
                replace(step, response=taken.response)
                for step, taken in zip(rule.steps, recording.steps, strict=True)
            ]
            scenarios[name] = replace(
                rule, steps=steps, volatile=sorted({*rule.volatile, *recording.volatile})
            )
    return scenarios


def _claims(
    entries: Sequence[Entry],
    settings: Settings,
    targets: Sequence[Target],
    known: Mapping[str, Scenario],
    scenarios: dict[str, Scenario],
) -> Iterator[Claim]:
    """Adds each proof to `scenarios`. An entry of the user's is always listed, even where it cannot apply."""
    kinds = {target.name: target.kind for target in targets}
    for entry in entries:
        dormant = "" if entry.target in kinds else f"this run has no target called {entry.target}"
        if entry.target == SHIM and settings.dialect == "execd" and entry.file.stem in {"known", "design"}:
            dormant = f"{entry.file.name} is about the py dialect"
        if entry.built_in and (dormant or kinds[entry.target] is Kind.OTHER):
            # execd's faults still tell whose a difference from its recordings is.
            yield from [Claim(entry, [], listed=False)] * (entry.target == EXECD)
            continue
        proofs = []
        for given in entry.proofs:
            if isinstance(given, str) and given not in known:
                cause = f"the proof of {entry.name} is {given}, and no scenario has that id"
                raise CannotRun(f"{entry.file}: {cause}{suggestion(given, known)}")
            proof = known[given] if isinstance(given, str) else given
            # The ledger and saved findings know a scenario by its id alone.
            while scenarios.get(proof.id, proof) != proof:
                proof = replace(proof, id=f"{proof.id}/{entry.name}")
            proofs.append(proof)
            scenarios |= {} if dormant else {proof.id: proof}
        yield Claim(entry, proofs, dormant)


def _is_overtaken(claim: Claim, router: Router) -> bool:
    """A contract other than the lock may allow what a built-in entry excuses. Its user cannot remove that."""
    is_lenience = all(sign.check == "accepts-invalid" for sign in claim.entry.signs)
    calls = (call for proof in claim.proofs for call in router.calls(proof))
    return bool(claim.entry.built_in and claim.proofs and is_lenience) and not any(map(violations, calls))


def _check_signs(entries: Sequence[Entry], router: Router, harms: Collection[str]) -> None:
    """An operation that only the lock has is drift, and no mistake in the allowlist."""
    names = {*router.specs, *lock.built_in().operations, *(spec.id for spec in SPECS)}
    for entry in entries:
        for sign in entry.signs:
            if sign.check not in harms:
                there = ", ".join(sorted(harms))
                raise CannotRun(f"{entry.file}: {entry.name} names the check {sign.check}; there are {there}")
            for name in (
                name for name in sign.operations if name not in names and not fnmatch.filter(names, name)
            ):
                aliased = router.contract.find(name)
                cause = (
                    f"that is an alias; write {aliased.id}"
                    if aliased
                    else "the contract has no such operation"
                )
                cause += "" if aliased else suggestion(name, names)
                raise CannotRun(f"{entry.file}: {entry.name} names {name}: {cause}")
