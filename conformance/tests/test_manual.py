"""The README's examples, run as they are written."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from live_servers import gate

PROJECT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_examples_work_in_a_fresh_copy(tmp_path, has_bubblewrap):
    first_run, tests, round_trip, client = blocks("README.md", "sh")
    assert tests in (PROJECT / ".ci/run").read_text()
    copy = shutil.copytree(PROJECT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "ADX_SHIM_BIND": address,
        "ADX_SHIM_STATE_DIR": str(tmp_path / "state"),
        "ADX_SHIM_ISOLATION": "bubblewrap" if has_bubblewrap else "none",
    }
    # tox runs the whole gate; one operation shows that this install works.
    script = f"set -e\n{first_run.strip()} --only file.stat\ntrap 'kill $!; wait' EXIT\n{round_trip}{client}"
    script = script.replace("127.0.0.1:8700", address)
    done = subprocess.run(["bash", "-c", script], cwd=copy, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for expected in ("PASS", '"stdout":"hello\\n"', "from the client"):
        assert expected in done.stdout
    assert done.stdout.count('"code":200') == 2


def test_the_example_of_an_allowlist_entry_is_observed(py_shim, tmp_path):
    (tmp_path / "mine.yaml").write_text(blocks("docs/triage.md", "yaml")[0])
    outcome = gate(*py_shim, "--only=file.list", "--allowlist", tmp_path / "mine.yaml", out=tmp_path)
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
