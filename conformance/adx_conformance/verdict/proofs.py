"""Whether each sign of each allowlist entry still shows."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from adx_conformance.operations.calls import UNKNOWN_ACTION, Router
from adx_conformance.scenarios.scenario import Scenario
from adx_conformance.targets.exchange import Unsent
from adx_conformance.targets.target import EXECD
from adx_conformance.verdict.allowlist import Entry, Match, Sign
from adx_conformance.verdict.judge import Trial
from adx_reports import record


class Claim(Struct, frozen=True):
    entry: Entry
    proofs: Sequence[Scenario]
    # Why this run cannot speak of it.
    dormant: str = ""
    listed: bool = True


class Proofs:
    def __init__(self, claims: Sequence[Claim], router: Router, only: Collection[str] | None) -> None:
        self._claims = [claim for claim in claims if claim.listed]
        self._router = router
        self._only = only
        self._seen: set[Match] = set()
        self._wanted = {proof.id for claim in claims for proof in claim.proofs}
        # By proof and target: why it does not count, or "" if it was played and checked to its end.
        self._played: dict[str, dict[str, str]] = defaultdict(dict)
        self._compared: set[str] = set()

    def add(self, trial: Trial) -> None:
        self._seen.update(match for found in trial.observations for match in found.matches)
        name = trial.scenario.id
        for target, playback in trial.playbacks.items() if name in self._wanted else ():
            gaps = [
                step.reason or "it is not supported" for step in playback.steps if isinstance(step, Unsent)
            ]
            gaps += [step.unchecked for step in trial.steps[target].values() if step.unchecked]
            # A server that fails in a new way has not shown that the old fault is gone.
            gaps += [
                "the server did not answer"
                for step in trial.steps[target].values()
                if step.turn.answer.abandoned
            ]
            self._played[name][target] = next(iter(gaps), "")
            if target != EXECD and playback.finished:
                self._compared.add(name)

    def entries(self, exercised: Mapping[str, Collection[str]], is_whole: bool) -> Iterator[record.Entry]:
        """`exercised` has, for each target, the operations that the run was about and that succeeded."""
        for claim in self._claims:
            entry = claim.entry
            doubts = {
                number: claim.dormant or self._doubt(claim, sign, exercised.get(entry.target, ()), is_whole)
                for number, sign in enumerate(entry.signs)
                if Match(entry.name, number) not in self._seen or not self._is_about(sign)
            }
            stale = [_named(number, entry.signs[number]) for number, doubt in doubts.items() if not doubt]
            is_seen = len(doubts) < len(entry.signs)
            note = "" if is_seen else next(iter(doubts.values()))
            if stale:
                proofs = ", ".join(proof.id for proof in claim.proofs[:3])
                note = (
                    f"nothing shows {'; '.join(stale)}" if is_seen else f"its proof {proofs} does not show it"
                )
            yield record.Entry(
                name=entry.name,
                kind=entry.kind,
                target=entry.target,
                reason=entry.reason.strip(),
                state="stale" if stale else "observed" if is_seen else "skipped",
                note=note,
            )

    def _is_about(self, sign: Sign) -> bool:
        return self._only is None or any(map(sign.covers, [*self._only, UNKNOWN_ACTION]))

    def _doubt(self, claim: Claim, sign: Sign, exercised: Collection[str], is_whole: bool) -> str:
        """Why a sign that did not show may still be true."""
        if sign.intermittent:
            return "it shows only now and then"
        covered = [name for name in self._router.contract.operations if sign.covers(name)]
        is_general = sign.covers(UNKNOWN_ACTION) or sign.check == "setup"
        proofs = [
            proof
            for proof in claim.proofs
            if is_general or any(sign.covers(call.id) for call in self._router.calls(proof))
        ]
        if not is_whole and (is_general or not proofs) and not (covered and set(covered) <= set(exercised)):
            return "out of this run's scope"
        for proof in proofs or claim.proofs:
            played = self._played[proof.id].get(claim.entry.target)
            in_scope = is_whole or any(
                call.id in exercised and sign.covers(call.id) for call in self._router.calls(proof)
            )
            if proofs and (played is None or not in_scope):
                return "its proof was not played on this target" if is_whole else "out of this run's scope"
            if played:
                return f"its proof did not run to its end: {played}"
            # Some faults of execd show only beside another server's answer.
            if (
                claim.entry.target == EXECD
                and sign.check in {"status", "value"}
                and proof.id not in self._compared
            ):
                return "its proof needs a second server"
        return ""


def _named(number: int, sign: Sign) -> str:
    return (
        f"its sign {number + 1} ({sign.check} {' '.join(sign.pointers)}".rstrip()
        + f" in {', '.join(sign.operations)})"
    )
