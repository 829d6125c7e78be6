"""Hooks that put stock Schemathesis under the gate's confinement, and note what it finds.

Requests pass through the gate's binder, so they also name files, commands and environments that exist.
Generation, phases and checks stay Schemathesis's own.
"""

import atexit
import base64
import json
import os
import re
import time
from functools import cache
from itertools import count
from pathlib import Path
from random import Random
from urllib.parse import parse_qsl, unquote

import requests
import schemathesis
from msgspec import UNSET
from schemathesis.core import NOT_SET, NotSet

from adx_conformance.contract.load import load
from adx_conformance.generation.binding import Binder
from adx_conformance.generation.cases import Case
from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import UNKNOWN_ACTION, Router
from adx_conformance.operations.spec import Area, Requires
from adx_conformance.scenarios import tree
from adx_conformance.scenarios.scenario import ENVIRONMENTS, OWN, ROOT, ROOT_GROWTH, Request, invoke
from adx_conformance.targets import confinement
from adx_conformance.targets.translation import Translation
from adx_conformance.values import pointers

# The shim itself. Fixtures are made there, out of reach of any planted fault.
SHIM, TOKEN = os.environ["STOCK_SHIM"], os.environ["STOCK_TOKEN"]
# One id in this many names nothing, so that error answers are checked too.
ABSENT_EVERY = 5
# Each environment is a process, and Schemathesis deletes none of those that it creates.
KEPT_ENVIRONMENTS = 4
START = invoke("process.start", command_id="job", command=vocabulary.SLOW, want_stdin=True).request

router, session, serial, created = Router(load([])), requests.Session(), count(), []
tally = {"exchanges": 0, "unsent": 0, "hook_seconds": 0.0, "failures": []}
atexit.register(lambda: Path(os.environ["STOCK_TALLY"]).write_text(json.dumps(tally)))


def send(request):
    body = None if request.json is UNSET else request.json
    headers = {"X-Auth": TOKEN, **request.headers}
    answer = session.request(request.method, SHIM + request.path, json=body, headers=headers, timeout=60)
    answer.raise_for_status()
    return answer.json()


def make(path, field, headers=None):
    return json.loads(base64.b64decode(send(Request(path=path, json={}, headers=headers or {}))["data"]))[
        field
    ]


@cache
def environment():
    return make(ENVIRONMENTS, "environmentId")


def snapshot():
    headers = {"X-ADX-Request-ID": f"snapshot-{next(serial)}"}
    return make(f"{ENVIRONMENTS}/{environment()}/snapshots", "snapshotId", headers)


@cache
def workspace(name):
    """One operation's binder, with a fixture tree, a running command and a shell of its own."""
    number = next(serial)
    root = f"/tmp/{number:0{ROOT_GROWTH - 1}}/ws"
    translation = Translation(root, f"stock{os.getpid()}-{number}-", TOKEN, router.full_path, SHIM)
    translation.learn(OWN, environment())
    setup = f"mkdir -p {ROOT} && cd {ROOT} || exit 1\n{tree.command(tuple(tree.TREE))}"
    fixtures = [invoke("process.exec", cmd=setup).request]
    fixtures += [START] * name.startswith("process.")
    fixtures += [invoke("shell.create", session_id="job").request] * name.startswith("shell.")
    for request in fixtures:
        send(translation.real_request(request))
    operation = router.contract.find("process.exec" if name == UNKNOWN_ACTION else name)
    return Binder(router, operation, Random(name)), translation


def operation_name(case):
    name = case.operation.definition.raw["operationId"]
    if router.contract.find(name):
        return name
    action = router.contract.find(str(pointers.resolve(case.body, "/action")))
    return action.id if action and action.actions else UNKNOWN_ACTION


def existing(name, translation):
    """The things that this request is to act on."""
    spec = router.specs[name]
    if (spec.area is Area.LIFECYCLE or name == "runtimeHealth") and next(serial) % ABSENT_EVERY == 0:
        return {"environmentId": "@absent"}
    if name == "deleteEnvironment":
        translation.learn("@doomed", make(ENVIRONMENTS, "environmentId"))
        return {"environmentId": "@doomed"}
    if spec.requires in {Requires.SNAPSHOT, Requires.PROTECTED_SNAPSHOT}:
        translation.learn("@snapshot", snapshot())
        return {"snapshotId": "@snapshot"}
    if name in {"process.start", "shell.create"}:
        return {}
    return {"command_id": "job", "session_id": "job", "instance_id": OWN}


def confine(case):
    name = operation_name(case)
    binder, translation = workspace(name)
    body = UNSET if isinstance(case.body, NotSet) or name == "uploadFile" else case.body
    malformed = body.hex() if isinstance(body, bytes) else None
    raw = Case(query=dict(case.query or {}), headers=dict(case.headers or {}), body=body, malformed=malformed)
    step = binder.step(raw, pid_from=0, **existing(name, translation))
    if breach := confinement.breach(router, step, [router.call(START)]):
        raise ValueError(f"outside the confinement: {breach}")
    request = translation.real_request(step.request)
    case.path_parameters = {key: unquote(value) for key, value in router.call(request).path_ids.items()}
    case.query = dict(parse_qsl(request.path.partition("?")[2], keep_blank_values=True))
    # Schemathesis tries wrong credentials on purpose.
    credentials = {
        key: value for key, value in raw.headers.items() if key.lower() in {"x-auth", "authorization"}
    }
    case.headers = request.headers | credentials
    if request.body_hex is not None:
        case.body = bytes.fromhex(request.body_hex)
    else:
        case.body = NOT_SET if request.json is UNSET else request.json


@schemathesis.hook
def before_call(context, case, kwargs):
    started = time.monotonic()
    tally["unsent"] += 1
    while len(created) > KEPT_ENVIRONMENTS:
        session.delete(f"{SHIM}{ENVIRONMENTS}/{created.pop(0)}", headers={"X-Auth": TOKEN}, timeout=60)
    confine(case)
    tally["unsent"] -= 1
    tally["hook_seconds"] += time.monotonic() - started


@schemathesis.hook
def after_call(context, case, response):
    tally["exchanges"] += 1
    if operation_name(case) == "createEnvironment" and response.status_code < 300:
        listed = send(Request(method="GET", path="/api/instances"))["items"]
        created.extend({item["id"] for item in listed} - {environment(), *created})


@schemathesis.hook
def after_network_error(context, case, request):
    tally["failures"].append(f"{operation_name(case)}: no answer")


@schemathesis.hook
def filter_failure(context, failure, case, response):
    """Tell failures apart by action and invalid field, which is finer than its own report."""
    place = "/".join(map(str, getattr(failure, "schema_path", ())))
    place += "".join(re.findall("Invalid component: (.*)", failure.message))
    tally["failures"].append(
        f"{operation_name(case)}: {failure.title}, {response.status_code} {place}".strip()
    )
    return True
