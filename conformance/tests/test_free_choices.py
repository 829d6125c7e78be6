"""Where the contract is silent a server may choose, and is still held to what follows from its choice."""

import pytest

from adx_conformance.scenarios.scenario import Expectation, Origin, Request, Step, invoke, upload
from adx_conformance.scenarios.tree import MODIFIED

REFUSED = 422, {"error": "no"}
LIST = invoke("file.list", path="/tmp/ws")


@pytest.fixture
def wrong(trial):
    """The steps at which a generated scenario on the file `a/z` finds these answers wrong."""

    def steps_of(*pairs, target="mine", tree=("a", "a/z")):
        steps, answers = zip(*pairs, strict=True)
        return {found.step for found in trial(list(steps), Origin.GENERATED, tree, **{target: answers}).new}

    return steps_of


def entry(path, kind="file", size=1):
    named = {"name": path.rpartition("/")[2], "path": f"/tmp/ws/{path}"}
    return named | {
        "type": kind,
        "size": size,
        "permissions": "644" if kind == "file" else "755",
        "modified_time": MODIFIED,
    }


def listing(*directories):
    return 200, {"entries": [entry(name, "dir") for name in directories], "error": None}


def data(text):
    return 200, {"data": text, "error": None}


def test_hex_may_be_in_capitals_except_on_the_shim(wrong):
    read = invoke("file.read", path="/tmp/ws/a/z", binary=True)
    assert wrong((read, data("7A"))) == set()
    assert wrong((read, data("7B"))) == wrong((read, data("7A")), target="py") == {0}
    assert wrong((invoke("file.read", path="/tmp/ws/a/z"), data("Z"))) == {0}


def test_a_refused_write_may_leave_its_parents_and_nothing_else(wrong):
    write = invoke("file.write_chunk", path="/tmp/ws/new/f", data="00", offset=3), REFUSED
    assert wrong(write, (LIST, listing("a"))) == wrong(write, (LIST, listing("a", "new"))) == set()
    assert wrong(write, (LIST, listing("a", "other"))) == wrong(write, (LIST, listing("new"))) == {1}
    for path, steps in ("new", set()), ("new/f", {1}):
        assert wrong(write, (invoke("file.exists", path=f"/tmp/ws/{path}"), (200, {"exists": True}))) == steps


def test_a_rename_may_make_parents_and_has_then_moved_the_file(wrong):
    rename = invoke("file.rename", old_path="/tmp/ws/a/z", new_path="/tmp/ws/new/z")
    moved, read = (200, entry("new/z") | {"error": None}), invoke("file.read", path="/tmp/ws/new/z")
    assert wrong((rename, moved), (read, data("z"))) == wrong((rename, REFUSED), (read, REFUSED)) == set()
    assert wrong((rename, moved), (read, REFUSED)) == wrong((rename, REFUSED), (read, data("z"))) == {1}
    assert wrong((rename, moved), target="py") == {0}


def test_a_path_through_a_link_may_be_answered_with_the_real_one(wrong):
    real, tree = (200, entry("a/z") | {"error": None}), ("a", "a/z", "a/again")
    stat = invoke("file.stat", path="/tmp/ws/a/again/z")
    assert wrong((stat, real), tree=tree) == set()
    assert wrong((stat, (200, real[1] | {"size": 2})), tree=tree) == {0}


def test_a_commit_may_be_retried_but_not_made_of_nothing(wrong):
    part = upload("path=/tmp/ws/f&uploadId=u", b"x"), (200, {})
    commit = Step(request=Request(path="/upload/commit?path=/tmp/ws/f&uploadId=u")), (200, {})
    read = invoke("file.read", path="/tmp/ws/f")
    assert wrong(part, commit, commit, (read, data("x"))) == set()
    assert wrong(part, commit, commit, (read, data(""))) == {3}
    assert wrong(commit) == {0}


def test_only_an_environment_that_is_gone_may_be_unavailable(wrong):
    error = {"message": "", "retry": "never", "outcome": "not_started", "requestForwarded": False}
    unavailable = 503, {"error": error | {"code": "ENV_UNAVAILABLE"}}
    absent, own = (
        Step(request=Request(method="GET", path=f"{at}/healthz")) for at in ("/direct/@absent", "")
    )
    assert wrong((absent, unavailable)) == set()
    assert wrong((own, unavailable)) == wrong((absent, (503, {"error": "down"}))) == {0}
    assert wrong((invoke("file.read", path="/tmp/ws/absent"), unavailable)) == {0}


def test_the_error_in_a_record_is_no_failure_of_the_request(trial):
    record = {
        "command_id": "c",
        "pid": 7,
        "cmd": "",
        "status": "TIMED_OUT",
        "running": False,
        "state_version": 1,
    }
    record |= {"stdout": "", "stderr": "", "exit_code": None, "exit_signal": 9, "error": "out of time"}
    get = Step(
        request=invoke("process.get", command_id="c").request,
        expect=Expectation(json={"status": "TIMED_OUT"}),
    )
    assert trial([get], mine=[(200, record)]).new == []


def test_a_page_token_may_be_anything_that_leads_on(trial):
    def page(token):
        return 200, {"items": [], "nextPageToken": token}

    first = Step(request=Request(method="GET", path="/api/instances?pageSize=1"))
    steps = [first, Step(request=first.request, bind={"/query/pageToken": "/0/json/nextPageToken"})]
    for following, places in ("c", []), ("", []), ("a&b/=", ["/nextPageToken"]):
        found = trial(steps, mine=[page("a&b/="), page(following)]).new
        assert [each.difference.pointer for each in found if each.difference.check == "value"] == places
