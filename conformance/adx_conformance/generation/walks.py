"""Random walks over all the file operations, through pauses and snapshots, to the end of an environment."""

from collections.abc import Collection, Iterator, Sequence
from random import Random

from msgspec.structs import replace

from adx_conformance.generation.scripts import LISTING, Cases, Script
from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Router
from adx_conformance.operations.spec import Requires
from adx_conformance.scenarios.scenario import (
    OWN,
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

WALK = "sequence"
WALKS, LENGTH = 8, 24


def walks(router: Router, cases: Sequence[Cases], scope: Collection[str], seed: str) -> Iterator[Scenario]:
    """Half of them have an environment of their own."""
    random = Random(f"{seed}/{WALK}")
    pool = [each for each in cases if each.binder.spec.requires is Requires.FILES and each.binder.spec.known]
    for number in range(WALKS if pool else 0):
        script = Script(router, random)
        delete = manage("DELETE", f"/environments/{OWN}")
        lives = number % 2 == 1 and router.call(delete.request).id in scope
        for index in range(LENGTH):
            chosen = random.choice(pool)
            script.add(chosen.binder, random.choice(chosen.valid), valid=True)
            if lives and number % 4 == 3 and index % 4 == 3:
                steps = _interruption(next(script.numbers), random)
                script.steps += steps * all(router.call(step.request).id in scope for step in steps)
        script.steps += [replace(LISTING, probe=False)] * (router.call(LISTING.request).id in scope)
        if lives:
            script.needs.add(Need.UNSHARED)
            script.steps += [delete, LISTING, delete]
        yield script.scenario(f"{WALK}/{seed}-{number}")


def _interruption(number: int, random: Random) -> list[Step]:
    """One step of the lifecycle, which the files must come through."""
    pause, resume, reload = (
        manage("POST", f"/environments/{OWN}/{verb}", f"{verb}-{number}")
        for verb in ("pause", "resume", "reload")
    )
    change = invoke("file.write", path=f"{ROOT}/changed-{number}", data="after")
    cloning = [
        manage("POST", f"/environments/{OWN}/snapshots", f"snapshot-{number}", "@snapshot"),
        change,
        manage("POST", "/environments", makes="@clone", snapshotId="@snapshot"),
        replace(LISTING, request=replace(LISTING.request, path="/direct/@clone/invoke")),
        manage("DELETE", "/snapshots/@snapshot", f"drop-{number}"),
    ]
    return random.choice(
        [[pause, LISTING], [pause, resume, LISTING], [pause, resume, change, reload, LISTING], cloning]
    )


def round_trips(router: Router, scope: Collection[str], seed: str) -> Iterator[Scenario]:
    """Bodies of a size that no drawn case has."""
    path, content = f"{ROOT}/large", vocabulary.LARGE_CONTENT
    download = Step(request=Request(method="GET", path=f"/download?path={path}"))
    for first, second in (
        (invoke("file.write", path=path, data=content), invoke("file.read", path=path)),
        (upload(f"path={path}", content.encode()), download),
    ):
        if (name := router.call(first.request).id) in scope:
            steps = [first, replace(second, probe=True)]
            yield Scenario(id=f"generated/{name}/large-{seed}", origin=Origin.GENERATED, steps=steps)


def subject(scenario: Scenario) -> str | None:
    """The operation that a generated scenario is about. A walk is about them all."""
    name = scenario.id.removeprefix("generated/").partition("/")[0]
    return name if scenario.origin is Origin.GENERATED and name != WALK else None
