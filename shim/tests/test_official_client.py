"""The official client, unmodified, against both dialects."""

import asyncio
import filecmp
import os

import pytest
from adx_environment import Environment
from adx_environment.commands import CommandConflict, CommandNotFound
from adx_environment.pty import PtyError


@pytest.fixture
def environment(shim):
    with Environment(connection=shim.connection()) as made:
        yield made


@pytest.mark.usefixtures("bubblewrap")
def test_the_readme_example(shim, monkeypatch):
    for name, value in {"ADX_SERVER_ADDRESS": shim.address, "ADX_TLS": "0", "ADX_TOKEN": "anything"}.items():
        monkeypatch.setenv(name, value)
    with Environment(image="python:3.12-slim", cpu=2000, memory=4096) as environment:
        environment.files.write("/tmp/hello.txt", "hello world")
        assert environment.commands.run("cat /tmp/hello.txt").stdout == "hello world"


def test_files(environment):
    files = environment.files
    assert files.make_dir("d")
    assert files.write("d/a.txt", "中").size == 3
    files.write("d/b.bin", b"\0\xff")
    assert (files.read("d/a.txt"), files.read("d/b.bin", format="bytes")) == ("中", b"\0\xff")
    assert files.rename("d/b.bin", "d/c.bin").name == "c.bin"
    assert [entry.name for entry in files.list("d")] == ["a.txt", "c.bin"]
    assert [entry.path for entry in files.search("d", "*.txt")] == ["d/a.txt"]
    assert files.get_info("d").type == "dir"
    files.remove("d")
    assert not files.exists("d")


def test_exception_types(shim, environment):
    environment.files.write("file", "")
    for path, expected in (("missing", FileNotFoundError), ("file", NotADirectoryError)):
        with pytest.raises(expected if shim.dialect == "execd" else RuntimeError):
            environment.files.list(path)
    with pytest.raises(CommandNotFound):
        environment.commands.get("missing")
    environment.commands.run("true", background=True, command_id="taken")
    with pytest.raises(CommandConflict):
        environment.commands.run("false", background=True, command_id="taken")


def test_copying_a_directory_and_a_file_large_enough_to_resume(environment, tmp_path):
    (tmp_path / "tree/sub").mkdir(parents=True)
    (tmp_path / "tree/sub/f").write_text("content")
    (tmp_path / "large").write_bytes(os.urandom(2**20 + 1) * 64)
    for name in ("tree", "large"):
        environment.files.copy_from_local(str(tmp_path / name), name)
        environment.files.copy_to_local(name, str(tmp_path / f"{name}.back"))
    assert (tmp_path / "tree.back/sub/f").read_text() == "content"
    assert filecmp.cmp(tmp_path / "large", tmp_path / "large.back", shallow=False)


@pytest.mark.parametrize("timeout", [None, 20], ids=["start-and-watch", "exec"])
def test_running_a_command(environment, timeout):
    script = 'sleep 0.1; echo "$A $PWD"; echo oops >&2; exit 3'
    result = environment.commands.run(script, envs={"A": "1"}, cwd="/", timeout=timeout)
    assert (result.stdout, result.stderr, result.exit_code) == ("1 /\n", "oops\n", 3)


def test_a_command_that_times_out_gives_a_result(environment):
    result = environment.commands.run("echo partial; sleep 60", timeout=1)
    assert (result.stdout, result.exit_code) == ("partial\n", -1)


def test_background_commands(environment):
    commands = environment.commands
    cat, sleep = commands.run("cat", background=True, stdin=True), commands.run("sleep 60", background=True)
    assert {info.command for info in commands.list()} == {"cat", "sleep 60"}
    assert sleep.wait(timeout=0.1).error_code == "WAIT_TIMEOUT"
    cat.send_stdin("typed")
    cat.close_stdin()
    assert commands.get(cat.id).wait(timeout=30).stdout == "typed"
    assert sleep.kill()
    assert sleep.poll() == "KILLED"


def test_shells(environment):
    async def scenario():
        shell = await environment.shells.create(cwd="/", envs={"A": "1"})
        results = [await shell.run(command) for command in ("B=2", "echo $A $B $PWD", "printf x; (exit 3)")]
        results += [await shell.run(f"echo {'y' * 300}") for _ in range(20)]
        await shell.kill()
        return [(result.stdout, result.exit_code) for result in results]

    assert asyncio.run(scenario()) == [("", 0), ("1 2 /", 0), ("x", 3)] + [("y" * 300, 0)] * 20


def test_pty(environment):
    output = bytearray()
    session = environment.pty.create("/bin/sh", on_data=output.extend)
    session.resize(rows=50, cols=120)
    session.send_stdin(b"stty size; exit 6\n")
    assert session.wait(30) == 6
    assert b"50 120" in output
    with pytest.raises(PtyError, match="No such file"):
        environment.pty.create("no-such-program")
