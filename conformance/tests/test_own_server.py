"""`--target`: a server that was written from the contract alone."""

import pytest

from live_servers import aimed_at, gate, only

# Each bug, the operation that has it, and those that the run needs beside it.
BUGS = {
    "create-retry-duplicates": "createEnvironment",
    "create-accepts-unknown-field": "createEnvironment",
    "delete-keeps-route": "deleteEnvironment",
    "exec-pipe-deadlock": "process.exec",
    "exec-bad-utf8": "process.exec",
    "start-retry-reruns": "process.start",
    "wait-timeout-kills": "process.wait",
    "kill-exited-true": "process.kill",
    "stdin-eof-drops-data": "process.stdin",
    "processes-lack-signal": "process.list",
    "write-keeps-tail": "file.write",
    "chunk-appends": "file.write_chunk",
    "list-too-deep": "file.list",
    "search-partial": "file.search",
    "search-any-depth": "file.search",
    "mode-in-decimal": "file.stat",
    "rename-missing-crashes": "file.rename",
    "commit-ignores-size": "commitUpload",
    "range-end-exclusive": "downloadFile",
    "exec-drops-env": "process.exec",
    "poll-drains": "process.poll",
    "processes-only-running": "process.list",
    "processes-stale": "process.list",
    "stdin-never-ends": "process.stdin",
    "search-prunes": "file.search",
    "rename-copies": "file.rename",
    "download-needs-no-token": "downloadFile",
    "variables-shared": "createEnvironment",
    "delete-leaves-commands": "deleteEnvironment",
    "kill-spares-children": "process.kill",
    "output-decoded-in-pieces": "process.exec",
    "get-prefers-pid": "process.get",
}
QUICK = {"kill-exited-true"}


def test_it_passes_with_no_allowlist_and_the_rest_is_not_implemented(small, tmp_path):
    supported = "file.stat", "file.mkdir", "process.kill", "deleteEnvironment"
    outcome = gate(
        small.target, "--supports=file.stat,file.mk*", "--supports=small=*.kill,deleteEnv*", out=tmp_path
    )
    assert (outcome.code, outcome.record["findings"], outcome.record["entries"]) == (0, [], []), outcome.text
    (target,) = outcome.record["targets"]
    assert (target["name"], target["score"]) == ("small", {"clean": 4, "supported": 4})
    states = {each["id"]: each["state"] for each in outcome.record["operations"] if each["in_contract"]}
    assert {name for name, state in states.items() if state != "not-implemented"} == set(supported)
    assert "it needs process.start, which is not supported" in {
        gap["reason"] for gap in outcome.record["skipped"]
    }
    assert {each["authority"] for each in outcome.record["differences"]} == {"execd"}
    assert not any(small.token in path.read_text() for path in tmp_path.rglob("*.*"))


@pytest.mark.parametrize(
    "bug", [pytest.param(bug, marks=[] if bug in QUICK else pytest.mark.thorough) for bug in BUGS]
)
def test_each_bug_fails_the_run_and_is_ranked_first(small, tmp_path, bug):
    small.switch(bug)
    outcome = gate(small.target, *only(BUGS[bug]), "--answer-timeout=5", out=tmp_path)
    assert outcome.code == 1
    assert BUGS[bug] in outcome.new[0]["operations"], outcome.text


def test_one_cause_is_one_finding_and_two_are_two_with_the_worse_first(small, tmp_path):
    small.switch("mode-in-decimal", "rename-missing-crashes")
    outcome = gate(small.target, *only("file.stat", "file.list", "file.rename"), out=tmp_path)
    assert [(each["harm"], each["operations"]) for each in outcome.new] == [
        ("wrong result", ["file.list", "file.rename", "file.stat"]),
        ("5xx or hang", ["file.rename"]),
    ], outcome.text
    assert outcome.new[0]["pointers"] == ["/entries/*/permissions", "/permissions"]
    assert outcome.record["targets"][0]["score"] == {"clean": 0, "supported": 3}


def test_a_shrunk_finding_keeps_the_answers_of_the_others(small, execd_dialect, tmp_path):
    small.switch("range-end-exclusive")
    outcome = gate(small.target, *aimed_at(execd_dialect), *only("downloadFile"), out=tmp_path)
    (finding,) = outcome.new
    assert (finding["scenario"].startswith("generated/"), finding["earlier"]) == (True, [])
    wrong, right, recorded = (
        finding["answers"][name]["body"] for name in ("small", "py", "execd (recorded, before shrinking)")
    )
    assert wrong != right == recorded


def test_only_says_nothing_of_the_operations_that_prepare_or_probe(small, tmp_path):
    small.switch("mode-in-decimal")
    outcome = gate(small.target, *only("file.mkdir"), out=tmp_path)
    assert (outcome.code, outcome.record["findings"]) == (0, []), outcome.text
    counted = [each["id"] for each in outcome.record["operations"] if each["coverage"]["small"]["outcomes"]]
    assert counted == ["file.mkdir"]
    assert {each["operation"] for each in outcome.record["differences"]} <= {"file.mkdir", "invoke"}


def test_only_still_books_what_a_probe_shows_to_the_operation(small, tmp_path):
    small.switch("chunk-appends")
    outcome = gate(small.target, *only("file.write_chunk"), out=tmp_path)
    assert {each["harm"] for each in outcome.new} == {"lost data"}
    assert outcome.operation("file.write_chunk")["coverage"]["small"]["outcomes"]["failed"] > 0


def test_fail_fast_stops_at_the_first_finding(small, tmp_path):
    small.switch("mode-in-decimal")
    outcome = gate(small.target, *only("file.stat", "file.write"), "--fail-fast", out=tmp_path)
    assert (outcome.code, len(outcome.new)) == (1, 1), outcome.text
    assert "--fail-fast stopped it" in outcome.record["partial"]
    assert {each["state"] for each in outcome.record["operations"]} <= {
        "exercised",
        "skipped",
        "not-implemented",
    }
    assert sum(outcome.operation("file.stat")["coverage"]["small"]["outcomes"].values()) < 200


def test_like_execd_makes_findings_of_the_differences(small, tmp_path):
    free, held = (
        gate(small.target, *only("file.exists"), *like, out=tmp_path) for like in ([], ["--like=execd"])
    )
    assert (free.code, held.code, held.record["differences"]) == (0, 1, [])
    assert [(each["pointer"], each["scenario"]) for each in held.new] == [
        (each["pointer"], each["scenario"]) for each in free.record["differences"]
    ]


def test_three_servers_are_three_columns(small, shim, execd_dialect, tmp_path, monkeypatch):
    monkeypatch.setenv("ADX_TOKEN_MY_OTHER", execd_dialect.token)
    small.switch("mode-in-decimal")
    targets = small.target, f"--target=my-other={execd_dialect.url}", *aimed_at(shim)
    outcome = gate(*targets, *only("file.stat"), "--supports=file.*", out=tmp_path)
    assert [target["name"] for target in outcome.record["targets"]] == ["py", "small", "my-other"]
    coverage = outcome.operation("file.stat")["coverage"]
    assert all(coverage[name]["succeeded"] > 100 for name in ("py", "small", "my-other"))
    (wrong,) = [each for each in outcome.new if each["check"] == "value"]
    assert wrong["answers"].keys() >= {"py", "small", "my-other"}
    assert wrong["target"] == "small"
    header = next(
        line for line in (tmp_path / "report.md").read_text().split("\n") if "| Operation |" in line
    )
    assert all(name in header.replace("\\", "") for name in coverage)


@pytest.mark.parametrize(
    ("prefix", "token", "complaint"),
    [
        ("/v1", None, "Check the prefix"),
        ("", "not-the-token", "ADX_TOKEN_SMALL"),
        ("", "", "ADX_TOKEN_SMALL"),
    ],
)
def test_a_wrong_prefix_or_token_is_explained_in_one_line(
    small, tmp_path, monkeypatch, prefix, token, complaint
):
    monkeypatch.setenv("ADX_TOKEN_SMALL", small.token if token is None else token)
    outcome = gate(small.target + prefix, *only("file.stat"), out=tmp_path)
    (problem,) = outcome.record["problems"]
    assert (outcome.code, outcome.record["findings"]) == (2, [])
    assert complaint in problem
    assert problem in outcome.words


def test_a_server_with_no_gateway_is_found_to_be_bare(small, tmp_path):
    outcome = gate(f"{small.target}/bare", "--supports=file.stat,*Environment", out=tmp_path)
    assert outcome.operation("file.stat")["state"] == "exercised", outcome.text
    assert outcome.operation("createEnvironment")["note"] == "it has no management plane"
    assert not any("file.stat" in each["operations"] for each in outcome.new)


def test_a_start_that_is_pending_leaves_steps_by_pid_unchecked(small, tmp_path):
    small.switch("starts-pending")
    outcome = gate(small.target, *only("process.stdin"), out=tmp_path)
    assert outcome.code == 0, outcome.text
    assert any("no pid yet" in gap["reason"] for gap in outcome.record["unchecked"])
