"""The examples of the README and the manual, run as they are written."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import yaml

from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios.scenario import Scenario
from live_servers import gate, played

PROJECT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_examples_work_in_a_fresh_copy(small, tmp_path):
    """One test, since the install costs more than all that follows it."""
    first_run, tests, round_trip, client = blocks("README.md", "sh")
    assert tests in (PROJECT / ".ci/run").read_text()
    copy = shutil.copytree(PROJECT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    variables = os.environ | {
        "PATH": f"{copy}/.venv/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PIP_COMPILE": "0",
        "ADX_SHIM_BIND": address,
        "ADX_SHIM_STATE_DIR": str(tmp_path / "state"),
        "ADX_TOKEN_MINE": small.token,
    }

    def here(text):
        return text.replace("127.0.0.1:8700", address).replace("http://127.0.0.1:8080", small.url)

    def shell(script, code=0):
        words = ["bash", "-ec", here(script)]
        done = subprocess.run(words, cwd=copy, env=variables, capture_output=True, text=True)
        assert done.returncode == code, script + done.stdout + done.stderr
        return done.stdout

    shell("git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm Copy")
    # tox runs the whole gate; one operation shows that this install works.
    assert "PASS" in shell(f"{first_run.strip()} --only file.stat")
    said = shell(f"trap 'kill $!; wait' EXIT\n{round_trip}{client}")
    assert '"stdout":"hello\\n"' in said
    assert "from the client" in said
    assert said.count('"code":200') == 2

    install, export, first, baseline, green = blocks("docs/your-server.md", "sh")[0].splitlines()
    assert (first_run.startswith(f"{install} && "), export) == (True, "export ADX_TOKEN_MINE=your-api-key")
    small.switch("kill-exited-true")
    assert "NEW 1. mine process.kill: value /status" in shell(first, code=1)
    assert "Wrote 1 entry" in shell(baseline)
    assert "PASS" in shell(green)
    (copy / "adx-conformance.toml").write_text(here(blocks("docs/your-server.md", "toml")[0]))
    assert "1 of 1 known" in shell(".venv/bin/adx-conformance run")

    # The other pages' installs are resolved and built, and not carried out.
    pages = "".join(page.read_text() for page in PROJECT.glob("docs/*.md"))
    asked = re.findall(r"^[ $]*(?:\.venv/bin/)?pip install (?:-q )?(.*)", pages, re.MULTILINE)
    pinned = f"git+file://{copy}@$(git rev-parse HEAD)"
    assert len(asked) >= 3
    for arguments in asked:
        if f"pip install -q {arguments}\n" not in client:
            shell("pip install -q --dry-run " + arguments.replace("${{ vars.ADX_CONFORMANCE }}", pinned))


def test_the_example_of_a_scenario_passes(shim):
    scenario = msgspec.convert(yaml.safe_load(blocks("docs/scenarios.md", "yaml")[0]), Scenario)
    outcome = played(make_plan(Settings(shim=shim.url, shim_token=shim.token)), scenario)
    assert outcome.operation("file.read")["coverage"]["py"]["outcomes"] == {"passed": 1}


def test_the_example_of_an_allowlist_entry_is_observed(py_shim, one_recording, tmp_path):
    (tmp_path / "mine.yaml").write_text(blocks("docs/allowlist.md", "yaml")[0])
    outcome = gate(
        *py_shim, "--only=file.list", *one_recording, "--allowlist", tmp_path / "mine.yaml", out=tmp_path
    )
    assert outcome.code == 0, outcome.text
    assert "mode-is-null" in outcome.entries("observed")


def test_every_link_between_pages_leads_somewhere():
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ]
    assert len(links) > 20
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), f"{page.name}: {link}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            }
