"""Judging answers that no server gave."""

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.oracles.registry import ORACLES
from adx_conformance.scenarios.scenario import Answer, Origin, Scenario
from adx_conformance.targets.exchange import recorded
from adx_conformance.targets.target import AS_DESIGNED, LIKE_EXECD, Kind, Target
from adx_conformance.verdict import allowlist
from adx_conformance.verdict.judge import Judge

TARGETS = {
    "py": Target(name="py", kind=Kind.SHIM, authorities=AS_DESIGNED),
    "execd": Target(name="execd", kind=Kind.EXECD, authorities=LIKE_EXECD),
    "mine": Target(name="mine", kind=Kind.OTHER, authorities=frozenset({"contract"})),
}
JSON = {"content-type": "application/json"}


def enveloped(**result):
    return 200, {"code": 200, "message": "", "data": ""}, result


def created(name):
    return enveloped(environmentId=name, status="running", requestId="r")


def _answer(status, body, result=UNSET):
    headers = JSON if result is UNSET else JSON | {"x-request-id": "r"}
    return Answer(status=status, headers=headers, json=body, result=result)


def judging(router):
    """The judgement when the named targets give these (status, body[, result]) to these steps."""
    judge = Judge(router, ORACLES, allowlist.Allowlist(allowlist.load()), None)

    def judged(steps, origin=Origin.WRITTEN, tree=(), quiet=False, **answers):
        scenario, playbacks = (
            Scenario(id="test", origin=origin, steps=steps, tree=list(tree), quiet=quiet),
            {},
        )
        calls = router.calls(scenario)
        for name, given_answers in answers.items():
            answered = [
                replace(step, response=_answer(*given))
                for step, given in zip(steps, given_answers, strict=True)
            ]
            playbacks[TARGETS[name]] = recorded(replace(scenario, steps=answered), calls, router)
        return judge.judge(scenario, calls, playbacks)

    return judged
