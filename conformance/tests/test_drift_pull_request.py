"""The gate on a real repository: by command, as the Action's steps and as a pre-commit hook."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from adx_conformance.cli.drift import drift as command
from adx_conformance.values.errors import CannotRun
from small_contract import line_of

PROJECT = Path(__file__).parents[2]
PAGE = (PROJECT / "docs/pull-requests.md").read_text()
OLD, WAIVERS, WORKFLOW, HOOK_CONFIG = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
NEW = OLD.replace("maximum: 64", "maximum: 32").replace("waits for it", "returns at once")
ACTION = yaml.safe_load((PROJECT / "action.yml").read_text())
ERROR = f"::error file=api/jobs.yaml,line={line_of('maximum', OLD)},"
BIN = Path(sys.executable).parent


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *map(str, arguments)], text=True).strip()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def commit():
    git("add", "-A")
    git("commit", "-qm", "Change")
    return git("rev-parse", "HEAD")


def drift(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def changes(*arguments):
    return json.loads(drift("api", "--base-ref=main", "--format=json", *arguments).output)["changes"]


@pytest.fixture
def repository(tmp_path, monkeypatch, require):
    """On a branch whose files have the docs' change, not yet committed."""
    require(shutil.which("git"), "needs git")
    git("init", "-qb", "main", root := tmp_path / "repository")
    monkeypatch.chdir(root)
    write("api/jobs.yaml", OLD)
    commit()
    git("checkout", "-qb", "branch")
    write("api/jobs.yaml", NEW)
    return root


def test_the_example_fails_and_passes_once_waived(repository):
    write("waivers.yaml", WAIVERS)
    examples = re.findall(r"```console\n\$ adx-conformance drift (.*?)\n(.*?)```", PAGE, re.DOTALL)
    results = [drift(*shlex.split(arguments)) for arguments, _ in examples]
    assert [result.output for result in results] == [output for _, output in examples]
    assert [result.exit_code for result in results] == [1, 0]
    assert git("status", "--porcelain").splitlines() == ["M api/jobs.yaml", "?? waivers.yaml"]


def test_an_annotation_has_the_path_from_the_root_wherever_the_command_runs(repository, monkeypatch):
    for folder, source in ((repository / "api", "."), (repository.parent, repository / "api/jobs.yaml")):
        monkeypatch.chdir(folder)
        result = drift(source, "--base-ref=main", "--format=github")
        assert (result.exit_code, result.output.startswith(ERROR)) == (1, True)


def test_text_from_the_contract_stays_inside_its_annotation(repository):
    Path("api/jobs.yaml").unlink()
    write("api/a,b:100%.yaml", OLD.replace("cpus", '"x\\r\\n::stop-commands::%0A"'))
    *annotations, _ = drift("api", "--base-ref=main", "--format=github").output.splitlines()
    assert [line.partition(",line=")[0] for line in annotations] == [
        "::error file=api/a%2Cb%3A100%25.yaml"
    ] * 2
    assert "x\\r\\n::stop-commands::%250A" in annotations[1]


def test_an_id_follows_the_change_and_not_its_place(repository):
    ids = {change["id"] for change in changes()}
    for style in ("text", "markdown", "github"):
        assert all(name in drift("api", "--base-ref=main", "--format", style).output for name in ids)
    Path("api/jobs.yaml").unlink()
    write("api/renamed.yml", "# Moved down.\n" + NEW.replace('"1"', '"2"') + "  /more: {get: {}}\n")
    assert ids < {change["id"] for change in changes()}


def test_a_waiver_covers_no_other_change(repository):
    write("waivers.yaml", WAIVERS)
    write("api/jobs.yaml", NEW.replace("32", "16"))
    result = drift("api", "--base-ref=main", "--fail-on=breaking", "--waivers=waivers.yaml")
    assert (result.exit_code, "waivers.yaml:1 matches no change" in result.output) == (1, True)


@pytest.mark.parametrize("style", ["text", "markdown", "json", "github"])
def test_a_waiver_that_matches_nothing_is_reported_and_passes(repository, style):
    write("waivers.yaml", "- {id: merged-long-ago, reason: It was fine.}")
    commit()
    result = drift("api", "--base-ref=HEAD", "--waivers=waivers.yaml", "--format", style)
    assert (result.exit_code, "merged-long-ago" in result.output) == (0, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- {id: a, reason: Fine.}\n- id: b\n", ":2: the waiver of b has no reason"),
        ("- {id: a, reason: ' '}", ":1: the waiver of a has no reason"),
        ("- {id: a, reason: }", ":1: the waiver of a has no reason"),
        ("- id: a\n  reson: Fine.", ":2: .*unknown field `reson`"),
        ("id: a\nreason: Fine.", ":1: waivers are a list"),
    ],
)
def test_a_broken_waiver_is_refused_with_its_line(repository, text, cause):
    write("waivers.yaml", text)
    with pytest.raises(CannotRun, match=f"^waivers.yaml{cause}"):
        changes("--waivers=waivers.yaml")


def test_referenced_and_deleted_files_are_read_as_they_were(repository):
    write("api/jobs.yaml", OLD.replace("{type: integer, maximum: 64}", "{$ref: parts/deep/cpus.yaml}"))
    write("api/parts/deep/cpus.yaml", "$ref: ../numbers.yaml#/Small")
    write("api/parts/numbers.yaml", "Small:\n  type: integer\n  maximum: 64")
    write("api/more.yaml", "openapi: 3.0.3\npaths: {/more: {get: {}}}")
    before = commit()
    write("api/parts/numbers.yaml", "# Fewer.\nSmall:\n  type: integer\n  maximum: 32")
    Path("api/more.yaml").unlink()
    assert [(change["rule"], change["file"], change["line"]) for change in changes("--base-ref", before)] == [
        ("operation-removed", "api/jobs.yaml", line_of("paths:", OLD)),
        ("bound-tightened", "api/parts/numbers.yaml", 4),
    ]


def test_three_dots_mean_where_the_branch_began(repository):
    commit()
    git("checkout", "-q", "main")
    write("api/jobs.yaml", OLD + "  /more: {get: {}}\n")
    commit()
    git("checkout", "-q", "branch")
    assert (len(changes()), len(changes("--base-ref=main..."))) == (3, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["api", "--base-ref=absent"], "has no commit 'absent'"),
        (["api", "--base-ref=--output=file"], "has no commit '--output=file'"),
        (["api", "--base-ref="], "has no commit ''"),
        (["other", "--base-ref=main"], "other does not exist at main"),
        (["..", "--base-ref=main"], "to be in a git checkout"),
        (["api", "--base-ref=main", "--base=api"], "give one of them"),
    ],
)
def test_an_old_contract_that_cannot_be_found_is_never_a_pass(repository, monkeypatch, arguments, cause):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(repository.parents[1]))
    write("other/jobs.yaml", OLD)
    with pytest.raises(CannotRun, match=cause):
        drift(*arguments)


def run_action(scratch, event, **given):
    """Run the steps as a runner does. This installation stands in for the first, which takes long."""
    (scratch / "adx-conformance").mkdir(exist_ok=True)
    if not (scratch / "adx-conformance/bin").exists():
        (scratch / "adx-conformance/bin").symlink_to(BIN)
    context = {f"inputs.{name}": given.get(name, each["default"]) for name, each in ACTION["inputs"].items()}
    files = {"GITHUB_OUTPUT": scratch / "output", "GITHUB_STEP_SUMMARY": scratch / "summary"}
    runner = {"RUNNER_TEMP": scratch, "GITHUB_EVENT_NAME": event, "GITHUB_SHA": git("rev-parse", "HEAD")}
    for step in ACTION["runs"]["steps"][1:]:
        files["GITHUB_OUTPUT"].write_text("")
        variables = {name: context.get(text.strip("${} "), "") for name, text in step["env"].items()}
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(
            shell, env=os.environ | files | runner | variables, capture_output=True, text=True
        )
        if done.returncode:
            break
        outputs = (line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        context |= {f"steps.{step['id']}.outputs.{name}": value for name, value in outputs}
    return done


def test_the_action_gates_a_shallow_clone_of_a_trial_merge(repository, tmp_path, monkeypatch):
    commit()
    git("checkout", "-qb", "merge", "main")
    git("merge", "-q", "--no-ff", "-m", "Merge", "branch")
    git("clone", "-q", "--depth=1", repository.as_uri(), tmp_path / "workspace")
    monkeypatch.chdir(tmp_path / "workspace")
    failed = run_action(tmp_path, "pull_request", contract="api")
    assert (failed.returncode, failed.stdout.startswith(ERROR)) == (1, True), failed.stderr
    assert "### Breaks clients (1)" in (tmp_path / "summary").read_text()
    write("my waivers.yaml", WAIVERS)
    passed = run_action(tmp_path, "push", contract="api", waivers="my waivers.yaml", **{"base-ref": "main"})
    assert (passed.returncode, "Waived: 1." in passed.stdout) == (0, True), passed.stderr
    unbased = run_action(tmp_path, "workflow_dispatch", contract="api")
    assert (unbased.returncode, "Give the input base-ref" in unbased.stdout) == (2, True)


def test_actionlint_passes_the_action_and_the_example_workflow(repository, require):
    require(shutil.which("actionlint"), "needs actionlint")
    shutil.copy(PROJECT / "action.yml", repository)
    write(".github/workflows/example.yml", WORKFLOW.replace("OWNER/adx-conformance@REF", "./"))
    # actionlint reads the steps of workflows only.
    inputs = {name: each | {"type": "string"} for name, each in ACTION["inputs"].items()}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    write(".github/workflows/steps.yml", yaml.safe_dump(steps))
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_hook_stops_a_commit_until_it_is_waived(repository, tmp_path, monkeypatch, require):
    require((BIN / "pre-commit").exists(), "needs pre-commit")
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    [hook] = yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text())
    # This installation stands in for the one that pre-commit would make.
    hook |= yaml.safe_load(HOOK_CONFIG)["repos"][0]["hooks"][0] | {"language": "system"}
    write(".pre-commit-config.yaml", yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]}))
    write("waivers.yaml", "# None yet.\n")
    subprocess.run(["pre-commit", "install"], check=True, capture_output=True)
    with pytest.raises(subprocess.CalledProcessError):
        commit()
    write("waivers.yaml", WAIVERS)
    assert commit() != git("rev-parse", "main")
