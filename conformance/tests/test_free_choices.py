"""Where the contract is silent a server may choose, and is still held to what follows from its choice."""

import json

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.operations.vocabulary import ECHO_INPUT, SHELL_COMMANDS
from adx_conformance.oracles.model.shells import Shells
from adx_conformance.scenarios.scenario import Expectation, Origin, Request, Step, invoke, manage, upload
from adx_conformance.scenarios.tree import MODIFIED
from adx_conformance.targets.client import Reply
from adx_conformance.targets.exchange import Playback, lacks_pid
from adx_conformance.targets.translation import Translation, wrapped_result
from adx_conformance.values.difference import compare
from canned import JSON, created, enveloped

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


def command(**fields):
    fixed = {"command_id": "c", "pid": 7, "cmd": ECHO_INPUT, "state_version": 1, "stdout": "", "stderr": ""}
    return 200, fixed | {"exit_code": None, "exit_signal": None} | fields


def test_a_start_may_be_answered_before_the_command_has_its_pid(wrong):
    start = invoke("process.start", command_id="c", command=ECHO_INPUT, want_stdin=True)
    pending, running = (
        (start, (200, {"command_id": "c", "pid": 0, "status": status, "error": None, "error_code": None}))
        for status in ("PENDING", "RUNNING")
    )
    get = invoke("process.get", command_id="c")
    for later in command(status="RUNNING", running=True), command(status="PENDING", running=False, pid=0):
        assert wrong(pending, (get, later)) == set()
        assert wrong(running, (get, later)) == {1}
    assert wrong(pending, (get, command(status="FAILED", running=False))) == {1}


def test_an_upload_may_be_known_by_its_id_alone():
    translation = Translation("/tmp/real", "run-", None, None, "")

    def real_id(path):
        request = upload(f"path=/tmp/ws/{path}&uploadId=u", b"x").request
        return translation.real_request(request).path.rpartition("=")[2]

    assert real_id("f") == "u"
    translation.prefixes_uploads = True
    assert real_id("f") == real_id("./f") != real_id("g")
    assert real_id("f").startswith("run-")
    reply = Reply(status=200, headers=JSON, body=json.dumps({"uploadId": real_id("g")}).encode())
    assert translation.neutral_answer(reply).json == {"uploadId": "u"}


@pytest.mark.parametrize(
    "stream",
    [
        b'event: accepted\ndata: {}\n\nevent: final\ndata: {"a": 1}\n\n',
        b': beat\r\n\r\nevent:final\r\nid: 2\r\ndata:{"a":\r\ndata: 1}\r\n\r\n',
        b'data: {}\revent: accepted\r\rdata: {"a": 1}\revent: final\r\r',
    ],
)
def test_the_final_event_may_be_framed_in_any_way_of_the_standard(stream):
    reply = Reply(status=200, headers={"content-type": "text/event-stream"}, body=stream)
    assert json.loads(wrapped_result(reply)) == {"a": 1}


def test_a_shell_may_give_its_output_piece_by_piece(router):
    line, ending = next((line, ending) for line, ending in SHELL_COMMANDS.items() if ending.stdout.strip())

    def authorities(earlier, last):
        shells = Shells()
        for step in invoke("shell.create", session_id="s"), invoke("shell.run", session_id="s", command=line):
            shells.expect(router.call(step.request), "")
        right = shells.expect(router.call(invoke("shell.poll", session_id="s").request), earlier)
        return {found.authority for found in compare(right.json["stdout"], last)}

    assert authorities("", ending.stdout) == set()
    assert authorities(ending.stdout[:1], ending.stdout[1:]) == authorities(ending.stdout, UNSET) == {"execd"}
    assert authorities("", "") == {"contract"}


def test_a_deleted_snapshot_may_be_shown_but_not_used(wrong):
    snapshot = enveloped(snapshotId="@snapshot", names=[])
    made = manage("POST", "/environments/@own/snapshots", "snapshot-1", "@snapshot"), snapshot
    deleted = manage("DELETE", "/snapshots/@snapshot", "drop"), enveloped()
    assert wrong(made, deleted, (manage("GET", "/snapshots/@snapshot"), snapshot)) == set()
    assert wrong(made, (manage("GET", "/snapshots/@absent"), snapshot)) == {1}
    clone = manage("POST", "/environments", makes="@clone", snapshotId="@snapshot"), created("@clone")
    assert (wrong(made, clone), wrong(made, deleted, clone)) == (set(), {2})


def test_a_new_environment_need_not_have_the_scratch_root(wrong):
    inside = replace(LIST, request=replace(LIST.request, path="/direct/@made/invoke"))
    assert (
        wrong((manage("POST", "/environments", makes="@made"), created("@made")), (inside, REFUSED)) == set()
    )


def test_a_rule_says_nothing_once_its_setting_is_refused(trial):
    create = replace(manage("POST", "/environments", makes="@made", cwd="/tmp/ws"), expect=Expectation())
    health = Step(request=Request(method="GET", path="/direct/@made/healthz"), expect=Expectation())

    def steps_wrong(status, target="mine"):
        found = trial([create, health], **{target: [(status, {}), REFUSED]}).new
        return {each.step for each in found if each.difference.check == "status"}

    assert steps_wrong(501) == set()
    assert steps_wrong(400) == steps_wrong(501, "py") == {0, 1}


def test_pages_must_add_up_to_a_listing_that_stood_still(trial):
    def page(names, token=""):
        return 200, {"items": [{"id": name} for name in names], "nextPageToken": token}

    def is_wrong(second, after="abc"):
        whole = Step(request=Request(method="GET", path="/api/instances"))
        steps = [whole, whole, replace(whole, bind={"/query/pageToken": "/1/json/nextPageToken"}), whole]
        found = trial(steps, quiet=True, mine=[page("abc"), page("c", "t"), second, page(after)]).new
        return any(each.oracle == "Pages" for each in found)

    assert is_wrong(page("a"))
    assert is_wrong(page("cba"))
    assert not any([is_wrong(page("ba")), is_wrong(page("a"), after="ac"), is_wrong(page("a", "more"))])


@pytest.mark.parametrize("source", ["/7/json/pid", "/first/json/pid", "pid"])
def test_a_pid_that_is_bound_to_no_answer_is_not_waited_for(source):
    step = replace(invoke("process.get", pid=0), bind={"/json/args/pid": source})
    assert not lacks_pid(step, Playback())


def test_what_is_made_while_the_files_are_unknown_is_not_taken_for_absent(wrong):
    astray = invoke("file.remove", path="/tmp/ws/a", unknown=1), (200, {"error": None})
    start = invoke("process.start", command_id="c", command="true", cwd="/tmp/ws/a")
    started = 200, {"command_id": "c", "pid": 7, "status": "RUNNING", "error": None, "error_code": None}
    get = invoke("process.get", command_id="c"), command(status="RUNNING", running=True)
    assert wrong(astray, (start, started), get) == {0}
    snapshot = manage("POST", "/environments/@own/snapshots", "snapshot-1", "@snapshot")
    clone = manage("POST", "/environments", makes="@clone", snapshotId="@snapshot"), created("@clone")
    taken = snapshot, enveloped(snapshotId="@snapshot", names=[])
    dropped = manage("DELETE", "/snapshots/@snapshot", "drop-1"), enveloped()
    assert wrong(astray, taken, clone) == {0}
    assert wrong(taken, dropped, astray, taken, clone) == {2}
    assert wrong(taken, dropped, clone) == {2}
    assert wrong(clone) == {0}
