"""The ways to a live execd. execd itself cannot be installed, so these use our stand-in and our shim."""

import json
import shutil
import ssl
import subprocess
from pathlib import Path

import aiohttp
import pytest
import yaml
from aiohttp import web
from yarl import URL

from adx_conformance.library import FIXTURES
from live_servers import conformance, gate, running_shim, running_stand_in, serving, stand_in_binary


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    with running_stand_in(tmp_path_factory.mktemp("stand-in")) as server:
        yield "--execd", server.url, "--execd-token", server.token


def test_a_whole_run_on_a_binary_passes_with_execds_faults_as_classes(tmp_path):
    outcome = gate("--execd", stand_in_binary(tmp_path), out=tmp_path)
    assert outcome.code == 0, outcome.text
    assert [target["mode"] for target in outcome.record["targets"]] == ["live", "live"]
    assert "(recorded)" not in outcome.text
    assert {
        entry["name"] for entry in outcome.record["entries"] if entry["kind"] == "execd"
    } <= outcome.entries("observed")
    skipped = {(skipped["scenario"], skipped["target"]) for skipped in outcome.record["skipped"]}
    assert ("process.start/timeout-1e300", "execd") in skipped
    for operation in outcome.record["operations"]:
        if operation["id"].startswith("file."):
            for coverage in operation["coverage"].values():
                assert coverage["succeeded"] >= coverage["valid"] / 2, operation
                assert coverage["compared"] > 20, operation


def test_runs_on_one_execd_do_not_leak_into_each_other(py_shim, stand_in, tmp_path):
    for _ in range(2):
        outcome = gate(*py_shim, *stand_in, "--only=process.list", "--only=shell.close", out=tmp_path)
        assert outcome.code == 0, outcome.text
    look = {
        "action": "process.exec",
        "args": {"cmd": "ls -d /tmp/tmp[mpt][mpt][mpt][mpt][mpt][mpt][mpt][mpt][mpt]*"},
    }
    curl = ["curl", "-s", f"{stand_in[1]}/invoke", "-H", f"X-Auth: {stand_in[3]}", "-d", json.dumps(look)]
    if shutil.which("bwrap"):
        assert json.loads(subprocess.run(curl, capture_output=True).stdout)["stdout"] == ""


def test_a_finding_is_not_replayed_without_the_execd_that_it_rests_on(py_shim, stand_in, tmp_path):
    (tmp_path / "execd.yaml").write_text("format: 1\nentries: []\n")
    options = "--only=process.capabilities", "--allowlist", tmp_path / "execd.yaml"
    found = gate(*py_shim, *stand_in, *options, out=tmp_path).new
    assert any("may not have this field" in finding["expected"] for finding in found)
    path = Path(found[0]["saved"])
    # A binary, unlike this URL, is not saved.
    path.write_text(path.read_text().replace(json.dumps(stand_in[1]), "null"))
    forgetful = conformance("replay", path, *py_shim[2:])
    assert (forgetful.code, "rests on the run's --execd" in forgetful.text) == (2, True)


def test_what_is_recorded_replays(py_shim, stand_in, tmp_path):
    only, recordings = ("--only=process.get", "--only=file.stat"), tmp_path / "execd.jsonl"
    outcome = conformance("record", *stand_in, *only, "--out", recordings)
    assert outcome.code == 0, outcome.text
    header, *lines = map(json.loads, recordings.read_text().rstrip("\n").split("\n"))
    scenarios = {scenario["id"]: scenario for scenario in lines}
    assert header["format"] == 1
    assert "/0/json/pid" in scenarios["process.get/finished-twice"]["volatile"]
    assert any(name.startswith("generated/file.stat/") for name in scenarios)
    assert stand_in[3] not in recordings.read_text()
    outcome = gate(*py_shim, *only, "--recordings", recordings, out=tmp_path)
    assert outcome.code == 0, outcome.text
    assert "a server given as execd" in " ".join(outcome.text.split())


def test_a_platform_is_reached_over_tls_with_its_key(py_shim, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    # The shim that plays the platform has its own departures, and none of execd's faults.
    departures = yaml.safe_load((FIXTURES / "allowlist/shim.yaml").read_text())
    for entry in departures["entries"]:
        entry |= {"name": f"second-{entry['name']}", "target": "execd"}
    (tmp_path / "execd.yaml").write_text(yaml.safe_dump(departures))
    images = set()

    with running_shim("execd") as shim:

        async def relay(request):
            body = await request.read()
            images.add(b"team/base" in body)
            url = URL(shim.url + request.raw_path, encoded=True)
            async with aiohttp.request(request.method, url, headers=request.headers, data=body) as answer:
                kept = {
                    name: answer.headers[name]
                    for name in ("Content-Type", "X-Request-Id")
                    if name in answer.headers
                }
                return web.Response(status=answer.status, headers=kept, body=await answer.read())

        with serving(relay, context) as url:
            options = (
                *py_shim,
                "--execd",
                url,
                "--execd-token",
                shim.token,
                "--only=file.stat",
                "--only=deleteEnvironment",
            )
            untrusted = gate(*options, out=tmp_path)
            options += (
                "--ca-file",
                certificate,
                "--image",
                "team/base",
                "--allowlist",
                tmp_path / "execd.yaml",
            )
            outcome = gate(*options, out=tmp_path)
    assert (untrusted.code, "CERTIFICATE_VERIFY_FAILED" in untrusted.text) == (2, True)
    assert outcome.code == 0, outcome.text
    assert "ADX platform" in outcome.text
    assert True in images
