"""One cause is one finding whatever data meets it, and two causes are two."""

import time
from collections import defaultdict

import pytest
from msgspec.structs import replace

from adx_conformance.scenarios.scenario import Expectation, Origin, Request, Step, invoke, manage, upload
from adx_conformance.verdict.findings import Findings
from canned import created, enveloped

READ = invoke("file.read", path="/tmp/ws/f")
FAILS = Expectation(status=400, json={"error": "no"})


@pytest.fixture
def count(trial):
    """The findings, when each of these (step, expectation, answer) is a scenario."""

    def findings(cases):
        found = Findings(defaultdict(lambda: "wrong result"))
        for step, expect, answer in cases:
            tried = trial([replace(step, expect=expect)], mine=[answer])
            assert tried.new
            found.add(tried, tried.new)
        return len(found.ranked())

    return findings


def reads(*pairs):
    return [
        (READ, Expectation(json={"data": right}), (200, {"data": got, "error": None})) for right, got in pairs
    ]


def test_a_lost_last_character_is_one_finding_whichever_it_is(count):
    texts = "ab", "a ", "b ", "c\n", "aé", "x" * 2000
    assert count(reads(*((text, text[:-1]) for text in texts))) == 1


def test_a_lost_end_and_changed_line_endings_are_two(count):
    assert count(reads(("ab", "a"), ("a\r\nb", "a\nb"))) == 2
    assert count(reads(("ab", "a"), ("x" * 2000, "x" * 1024))) == 2


def test_a_crash_is_one_finding_whatever_its_words(count):
    def crashes(expect, *texts):
        return [(READ, expect, (500, {"error": text})) for text in texts]

    refusals = crashes(FAILS, "No such file or directory", "Is a directory", "Too many levels of links")
    assert count(refusals + crashes(None, "Is a directory")) == 1
    assert count(crashes(Expectation(), "cannot decode byte 7", "cannot decode bytes 7 to 8")) == 1
    assert count(refusals + crashes(Expectation(), "cannot decode byte 7", "out of memory")) == 3


def test_routes_that_need_no_token_are_one_finding(count):
    cases = [
        (READ, (200, {"data": "", "error": None})),
        (invoke("file.exists", path="/tmp/ws"), (200, {"exists": True})),
    ]
    assert count([(step, Expectation(status=401), answer) for step, answer in cases]) == 1


def test_a_command_that_runs_twice_and_one_that_runs_on_are_two_unless_any_goes_wrong(trial):
    def findings(*scenarios):
        found = Findings(defaultdict(lambda: "lost data"))
        probe = replace(READ, probe=True, expect=Expectation(json={"data": "x"}))
        for steps, exit_code in scenarios:
            result = 200, {"stdout": "", "stderr": "", "exit_code": exit_code, "exit_signal": None}
            tried = trial(
                [*steps, probe], mine=[*[result] * len(steps), (200, {"data": "other", "error": None})]
            )
            found.add(tried, tried.new)
        return sorted(group.key.cause.kind for group in found.ranked())

    plain = invoke("process.exec", cmd="true", timeout=1)
    once = replace(plain, request=replace(plain.request, headers={"X-ADX-Request-ID": "once"}))
    assert findings(([once, once], 0), ([plain], -1)) == ["sent twice", "timed out"]
    assert findings(([once, once], 0), ([plain], -1), ([plain], 0)) == [""]


LIST = replace(invoke("file.list", path="/tmp/ws"), probe=True)
GONE = 404, {"error": "no such directory"}


def ranked(trial, *scenarios):
    found = Findings(defaultdict(lambda: "lost data"))
    for pairs in scenarios:
        steps, answers = zip(*pairs, strict=True)
        tried = trial(list(steps), Origin.GENERATED, ["a", "a/z"], mine=answers)
        found.add(tried, tried.new)
    return [{name for member in group.all for name in member.suspects} for group in found.ranked()]


def test_files_that_a_pause_loses_are_one_finding_whatever_is_asked_next(trial):
    pause, resume = (
        manage("POST", f"/environments/@own/{verb}", f"{verb}-1") for verb in ("pause", "resume")
    )
    own = {"environmentId": "@own"}
    paused = (
        pause,
        enveloped(**own, snapshotId="s", size=1, state="paused", expiresAt=int(time.time()) + 90_000),
    )
    places = dict.fromkeys(("routeAddress", "functionProxyId", "nodeId"), "")
    resumed = resume, enveloped(**own, **places, state="running", portMappings={})
    lost = (LIST, GONE), (invoke("file.exists", path="/tmp/ws/a"), (200, {"exists": False}))
    assert ranked(trial, [paused, *lost], [paused, resumed, *lost]) == [
        {"pauseEnvironment", "resumeEnvironment"}
    ]


def test_a_clone_with_the_wrong_files_names_the_snapshot_too(trial):
    snapshot = manage("POST", "/environments/@own/snapshots", "snapshot-1", "@snapshot")
    pairs = [
        (snapshot, enveloped(snapshotId="@snapshot", names=[])),
        (manage("POST", "/environments", makes="@clone", snapshotId="@snapshot"), created("@clone")),
        (replace(LIST, request=replace(LIST.request, path="/direct/@clone/invoke")), GONE),
    ]
    assert ranked(trial, pairs) == [{"createEnvironment", "createSnapshot"}]


def test_uploads_that_are_mixed_up_are_one_finding_unless_it_shows_without_another(trial):
    part, other = (upload("path=/tmp/ws/f&uploadId=u", b"x"), (200, {})), "path=/tmp/ws/f&uploadId=v"
    commit = Step(request=Request(path=f"/upload/commit?{other}")), (200, {})
    status = (
        Step(request=Request(method="GET", path=f"/upload/status?{other}")),
        (200, {"uploadId": "v", "offset": 1}),
    )
    assert ranked(trial, [part, commit], [part, status]) == [
        {"uploadFile", "commitUpload", "getUploadStatus"}
    ]
    assert {"commitUpload"} in ranked(trial, [part, commit], [commit], [part, status])
