"""`adx-conformance.toml`, and the options of `run` that are about the contract's drift."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from live_servers import conformance, gate, only


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def configure(text):
    Path("adx-conformance.toml").write_bytes(text.encode())


def test_the_file_holds_options_as_people_save_it_and_flags_win(small):
    lines = [
        'only = "file.stat"',
        "answer_timeout = 20",
        "fail-fast = true",
        "[target]",
        f'small = "{small.url}"',
    ]
    configure("\ufeff" + "\r\n".join([*lines, "[run]", 'out = "mine"']))
    assert conformance("run", "--only=file.exists").code == 0
    assert json.loads(Path("mine/report.json").read_text())["command"] == (
        f"adx-conformance run --target small={small.url} --answer-timeout 20.0 "
        "--only file.exists --seed 0 --fail-fast"
    )


def test_the_out_of_a_run_is_not_that_of_other_commands():
    configure('out = "mine"')
    outcome = conformance("baseline", "mine")
    assert (outcome.code, "Missing option '--out'" in outcome.text) == (2, True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sede = 1", "adx-conformance.toml: sede is not an option; try seed"),
        ("[drift]\nseed = 1", "seed is not an option of `drift`"),
        ("seed = [1]", "seed takes one string or number"),
        ("fail-fast = 'yes'", "fail-fast takes true or false"),
        ("only = [['a']]", "only takes a list of strings"),
        ("seed = -1", "--seed"),
        ("\nseed = ", "adx-conformance.toml: Invalid value"),
        ("target = ['small']", "--target takes NAME=URL"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(text, complaint):
    configure(text)
    outcome = conformance("run", "--shim=http://127.0.0.1:9", "--only=no.such.operation")
    assert (outcome.code, complaint in outcome.text) == (2, True), outcome.text


def test_a_run_holds_the_contract_to_a_git_ref_with_waivers(py_shim, one_recording, shared, require):
    require(shutil.which("git"), "needs git")
    api = shutil.copytree(shared / "contract/pinned", Path("api"), copy_function=shutil.copyfile)
    commit = (
        "git init -q && git add api && git -c user.name=test -c user.email=test@example.com commit -qm Old"
    )
    subprocess.run(commit, shell=True, check=True)
    plane = api / "data-plane.yaml"
    plane.write_text(plane.read_text().replace("Path inside the runtime filesystem.", "A path.", 1))

    def run(*options):
        return gate(
            *py_shim,
            *only("runtimeHealth"),
            *one_recording,
            "--contract=api",
            "--base-ref=HEAD",
            *options,
            out="out",
        )

    failing = run("--format=github")
    assert (failing.code, failing.new) == (1, [])
    assert "::error file=api/data-plane.yaml,line=" in failing.text
    assert run("--fail-on=breaking").code == 0
    ids = [change["id"] for change in failing.record["drift"]]
    Path("waivers.yaml").write_text(
        json.dumps([{"id": name, "reason": "Agreed."} for name in [*ids, "0" * 10]])
    )
    waived = run("--waivers=waivers.yaml")
    assert (waived.code, len(waived.record["unmatched_waivers"])) == (0, 1), waived.text
    Path("waivers.yaml").write_text(json.dumps([{"id": ids[0]}]))
    assert run("--waivers=waivers.yaml").code == 2
