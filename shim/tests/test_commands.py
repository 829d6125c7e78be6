"""Background commands and persistent shells. The dialects agree on these."""

import pytest
from adx_environment.shell.shell import Shell

from dataplane_support import Workplace
from shim_process import decoded, eventually

pytest_plugins = ["dataplane_support"]


def outcome(record):
    return record["status"], record["exit_code"], record["exit_signal"]


def test_a_record_hides_output_until_the_end(py):
    command = py.start("printf early; cat", want_stdin=True)
    eventually(lambda: py.call("process.get", command_id=command)["stdout_total_bytes"])
    running = py.call("process.poll", command_id=command, wait_timeout=0.01)
    assert (running["status"], running["state_version"], running["stdout"]) == ("RUNNING", 2, "")
    assert py.call("process.wait", command_id=command, timeout=0)["error_code"] == "WAIT_TIMEOUT"

    py.call("process.send_stdin", command_id=command, data=" 中", eof=True)
    done = py.finish(command)
    assert (done["status"], done["state_version"], done["stdout"]) == ("SUCCEEDED", 3, "early 中")
    assert py.call("process.get", pid=done["pid"]) == done | {"status": "done", "error": None}
    assert py.call("process.list") == {"processes": [done | {"stdout": ""}]}


def test_each_way_to_end(py):
    assert outcome(py.finish(py.start("exit 7", timeout=1e300))) == ("FAILED", 7, None)
    assert outcome(py.finish(py.start("kill -TERM $$"))) == ("FAILED", -1, 15)
    assert outcome(py.finish(py.start("sleep 60 & wait", timeout=0.05))) == ("TIMED_OUT", None, 9)
    unborn = py.finish(py.start("true", cwd="missing"))
    assert (*outcome(unborn), unborn["error_code"]) == ("FAILED", None, None, "SPAWN_FAILED")

    command = py.start("sleep 60 & wait")
    kills = [py.call("process.kill", command_id=name)["status"] for name in (command, command, "other")]
    assert kills == ["KILLED", "ALREADY_EXITED", "NOT_FOUND"]
    assert outcome(py.finish(command)) == ("KILLED", None, 9)


def test_an_id_runs_once(py):
    command = py.start("echo >> runs")
    py.finish(command)
    assert py.call("process.start", command_id=command, cmd="echo >> runs", envs={})["status"] == "SUCCEEDED"
    assert py.sh("cat runs") == "\n"
    status, body = py.answer("process.start", command_id=command, command="echo >> runs", timeout=0)
    assert (status, body["error_code"]) == (409, "COMMAND_CONFLICT")
    status, body = py.answer("process.get", command_id="other")
    assert (status, body["error_code"]) == (404, "COMMAND_NOT_FOUND")


def test_output_past_the_cap_is_counted_and_the_exit_code_kept(py):
    record = py.finish(py.start("yes | head -c 5242880; yes | head -c 5242880 >&2; exit 7"))
    assert (record["exit_code"], record["truncated"]) == (7, True)
    for stream in ("stdout", "stderr"):
        assert record[stream] == "y\n" * 2**21
        assert (record[f"{stream}_total_bytes"], record[f"{stream}_truncated"]) == (5 * 2**20, True)


def test_a_command_ends_with_its_shell_and_children_are_still_heard(py):
    py.sh("mkfifo gate")
    command = py.start("(cat gate; sleep 0.1; echo late) & echo up")
    eventually(lambda: py.call("process.list")["processes"][0]["status"] == "SUCCEEDED")
    assert py.call("process.kill", command_id=command)["status"] == "ALREADY_EXITED"
    assert py.call("process.wait", command_id=command, timeout=0.1)["stdout"] == "up\n"
    py.sh("echo through > gate")
    assert py.call("process.get", command_id=command)["stdout"] == "up\nthrough\nlate\n"


def test_a_retry_may_spell_its_directory_and_timeout_otherwise(py):
    command = py.start("true", timeout=5)
    for args, status in [
        ({"timeout": 5.0001, "cwd": ""}, 200),
        ({"timeout": 5.001}, 409),
        ({"timeout": 1e308}, 409),
    ]:
        assert py.invoke("process.start", command_id=command, command="true", **args).status_code == status


def test_an_environments_variables_lower_the_limits_of_its_commands(py_shim):
    lower = {"EXECD_COMMAND_OUTPUT_LIMIT_BYTES": "3", "EXECD_COMMAND_REGISTRY_MAX_RECORDS": "1"}
    with Workplace(py_shim, env=lower | {"EXECD_COMMAND_RESULT_TTL_SECS": "never"}) as place:
        assert place.finish(first := place.start("echo hello"))["stdout"] == "hel"
        place.start("true")
        assert place.invoke("process.get", command_id=first).status_code == 410


def test_stdin_refusals(py):
    def code(command, **args):
        return py.answer("process.stdin", command_id=command, **args)[1]["error_code"]

    assert py.finish(finished := py.start("cat"))["stdout"] == ""
    assert code(finished, data="x") == "COMMAND_NOT_RUNNING"
    assert code(py.start("sleep 60"), data="x") == "STDIN_UNAVAILABLE"
    assert code(py.start("exec sleep 60 <&-", want_stdin=True), data="x" * 200_000) == "STDIN_WRITE_FAILED"
    closed = py.start("sleep 60", want_stdin=True)
    assert [code(closed, eof=True), code(closed, eof=True), code(closed)] == [None, None, "STDIN_UNAVAILABLE"]


def test_a_shell_keeps_its_state_and_repeats_its_last_result(py):
    py.call("shell.create", session_id="s")
    assert py.invoke("shell.create", session_id="s").status_code == 400
    assert py.call("shell.poll", session_id="s") == {"status": "running"}
    py.run_in_shell("word=kept")
    result = py.run_in_shell("echo $word >&2; (exit 3)")
    assert (result["exit_code"], result["stderr"]) == (3, "")
    assert "kept\r\n" in result["stdout"]
    assert py.call("shell.poll", session_id="s") == result


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/sh"])
def test_a_command_reaches_the_shell_as_it_was_sent(py, shell):
    py.call("shell.create", session_id="s", shell=shell)
    odd = "".join(map(chr, range(1, 128))).replace("'", "") + "中\n^a^b\n" + "x" * 20_000
    for command, output in [
        ("printf 'x\ty' | wc -c", "3"),
        ('echo "wow!ok" !! !$', "wow!ok !! !$"),
        ("cat <<END\n\ta\n!b\nEND\necho after # comment", "\ta\n!b\nafter"),
        (f"printf %s '{odd}' > odd", ""),
        ("echo __EXECD_DONE_7__ > /dev/tty; PS1=; test -t 0 && printf terminal", "terminal"),
        ("read line; echo went on", "went on"),
        ("cat > unended <<END\nas sent", None),
        ("exec > elsewhere 2>&1", ""),
    ]:
        result = py.run_in_shell(command)
        assert output in (Shell._clean_output(result["stdout"]), None), command
        assert result["exit_code"] == 0, command
    assert py.sh("cat unended").strip() == "as sent"
    assert py.call("file.read", path="odd")["data"] == odd


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/sh"])
def test_an_incomplete_command_fails_and_the_shell_goes_on(py, shell):
    py.call("shell.create", session_id="s", shell=shell)
    py.run_in_shell("word=kept; cd /")
    broken = [
        "echo it's",
        'echo "a',
        "echo `a",
        "echo $(a",
        "echo ${a",
        "if true; then",
        "true &&",
        "true |",
        "true && # comment\n# another\n",
        "(",
        ")",
    ]
    for command in (*broken, "sh -c 'kill -INT $$'"):
        assert py.run_in_shell(command)["exit_code"] != 0, command
        assert Shell._clean_output(py.run_in_shell("echo $word $PWD")["stdout"]) == "kept /", command
    for command in ("cat <<END\nunended", "echo a \\", "sh"):
        assert py.run_in_shell(command)["exit_code"] == 0, command
    assert py.run_in_shell("(exit 3)")["exit_code"] == 3


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/sh"])
def test_set_e_ends_a_shell_only_where_it_would_at_a_prompt(py, shell):
    py.call("shell.create", session_id="s", shell=shell)
    commands = ("set -e; test -f no && echo found", "! true", "true", "(exit 4); true", "true")
    assert [py.run_in_shell(command)["exit_code"] for command in commands] == [1, 1, 0, 4, 4]


def test_a_command_sent_before_the_last_has_ended_gets_its_own_result(py):
    py.sh("mkfifo gate")
    py.call("shell.create", session_id="s")
    for command in ("cat gate; (exit 3)", "echo $((20 + 2)); (exit 4)", "echo $((30 + 3)); (exit 5)"):
        py.call("shell.run", session_id="s", command=command)
    py.sh("echo first > gate")
    result = py.shell_result()
    assert result["exit_code"] == 5
    assert {"first", "22", "33"} & set(result["stdout"].split()) == {"33"}
    assert py.run_in_shell("(exit 6)")["exit_code"] == 6


def test_a_shell_does_not_notice_a_pause(py):
    py.call("shell.create", session_id="s")
    py.call("shell.run", session_id="s", command="sh -c ': > up; until [ -e end ]; do :; done; exit 7'")
    eventually(lambda: py.exists("up"))
    for operation in ("pause", "resume") * 8:
        decoded(py.operate(operation))
    py.sh("touch end")
    assert py.shell_result()["exit_code"] == 7


def test_a_shell_that_exits_says_so(py):
    py.call("shell.create", session_id="s", shell="/bin/sh")
    assert py.run_in_shell("exit 5")["exit_code"] == 5
    assert py.run_in_shell("true") == {"status": "done", "stdout": "", "stderr": "", "exit_code": 5}


def test_closing_a_shell_ends_its_command(py):
    py.call("shell.create", session_id="s")
    py.call("shell.run", session_id="s", command="sh -c 'echo $$ > pid; exec sleep 60'")
    pid = eventually(lambda: py.call("file.read", path="pid")["data"])
    for _ in range(2):
        assert py.call("shell.close", session_id="s") == {"error": None}
    eventually(lambda: py.call("process.exec", cmd=f"kill -0 {pid}")["exit_code"])
    assert py.answer("shell.poll", session_id="s") == (
        400,
        {"status": "error", "error": "session s not found"},
    )
    assert py.invoke("shell.create", session_id="s", shell="missing").status_code == 400
