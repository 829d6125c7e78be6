"""An image's entrypoint and its readiness probe."""

import pytest
from adx_environment import Environment, ReadinessProbe

from shim_process import ENVIRONMENTS, decoded, eventually


def workload(registry, *scripts, **fields):
    process = {"process": {"commands": [["sh", "-c", script] for script in scripts]}} if scripts else {}
    return {"image": registry.tiny, "inheritEntrypoint": True} | process | fields


def test_the_official_client_waits_for_the_entrypoint(own_shim, registry):
    image = registry.push("job:1", Entrypoint=["sh", "-c"], Cmd=["echo failed in $PWD >&2; exit 7"])
    with Environment(image=image, inherit_entrypoint=True, connection=own_shim.connection()) as environment:
        assert environment.wait_entrypoint() == 7
        assert environment.entrypoint_exit_info["stderr_tail"] == "failed in /\n"


def test_the_official_client_may_ask_for_a_probe(own_shim, registry):
    probe = ReadinessProbe.tcp_socket(port=80, period_seconds=1)
    asked = {"image": registry.tiny, "inherit_entrypoint": True, "readiness_probe": probe}
    with Environment(**asked, connection=own_shim.connection()) as environment:
        assert environment.commands.run("wget -qO- 127.0.0.1/page").stdout == "of the image\n"


def test_it_starts_again_with_the_guest(own_shim, registry):
    with own_shim.create(**workload(registry)) as sandbox:
        assert sandbox.call("entrypoint.poll", wait_timeout=0)["status"] == "running"
        assert eventually(lambda: sandbox.sh("cat /tmp/started; true")) == "from-cmd\n"
        sandbox.sh("rm /tmp/started")
        decoded(sandbox.operate("pause"))
        decoded(sandbox.operate("reload"))
        assert eventually(lambda: sandbox.sh("cat /tmp/started; true")) == "from-cmd\n"


def test_a_failing_command_ends_the_others(own_shim, registry):
    with own_shim.create(**workload(registry, "true", "sleep 607", "sleep 0.1; kill -TERM $$")) as sandbox:
        ending = sandbox.call("entrypoint.poll")
        assert (ending["signal_name"], ending["shell_exit_code"], ending["exit_code"]) == (
            "SIGTERM",
            143,
            None,
        )
        eventually(lambda: "607" not in sandbox.sh("ps"))


def test_a_pid_is_not_free_for_another_process_while_it_may_be_signalled(own_shim, registry):
    script = "(while kill -0 $$; do :; done; echo freed >&2) & exit 3"
    with own_shim.create(**workload(registry, script)) as sandbox:
        ending = sandbox.call("entrypoint.poll")
        assert (ending["exit_code"], ending["stderr_tail"]) == (3, "")
        eventually(lambda: not sandbox.sh(f"ls -d /proc/{ending['pid']}; true"))


@pytest.mark.parametrize(
    ("script", "probe", "cause"),
    [
        ("sleep 9", {"exec": {"command": ["sleep", "9"]}}, "timed out after"),
        ("sleep 9", {"exec": {"command": ["sh", "-c", "exit 4"]}}, "its command exited with code 4"),
        ("sleep 9", {"tcpSocket": {"port": 81}}, "Connection refused"),
        ("echo no licence >&2; exit 3", {"exec": {"command": ["false"]}}, "code 3. no licence"),
    ],
)
def test_a_create_fails_unless_it_gets_ready(own_shim, registry, script, probe, cause):
    body = workload(registry, script, readinessProbe=probe, initCallTimeoutSeconds=1, name="unready")
    response = own_shim.http.post(ENVIRONMENTS, json=body)
    assert (response.status_code, cause in response.json()["message"]) == (400, True), response.text
    assert not (own_shim.state / "environments/unready").exists()


def test_a_create_from_a_snapshot_waits_as_long_as_it_asks(own_shim, registry):
    probe = {"exec": {"command": ["test", "!", "-e", "/busy"]}}
    body = workload(registry, "sleep 600", readinessProbe=probe, initCallTimeoutSeconds=600)
    with own_shim.create(**body) as source:
        source.sh("touch /busy")
        body = {"snapshotId": source.snapshot(), "initCallTimeoutSeconds": 1}
    assert "initCallTimeoutSeconds ran out" in own_shim.http.post(ENVIRONMENTS, json=body).json()["message"]


def test_what_cannot_start_is_refused(own_shim, registry):
    bodies = {
        "'absent' did not start": workload(registry, process={"commands": [["true"], ["absent"]]}),
        "in '/absent'": workload(registry, process={"cwd": "/absent"}),
        "no Entrypoint or Cmd": workload(registry, image=registry.push("bare:1")),
    }
    for cause, body in bodies.items():
        response = own_shim.http.post(ENVIRONMENTS, json=body)
        assert (response.status_code, cause in response.json()["message"]) == (400, True), response.text
