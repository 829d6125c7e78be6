import difflib
import json

import pytest
from click.testing import CliRunner

from adx_conformance.cli.lock import lock as command
from adx_conformance.contract import lock
from adx_conformance.contract.load import load
from adx_conformance.values.errors import CannotRun
from small_contract import TEXT, build

COMMIT = "0123abc"


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "api.yaml"
    path.write_text(TEXT)
    return path


@pytest.fixture
def out(tmp_path, source):
    path = tmp_path / "api.lock.json"
    assert run(source, "--out", path, "--commit", COMMIT).exit_code == 0
    return path


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def changed_lines(old, new):
    return [
        line for line in difflib.unified_diff(old.splitlines(), new.splitlines(), n=0) if line[0] in "+-"
    ][2:]


def test_the_lock_holds_no_prose_and_no_examples():
    stray = TEXT.replace(
        "label: {type: string}", "label: {description: One, such as this, x-note: two words}"
    )
    text = lock.as_text(build(stray))
    for words in ("clamped", "Runs one", "Small API", "/an/example", "such as", "two words"):
        assert words not in text


def test_locking_again_changes_nothing(source, out):
    before = out.read_text()
    source.write_text(TEXT.replace("[process.run, process.exec]", "[process.exec, process.run]"))
    assert run(source, "--out", out).exit_code == 0
    assert out.read_text() == before
    assert load([str(out)]).commit == COMMIT


def test_what_all_actions_share_is_one_line_of_the_diff(source, out):
    before = out.read_text()
    source.write_text(TEXT.replace("Runs one action.", "Runs an action."))
    assert "Accepted 1 change" in run(source, "--out", out, "--commit", COMMIT).output
    assert len(changed_lines(before, out.read_text())) == 2


def test_a_new_version_does_not_keep_the_old_commit(source, out):
    source.write_text(TEXT.replace("maximum: 64", "maximum: 32"))
    assert "unknown commit" in run(source, "--out", out).output
    assert load([str(out)]).commit is None


def test_check_writes_nothing_and_fails_on_any_difference(source, out):
    before = out.read_text()
    assert run(source, "--out", out, "--check").exit_code == 0
    assert run(source, "--out", out, "--check", "--commit", "fffffff").exit_code == 1
    source.write_text(TEXT.replace("maximum: 64", "maximum: 32"))
    result = run(source, "--out", out, "--check")
    assert (result.exit_code, "bound-tightened" in result.output) == (1, True)
    assert out.read_text() == before


def test_a_file_that_is_no_lock_is_not_overwritten(source):
    with pytest.raises(CannotRun, match="not a lock"):
        run(source, "--out", source)
    assert source.read_text() == TEXT


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('lock": 1', 'lock": 2', ":2: the lock has format 2, and this version reads format 1"),
        ('"method": "POST"', '"method": 5', ":5: 'createThing' is damaged"),
        ('"$same": "', '"$same": "x', "is damaged: nothing is written at"),
        ('"maximum": 64', '"maximum": "x"', "'file.list' is damaged"),
        ("#/$defs/cycle1", "other.json", "'createThing' is damaged"),
        ('"endpoint": "invoke"', '"endpoint": "other"', "'file.list' is damaged"),
        ('\n "actions": {', "\n<<<<<<< ours", r":\d+: did not find expected"),
    ],
)
def test_a_damaged_or_newer_lock_is_refused(source, out, old, new, cause):
    out.write_text(damaged := out.read_text().replace(old, new))
    with pytest.raises(CannotRun, match=cause):
        load([str(out)])
    with pytest.raises(CannotRun, match=cause):
        run(source, "--out", out)
    assert out.read_text() == damaged


def test_the_built_in_lock_is_as_the_command_writes_it():
    text = lock.BUILT_IN.read_text()
    locked = json.loads(text)
    assert lock.as_text(load([]), [*locked["endpoints"], *locked["actions"]]) == text


def test_accepting_the_next_version_removes_few_lines(shared, tmp_path):
    out, before = tmp_path / "lock.json", lock.BUILT_IN.read_text()
    out.write_text(before)
    assert run(shared / "contract/next", "--out", out).exit_code == 0
    assert sum(line[0] == "-" for line in changed_lines(before, out.read_text())) < 15
    assert load([str(out)]).operations == load([str(shared / "contract/next")]).operations
