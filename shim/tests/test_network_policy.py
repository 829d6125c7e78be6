"""Network policies, and what changes when environments share this machine's network."""

import pytest
from adx_environment import Environment, NetworkPolicy

from network_support import Outside, get, listening, put_network, python
from shim_process import ENVIRONMENTS, Sandbox, decoded

pytestmark = pytest.mark.usefixtures("bubblewrap")
BLOCK = {"blockNetwork": True}


def reaches(sandbox, outside):
    script = "import socket, sys; print(socket.socket().connect_ex(('127.0.0.1', int(sys.argv[1]))))"
    return sandbox.sh(python(script, outside.port)) == "0\n"


def is_running(sandbox, command_id):
    return sandbox.invoke("process.get", command_id=command_id).json().get("status") == "RUNNING"


def test_a_block_holds_and_spares_ports_and_the_tunnel(host_shim, outside):
    options = {"network": NetworkPolicy.block(), "port_forwardings": [8080], "upstream": outside.address}
    with Environment(connection=host_shim.connection(), **options) as environment:
        sandbox, url = Sandbox(host_shim, environment.id), environment.get_port_url(8080)
        assert not reaches(sandbox, outside)
        assert " 201 " in sandbox.sh(get("/", environment.get_tunnel_url().rpartition(":")[2]))
        environment.commands.run("python3 -S -m http.server --bind 127.0.0.1 8080", background=True)
        listening(url, environment.get_port_auth_headers())
        assert host_shim.http.get(url).status_code == 200
        assert host_shim.http.get(url, headers={"X-Auth": "wrong"}).status_code == 401


def test_a_block_can_be_set_and_lifted(host_shim, outside):
    with Environment(connection=host_shim.connection()) as environment:
        sandbox = Sandbox(host_shim, environment.id)
        sandbox.sh("echo kept > file")
        sandbox.call("process.start", command="sleep 60", command_id="early")
        environment.update_network_policy(None)
        assert (reaches(sandbox, outside), is_running(sandbox, "early")) == (True, True)
        environment.update_network_policy(NetworkPolicy.block())
        assert (reaches(sandbox, outside), is_running(sandbox, "early")) == (False, False)

        snapshot = sandbox.snapshot()
        for fields, is_open in (({}, False), ({"network": {"blockNetwork": False}}, True)):
            with host_shim.create(snapshotId=snapshot, **fields) as clone:
                assert reaches(clone, outside) == is_open
        environment.pause()
        environment.update_network_policy(None)
        assert sandbox.status == "paused"
        assert (reaches(sandbox, outside), sandbox.sh("cat file")) == (True, "kept\n")


def test_a_policy_still_holds_once_the_shim_shares_the_network(new_shim, outside):
    before = new_shim().start()
    names = [before.create(network=policy).id for policy in (BLOCK, {"dnsBlacklist": ["a.test"]}, {})]
    updated = before.create()
    updated.call("process.start", command="sleep 60", command_id="early")
    assert decoded(put_network(updated, BLOCK)) == {"success": True}
    assert is_running(updated, "early")
    before.stop()
    after = new_shim(state_dir=before.state, network="host", token="s3cret").start()
    assert [reaches(Sandbox(after, name), outside) for name in (*names, updated.id)] == [
        False,
        False,
        True,
        False,
    ]


def traffic(egress, *rules, ingress="allow"):
    rules = [{"action": action, "direction": direction, "protocol": "tcp"} for action, direction in rules]
    actions = {"ingressDefaultAction": ingress, "egressDefaultAction": egress}
    return {"schemaVersion": 2, "traffic": {**actions, "mode": "stateful", "rules": rules}}


@pytest.mark.parametrize(
    ("policy", "outcome", "holds_without_a_network"),
    [
        ({"blockNetwork": False}, "open", True),
        (traffic("allow", ("allow", "both")), "open", True),
        (traffic("deny"), "blocked", True),
        (BLOCK | {"dnsBlacklist": ["a.test"]}, "blocked", True),
        ({"dnsBlacklist": ["a.test"]}, "refused", True),
        ({"dns": {"defaultAction": "deny"}}, "refused", True),
        (traffic("allow", ("deny", "egress")), "refused", True),
        (traffic("deny", ("allow", "egress")), "refused", False),
        (traffic("allow", ("deny", "ingress")), "refused", False),
        (traffic("allow", ingress="deny"), "refused", False),
        (
            {"dns": {"defaultAction": "deny", "rules": [{"action": "allow", "pattern": "a"}]}},
            "refused",
            False,
        ),
    ],
)
def test_a_policy_is_applied_or_refused(
    host_shim, py_shim, outside, policy, outcome, holds_without_a_network
):
    created = host_shim.http.post(ENVIRONMENTS, json={"network": policy})
    if outcome == "refused":
        assert (created.status_code, "network cannot be applied" in created.text) == (501, True)
    else:
        with Sandbox(host_shim, decoded(created)["environmentId"]) as sandbox:
            assert reaches(sandbox, outside) == (outcome == "open")
    with py_shim.create() as sandbox:
        assert put_network(sandbox, policy).status_code == (200 if holds_without_a_network else 501)


def test_a_bad_update_changes_nothing(host_shim, outside):
    with host_shim.create(network=BLOCK) as sandbox:
        assert put_network(sandbox, {"blockNetwork": 0}).status_code == 400
        assert put_network(sandbox, {"dnsBlacklist": ["a.test"]}).status_code == 501
        assert not reaches(sandbox, outside)
    assert put_network(sandbox, {}).status_code == 404


def test_tunnels_on_one_loopback_stay_apart(host_shim, outside):
    def create(upstream, **tunnel):
        return host_shim.http.post(
            ENVIRONMENTS, json={"extra_config": {"upstream": upstream}, "tunnel": tunnel}
        )

    with Outside() as second:
        made = {server: decoded(create(server.address)) for server in (outside, second)}
        for server, result in made.items():
            sandbox = Sandbox(host_shim, result["environmentId"])
            sandbox.sh(get(f"/{sandbox.id}", result["tunnel"]["proxyPort"]))
            assert server.seen[-1] == f"/{sandbox.id}"
        for port in (made[second]["tunnel"]["proxyPort"], second.port):
            refused = create(second.address, proxyPort=port)
            assert (refused.status_code, "proxyPort" in refused.text) == (409, True)
        assert create(second.address, proxyPort=80).status_code == 501
