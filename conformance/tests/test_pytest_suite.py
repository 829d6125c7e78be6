"""`pytest --pyargs adx_conformance`."""

import subprocess
import sys
from xml.etree import ElementTree

from live_servers import aimed_at


def run_pytest(folder, *args):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *map(str, args)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def outcomes(junit):
    cases = ElementTree.parse(junit).iter("testcase")
    return {case.get("name"): next((part.get("type", part.tag) for part in case), "passed") for case in cases}


def test_items_by_target_and_operation_with_strict_xfails(py_shim, execd_dialect, tmp_path):
    options = "--pyargs", "adx_conformance", "-k", "file.list or permissions-null", "--junitxml=junit.xml"
    done = run_pytest(tmp_path, *options, *py_shim)
    assert done.returncode == 0, done.stdout + done.stderr
    assert outcomes(tmp_path / "junit.xml") == {
        "test_operation[py-file.list]": "passed",
        "test_operation[execd(recorded)-file.list]": "passed",
        "test_divergence[permissions-null]": "pytest.xfail",
    }
    done = run_pytest(tmp_path, *options, *aimed_at(execd_dialect))
    assert done.returncode == 1
    assert outcomes(tmp_path / "junit.xml")["test_divergence[permissions-null]"] == "failure"


def test_a_new_finding_fails_its_item(py_shim, tmp_path):
    done = run_pytest(
        tmp_path, "--pyargs", "adx_conformance", "-k", "file.list", *py_shim, "--dialect", "execd"
    )
    assert done.returncode == 1
    assert "FAILED" in done.stdout
    assert "/entries/*/permissions" in done.stdout


def test_other_projects_pay_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other(request):\n"
        "    ours = {name for name in sys.modules if name.startswith('adx_')}\n"
        "    assert ours == {'adx_conformance', 'adx_conformance.cli', 'adx_conformance.cli.pytest_plugin'}\n"
        "    assert request.config.getoption('adx_shim', None) is None\n"
    )
    done = run_pytest(tmp_path)
    assert done.returncode == 0, done.stdout
