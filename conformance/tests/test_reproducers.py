"""The commands that a finding prints, pasted into a shell."""

import asyncio
import base64
import json
import os
import subprocess
import urllib.request
from types import SimpleNamespace

import pytest
from aiohttp import web
from msgspec.structs import replace

from adx_conformance.run.plan import make_plan
from adx_conformance.run.runner import running
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.scenario import (
    ROOT,
    UUID_HEAD,
    Request,
    Scenario,
    Step,
    invoke,
    manage,
    upload,
)
from adx_conformance.verdict.reproducer import script
from canned import TARGETS
from live_servers import expecting, gate, only, played, serving

ODD = 'it\'s "$HOME" `id` \\n %s ! __WS__ é\n😀'
# Each ends in a step that expects something else than what is right, which the script must show.
SCENARIOS = {
    "a setup": (
        Scenario(
            id="a",
            tree=["a.py"],
            setup="cat a.py a.py >twice",
            steps=[invoke("file.read", path=f"{ROOT}/twice")],
        ),
        {"data": "print('a')\n" * 2},
    ),
    "a bound pid": (
        Scenario(
            id="b",
            steps=[
                invoke("process.start", command="exit 3"),
                replace(invoke("process.wait", pid=0, timeout=20), bind={"/json/args/pid": "/0/json/pid"}),
            ],
        ),
        {"exit_code": 3},
    ),
    "a bound id": (
        Scenario(
            id="c",
            steps=[
                invoke("process.start", command="exit 4"),
                replace(
                    invoke("process.wait", command_id="", timeout=20),
                    bind={"/json/args/command_id": "/0/json/command_id"},
                ),
            ],
        ),
        {"exit_code": 4},
    ),
    "an environment": (
        Scenario(
            id="d",
            steps=[
                manage("POST", "/environments", makes="@made", env={"MINE": "made"}),
                Step(
                    request=replace(
                        invoke("process.exec", cmd="printf $MINE").request, path="/direct/@made/invoke"
                    )
                ),
            ],
        ),
        {"stdout": "made"},
    ),
    "a binary body": (
        Scenario(
            id="e",
            steps=[
                upload(f"path={ROOT}/bytes", bytes(range(256)) + b"__RUN__-"),
                invoke("file.read", path=f"{ROOT}/bytes", binary=True),
            ],
        ),
        {"data": (bytes(range(256)) + b"__RUN__-").hex()},
    ),
    "text that a shell would act on": (
        Scenario(
            id="f",
            steps=[
                invoke("file.write", path=f"{ROOT}/odd", data=ODD),
                invoke("file.read", path=f"{ROOT}/odd"),
            ],
        ),
        {"data": ODD},
    ),
    "a body too long for an argument": (
        Scenario(id="g", steps=[invoke("file.write", path=f"{ROOT}/long", data="a" * 200_000)]),
        {"size": 200_000},
    ),
}


def pasted(text, server, shell="sh"):
    """The status and body of the answer that the finding is about."""
    variables = {"PATH": os.environ["PATH"], "ADX_TOKEN": server.token}
    done = subprocess.run([shell], input=text.encode(), env=variables, capture_output=True, timeout=60)
    assert done.stderr == b""
    head, _, body = done.stdout.rpartition(b"HTTP/1.1 ")[2].partition(b"\r\n\r\n")
    return int(head[:3]), json.loads(body)


def environments(shim):
    request = urllib.request.Request(f"{shim.url}/api/instances", headers={"X-Auth": shim.token})
    return {item["id"] for item in json.load(urllib.request.urlopen(request))["items"]}


@pytest.fixture(scope="module")
def plan(shim):
    return make_plan(Settings(shim=shim.url, shim_token=shim.token))


@pytest.mark.parametrize(("scenario", "right"), SCENARIOS.values(), ids=SCENARIOS)
def test_a_script_sends_all_that_the_finding_needs_and_cleans_up(bubblewrap, shim, plan, scenario, right):
    *earlier, last = scenario.steps
    before = environments(shim)
    (finding,) = played(
        plan, replace(scenario, steps=[*earlier, expecting(last, **dict.fromkeys(right, 0))])
    ).new
    assert finding["curl"].isascii()
    assert shim.token not in finding["curl"]
    status, answer = pasted(finding["curl"], shim, "bash" if len(earlier) else "sh")
    assert (status, {key: answer.get(key) for key in right}) == (200, right)
    assert environments(shim) == before


def test_the_script_in_the_terminal_shows_the_bug_until_it_is_fixed(small, tmp_path):
    small.switch("rename-missing-crashes")
    outcome = gate(small.target, *only("file.rename"), out=tmp_path)
    text = outcome.text[outcome.text.index("ADX_URL=") : outcome.text.index("\n\nReproduce:")]
    assert text.strip() == (tmp_path / "findings" / f"{outcome.new[0]['id']}.sh").read_text().strip()
    assert pasted(text, small)[0] == 500
    small.switch()
    assert pasted(text, small)[0] == 404


@pytest.mark.parametrize("part", ["json", "result"])
def test_a_script_escapes_what_it_binds_into_a_query(router, part):
    page = {"nextPageToken": "a+b/c=&d,e} %41#é"}

    async def answer(request):
        inner = base64.b64encode(json.dumps(page, ensure_ascii=False).encode()).decode()
        body = {"json": page, "result": {"code": 200, "data": inner}}[part] | {"query": dict(request.query)}
        return web.Response(text=json.dumps(body, ensure_ascii=False).replace("b/c", "b\\/c"))

    first = Step(request=Request(method="GET", path="/api/instances"))
    steps = [first, replace(first, bind={"/query/pageToken": f"/0/{part}/nextPageToken"})]
    with serving(answer) as url:
        text = script(Scenario(id="pages", steps=steps), 1, replace(TARGETS["mine"], url=url), router)
        _, said = pasted(text, SimpleNamespace(token="none"))
    assert said["query"] == {"pageToken": page["nextPageToken"]}


def test_a_volume_is_removed_when_the_run_is_interrupted(bubblewrap, shim, plan):
    def volumes(verb):
        headers = {"X-Abx-Connection": '{"provider": "yr"}'}
        body = {"input": {"name": f"{UUID_HEAD}000000000001"} if verb != "list" else {}, "confirm": True}
        return Request(path=f"/v1/providers/yr/commands/volumes.{verb}", headers=headers, json=body)

    steps = [Step(request=volumes("create")), invoke("process.exec", cmd="sleep 30")]

    async def interrupted():
        async with running(plan) as runner:

            async def is_there():
                return (
                    b"000000000001" in (await plan.targets[0].running.client.send(volumes("list"), 10)).body
                )

            attempt = asyncio.create_task(runner.attempt(Scenario(id="volume", steps=steps)))
            async with asyncio.timeout(20):
                while not await is_there():
                    await asyncio.sleep(0.02)
            attempt.cancel()
            await asyncio.wait([attempt])
            return await is_there()

    assert not asyncio.run(interrupted())
