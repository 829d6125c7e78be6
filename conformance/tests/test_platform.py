"""The gate on an ADX platform. A front stands in for the gateway, and our shim for the execd behind it."""

import asyncio
import os
from functools import partial

import pytest

from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.scenario import (
    ENVIRONMENTS,
    Answer,
    Need,
    Origin,
    Request,
    Scenario,
    Step,
    invoke,
    manage,
)
from gateway import KEY, OnExecd, OnShim, running_gateway
from live_servers import expecting, gate, only, played

IMAGE = "team/base"
CREATE = Scenario(id="create", steps=[manage("POST", "/environments", makes="@made", name="mine")])


@pytest.fixture
def front(execd_dialect, tmp_path, monkeypatch):
    monkeypatch.setenv("ADX_TOKEN_EXECD", KEY)
    with running_gateway(partial(OnShim, execd_dialect), tmp_path) as gateway:
        yield gateway
        assert not gateway.environments


def plan_for(front, **options):
    return make_plan(
        Settings(target=(f"execd={front.url}",), ca_file=front.certificate, image=IMAGE, **options)
    )


def steps(outcome):
    counted = (each["coverage"]["execd"]["outcomes"] for each in outcome.record["operations"])
    return [name for outcomes in counted for name, count in outcomes.items() for _ in range(count)]


def assert_passed(plan, *scenarios):
    """Each is a scenario, or the id of a built-in one."""
    chosen = [plan.scenarios[each] if isinstance(each, str) else each for each in scenarios]
    outcome = played(plan, *chosen)
    assert (outcome.record["findings"], outcome.record["problems"]) == ([], [])
    assert steps(outcome) == ["passed"] * sum(len(scenario.steps) for scenario in chosen)
    assert outcome.record["targets"][0]["detail"].startswith("ADX platform")


def test_the_watch_is_spoken_to_first(front):
    assert_passed(plan_for(front), "sockets/watch", "sockets/a-gateway-says-ready-and-names-the-environment")


def test_nothing_counts_on_the_directory_or_the_variables_of_a_create(front):
    plan = plan_for(front)
    needy = [each for each in plan.scenarios.values() if {Need.CWD, Need.VARIABLES} & set(each.needs)]
    outcome = played(plan, *needy)
    assert len(needy) > 10
    assert set(steps(outcome)) == {"skipped"}
    assert [body.keys() for body in front.creates] == [{"name", "image"}]


def test_request_ids_are_the_gateways(front):
    count = invoke("process.exec", cmd="printf . >>/tmp/ws/runs; cat /tmp/ws/runs").request.json
    in_body = Step(request=Request(json=count | {"requestId": "body"}))
    in_header = Step(request=Request(json=count, headers={"X-ADX-Request-ID": "header"}))
    both = Request(path=ENVIRONMENTS, json={}, headers={"X-ADX-Request-ID": "one", "X-Request-Id": "other"})
    runs = zip([in_body, in_body, in_header, in_header], [".", "..", "...", "..."], strict=True)
    assert_passed(
        plan_for(front),
        Scenario(id="replays", steps=[expecting(step, stdout=dots) for step, dots in runs]),
        Scenario(id="echo", steps=[Step(request=both, makes="@made")]),
    )


def test_a_running_name_may_be_created_again_and_the_gateways_own_errors_are_text(front):
    assert_passed(
        plan_for(front),
        "environments/a-retried-create-makes-one",
        "environments/deleted-is-gone",
        "environments/deleted-is-gone-for-every-route",
        "routing/a-wrong-token-is-refused",
        "routing/a-bearer-token-is-taken",
    )


def test_the_gateway_refuses_a_deadline_that_execd_was_recorded_to_ignore(front):
    request = Request(method="GET", path="/healthz", headers={"X-ADX-Processing-Timeout-Ms": "0"})
    healthy = Answer(status=200, headers={"content-type": "application/json"}, json={"status": "ok"})
    steps = [Step(request=request, response=healthy)]
    assert_passed(plan_for(front), Scenario(id="deadline", origin=Origin.GENERATED, steps=steps))


def test_a_create_may_take_longer_than_an_answer(front):
    front.after_create = lambda request, body: asyncio.sleep(3.2 * body["name"].endswith("mine"))
    assert_passed(plan_for(front, answer_timeout=3), CREATE)


def test_a_create_with_no_answer_is_cleaned_up_under_its_namespace(front):
    async def hang_up(request, body):
        if body["name"].endswith("mine"):
            request.transport.abort()

    front.after_create = hang_up
    named = Scenario(
        id="named", steps=[manage("POST", "/environments", makes="@made", name="mine", namespace="team")]
    )
    outcome = played(plan_for(front), CREATE, named)
    assert [finding["check"] for finding in outcome.new] == ["dropped"]


@pytest.mark.parametrize(
    "body", [{}, {"image": ""}, {"rootfs": {}}, {"snapshotId": ""}, {"rootfs": {"readonly": True}}]
)
def test_a_create_that_names_no_source_gets_the_image(front, body):
    outcome = played(
        plan_for(front), Scenario(id="a", steps=[manage("POST", "/environments", makes="@made", **body)])
    )
    coverage = outcome.operation("createEnvironment")["coverage"]["execd"]
    assert coverage["succeeded"] == coverage["valid"]


def test_what_keeps_a_run_from_starting_is_named(front, tmp_path, monkeypatch):
    def problem(url, *options):
        outcome = gate(f"--target=execd={url}", *only("file.stat"), *options, out=tmp_path / "out")
        assert outcome.code == 2
        return " ".join(outcome.record["problems"])

    trusting = "--ca-file", front.certificate
    assert "give its https:// address" in problem(front.plain_url)
    assert "CERTIFICATE_VERIFY_FAILED" in problem(front.url)
    assert "give --image" in problem(front.url, *trusting)
    monkeypatch.setenv("ADX_TOKEN_EXECD", "another-key")
    assert "check the token in ADX_TOKEN_EXECD" in problem(front.url, *trusting, "--image", IMAGE)


if binary := os.environ.get("ADX_TEST_EXECD"):

    def test_a_whole_run_with_a_real_execd_behind_the_front(bubblewrap, router, tmp_path, monkeypatch):
        monkeypatch.setenv("ADX_TOKEN_EXECD", KEY)
        inside = (
            name for name, each in router.contract.operations.items() if each.path.startswith("/direct/")
        )
        supported = ",".join([*inside, "watchCommands", "createEnvironment", "deleteEnvironment"])
        with running_gateway(partial(OnExecd, binary), tmp_path) as front:
            options = f"--target=execd={front.url}", "--ca-file", front.certificate, "--image", IMAGE
            outcome = gate(*options, "--supports", supported, out=tmp_path / "out")
            assert not front.environments
        # The API server's source takes an empty request id for none, which the contract forbids.
        found = [(finding["check"], finding["pointers"]) for finding in outcome.new]
        assert found == [("accepts-invalid", ["/header/X-Request-Id"])], outcome.text
        assert not outcome.entries("stale")
        assert {each["state"] for each in outcome.record["operations"]} <= {"exercised", "not-implemented"}
