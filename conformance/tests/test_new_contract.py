"""A contract that the harness has never seen, on a made-up server that keeps it."""

import json

import jsonschema_rs
import pytest
import yaml

from adx_conformance.operations.catalogue import SPECS
from adx_conformance.operations.roles import Role
from adx_conformance.operations.spec import Area, Names, OperationSpec, Requires
from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.scenario import invoke
from fault_proxy import Edit, Fault, planted, pretend
from live_servers import carried_out, expecting


def closed(required=(), **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


DONE = closed(["done"], done={"type": "boolean"})
ACTIONS = {
    "system.ping": closed(),
    "system.resize": closed(["rows"], rows={"type": "integer", "minimum": 3, "maximum": 500}),
    "system.label": closed(["label"], label={"type": "string", "pattern": "^[a-z]{4,12}$"}),
    "system.serial": closed(["serial"], serial={"type": "string", "pattern": "^Z[0-9]Q$"}),
    "system.plan": closed(["plan"], plan=ref("First")),
    "file.touch": closed(["where"], where={"type": "string", "minLength": 1}),
}
CYCLE = "First", "Second", "Third"
ANSWERS = {"200": {"description": "Done.", "content": {"application/json": {"schema": DONE}}}}
ANSWERS["4XX"] = {"$ref": "#/components/responses/RuntimeError"}
ENDPOINTS = {
    "/direct/{environmentId}/uptime": {
        "get": {
            "operationId": "getUptime",
            "parameters": [{"$ref": "#/components/parameters/InstanceId"}],
            "responses": ANSWERS,
        }
    },
    "/api/environment/v1/shutdown": {"post": {"operationId": "shutDown", "responses": ANSWERS}},
}


@pytest.fixture(scope="module")
def plane(shared):
    document = yaml.load((shared / "contract/pinned/data-plane.yaml").read_text(), yaml.CSafeLoader)
    schemas = document["components"]["schemas"]
    schemas |= {name: closed(**{other.lower(): ref(other) for other in CYCLE}) for name in CYCLE}
    schemas["Done"] = DONE
    schemas["InvokeResult"]["anyOf"].append(ref("Done"))
    for action, args in ACTIONS.items():
        schemas[action] = closed(["action", "args"], action={"type": "string", "enum": [action]}, args=args)
        schemas[action]["x-adx-result-schema"] = ref("Done")["$ref"]
        schemas["InvokeRequest"]["oneOf"].append(ref(action))
    exists = schemas["FileExistsRequest"]["properties"]
    exists["args"] = closed(
        ["path"], **schemas["FilePathArgs"]["properties"], kind={"enum": ["any", "every"]}
    )
    document["paths"] |= ENDPOINTS
    return document


@pytest.fixture
def run(plane, shared, shim, one_recording, tmp_path):
    """The outcome, and the valid requests that reached the server's new parts."""
    (tmp_path / "data-plane.json").write_text(json.dumps(plane))
    contract = str(tmp_path / "data-plane.json"), str(shared / "contract/pinned/environment.yaml")
    names = {action: action for action in ACTIONS} | {"file.exists": "FileExistsRequest"}
    validators = {
        action: jsonschema_rs.Draft202012Validator(ref(name) | {"components": plane["components"]})
        for action, name in names.items()
    }
    taken = []

    def serve(x):
        if x.url.path.endswith("/uptime"):
            return pretend({"done": True}).apply(x)
        validator, action = validators[x.body["action"]], x.body["action"]
        has_bad_header = not 0 < len(x.sent.get("X-ADX-Request-ID", "id")) <= 128
        if has_bad_header or not validator.is_valid(x.body):
            return pretend({"error": "invalid"}, 400).apply(x)
        taken.append(json.loads(x.upload))
        if action == "file.exists":
            return x.args.pop("kind", None)
        # The one bug: a file is not made in a directory that has yet to be made.
        is_touch = action == "file.touch" and "/new/" not in x.args["where"]
        command = 'test -e "$F" || : >"$F"' if is_touch else "true"
        variables = {"F": x.args["where"].replace("\0", "")} if is_touch else {}
        x.body = {"action": "process.exec", "args": {"cmd": command, "envs": variables}}
        return None

    def answer(x):
        if x.ok and x.asked.body["action"] in ACTIONS:
            failed = x.result["exit_code"] or "\0" in x.asked.args.get("where", "")
            x.status, x.result = (400, {"error": "cannot"}) if failed else (200, {"done": True})

    def run_on(*only, specs=SPECS):
        server = Fault(
            "new", "invoke routing", "none", Edit("request", serve), Edit("answer", answer), invalid_too=True
        )
        with planted(shim, server) as proxy:
            options = {"contract": contract, "base": contract, "only": only, "recordings": one_recording[1]}
            plan = make_plan(Settings(shim=proxy.url, shim_token=shim.token, **options), specs)
            return carried_out(plan), taken

    return run_on


def test_what_is_new_is_fuzzed_from_its_schema_or_fails_the_run(run):
    outcome, taken = run("system.*", "file.exists", "getUptime", "shutDown")
    states = {
        each["id"]: each["state"] for each in outcome.record["operations"] if each["state"] != "skipped"
    }
    fuzzed = "system.ping", "system.resize", "system.label", "system.plan", "file.exists"
    assert {name: state for name, state in states.items() if state != "not-implemented"} == {
        **dict.fromkeys([*fuzzed, "getUptime"], "exercised"),
        # No harmless word fits its pattern.
        "system.serial": "not-exercised",
        "shutDown": "never-sent",
    }
    assert (outcome.code, outcome.new, outcome.entries("stale") - {"empty-request-id"}) == (1, [], set())
    assert "it changes the server" in outcome.operation("shutDown")["note"]
    assert any("no harmless value fits /args/serial" in gap["reason"] for gap in outcome.record["unchecked"])
    assert all(outcome.operation(name)["coverage"]["py"]["invalid"] > 5 for name in fuzzed)
    assert {body.get("args", {}).get("kind") for body in taken if body["action"] == "file.exists"} == {
        None,
        "any",
        "every",
    }
    assert {body["args"]["rows"] for body in taken if body["action"] == "system.resize"} >= {3, 500}
    assert any(body["args"]["plan"] for body in taken if body["action"] == "system.plan")


def test_a_new_action_is_one_record(run):
    touch = OperationSpec(
        id="file.touch",
        area=Area.FILES,
        requires=Requires.FILES,
        changes_state=True,
        roles={"where": Role.PATH},
        names=Names.NEW,
        shown_by=lambda args: [expecting(invoke("file.exists", path=args["where"]), exists=True)],
    )
    outcome, taken = run("file.touch", specs=[*SPECS, touch])
    (finding,) = outcome.new
    assert (finding["operation"], finding["harm"]) == ("file.touch", "lost data")
    assert outcome.operation("file.touch")["coverage"]["py"]["succeeded"] > 20
    places = [body["args"]["where"] for body in taken if body["action"] == "file.touch"]
    assert all(place.startswith("/tmp/tmp") and "/ws" in place for place in places)
