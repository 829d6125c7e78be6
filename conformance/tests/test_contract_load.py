import functools
import json
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import jsonschema_rs
import msgspec
import pytest

from adx_conformance.contract import lock
from adx_conformance.contract.load import load
from adx_conformance.operations.catalogue import PROFILES
from adx_conformance.values.errors import CannotRun
from small_contract import DOCUMENT, EMPTY, GONE, TEXT, build, edited, line_of

PINNED = "a7ca2f51f14631e474a2d58453820979aedd55a2"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "api.yaml").write_text(TEXT)
    return tmp_path


@pytest.fixture
def server(folder):
    """Serves the folder, and lists the paths that were asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", asked
        httpd.shutdown()


def test_each_action_has_its_own_request_and_result():
    contract = build()
    assert list(contract.operations) == ["createThing", "file.list", "process.run"]
    action = contract.find("process.exec")
    assert (action.id, action.actions) == ("process.run", ("process.run", "process.exec"))
    assert (action.method, action.path, action.parameters[0].name) == ("POST", "/direct/{id}/invoke", "id")
    assert list(action.request["properties"]["args"]["properties"]) == ["cmd", "mode"]
    assert action.result["required"] == ["exit_code"]
    assert contract.find("invoke") is None


def test_an_action_keeps_the_id_that_the_base_gave_it():
    names = {"/components/schemas/Exec/properties/action/enum": ["new.name", "process.exec"]}
    assert "new.name" in build(edited(names)).operations
    assert build(edited(names), build()).find("new.name").id == "process.run"


def test_a_cycle_inside_a_content_schema_still_validates():
    result = build().operations["createThing"].result
    tree = jsonschema_rs.validator_for(
        result["properties"]["data"]["contentSchema"] | {"$defs": result["$defs"]}
    )
    assert tree.is_valid({"children": [{"children": [{"label": "leaf"}]}]})
    assert not tree.is_valid({"children": [{"children": [{"label": 1}]}]})


def test_every_kind_of_source_gives_the_same_contract(folder, server, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    (other / "api.json").write_text(json.dumps(DOCUMENT, indent="\t"), encoding="utf-8-sig", newline="\r\n")
    (other / "unrelated.yml").write_text("theme: dark\n")
    locked = tmp_path_factory.mktemp("lock") / "lock.json"
    locked.write_text(lock.as_text(build()))
    for source in (folder, folder / "api.yaml", other, locked, f"{server[0]}/api.yaml"):
        operations = load([str(source)], EMPTY).operations
        assert msgspec.json.encode(operations) == msgspec.json.encode(build().operations)


def test_a_clean_checkout_names_its_commit(tmp_path, require):
    require(shutil.which("git"), "needs git")
    file = tmp_path / "platform/api/openapi/data-plane.yaml"
    file.parent.mkdir(parents=True)
    file.write_text(TEXT)
    assert load([str(tmp_path)]).commit is None
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add"], ["rev-parse", "HEAD"]):
        head = subprocess.check_output([*git, *command], text=True).strip()
    assert load([str(tmp_path)]).commit == head
    file.write_text(TEXT.replace("64", "65"))
    assert load([str(tmp_path)]).commit is None


def test_a_reference_may_lead_to_another_file_of_the_contract(folder):
    document = edited({"/components/schemas/Exit": {"$ref": "./parts.json#/Exit"}})
    (folder / "api.yaml").write_text(json.dumps(document))
    (folder / "parts.json").write_text(json.dumps({"Exit": DOCUMENT["components"]["schemas"]["Exit"]}))
    assert load([str(folder)], EMPTY).operations == build().operations
    assert load([str(folder / "api.yaml")], EMPTY).operations == build().operations


@pytest.mark.parametrize(
    "reference", ["../outside.yaml", "parts/link.yaml", "{tmp}/outside.yaml", "parts/key.txt"]
)
def test_a_reference_never_leaves_the_documents_in_the_folder(tmp_path, reference):
    (tmp_path / "api/parts").mkdir(parents=True)
    for name in ("outside.yaml", "api/parts/key.txt"):
        (tmp_path / name).write_text("type: object")
    (tmp_path / "api/parts/link.yaml").symlink_to(tmp_path / "outside.yaml")
    document = edited({"/components/schemas/Exit": {"$ref": reference.format(tmp=tmp_path)}})
    (tmp_path / "api/api.json").write_text(json.dumps(document))
    with pytest.raises(CannotRun, match="leads outside the contract"):
        load([str(tmp_path / "api")])


def test_a_file_that_a_3_0_contract_refers_to_is_3_0_too(tmp_path):
    (tmp_path / "api.yaml").write_text("openapi: 3.0.3\npaths: {/a: {$ref: 'paths/a.yaml'}}")
    (tmp_path / "paths").mkdir()
    schema = "{type: number, nullable: true, minimum: 0, exclusiveMinimum: true}"
    (tmp_path / "paths/a.yaml").write_text(f"get: {{parameters: [{{name: n, in: query, schema: {schema}}}]}}")
    [parameter] = load([str(tmp_path)]).operations["GET /a"].parameters
    assert parameter.schema == {"type": ["null", "number"], "exclusiveMinimum": 0}


def test_a_reference_never_fetches(folder, server):
    url, asked = server
    for key in ("$ref", "$dynamicRef", "x-adx-result-schema"):
        (folder / "api.yaml").write_text(json.dumps(edited({"/components/schemas/Exit": {key: f"{url}/x"}})))
        with pytest.raises(CannotRun, match=r"leads outside the contract|not supported"):
            load([f"{url}/api.yaml"])
    assert set(asked) == {"/api.yaml"}


def test_a_failed_download_is_named_without_its_query(server):
    with pytest.raises(CannotRun, match=r"/absent\.yaml: HTTP Error 404") as caught:
        load([f"{server[0]}/absent.yaml?token=secret"])
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("maximum: 64", "maximum: lots", "not a valid schema at 'maximum'"),
        ("path: {type: string,", "path: {type: strng,", "not a valid schema at 'type'"),
        ("'^[a-z]+$'", "'^[a-z+$'", "not a valid schema at 'pattern'"),
        (
            "responses/Error'}",
            "responses/Eror'}",
            "the reference '#/components/responses/Eror' leads nowhere",
        ),
        (
            "schema: '#/components/schemas/Exit'",
            "schema: '#/Nothing'",
            "the reference '#/Nothing' leads nowhere",
        ),
        ("in: header, schema", "in: body, schema", "`in` must be one of"),
        ("{name: id, in: path", "{in: path", "'name' is missing"),
        ("        required: true\n", "        required: maybe\n", "'required' must be true or false"),
        ("        200:", "        OK:", "'OK' is not a status"),
        ("{key: []}", "{other: []}", "the security scheme 'other' is not defined"),
        ("openapi: 3.1.0", "openapi: 2.0", "only OpenAPI 3"),
        ("openapi: 3.1.0", "swagger: '2.0'", "not an OpenAPI 3 document"),
        (
            "    Tree:\n",
            "    Tree:\n      $ref: '#/components/schemas/Tree'\n",
            "this schema is defined as itself",
        ),
    ],
)
def test_a_broken_contract_is_refused_with_its_line(old, new, cause):
    with pytest.raises(CannotRun, match=f"^api.yaml:{line_of(old)}: {cause}"):
        build(TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"/components/responses/Error": {"$ref": "#/components/responses/Error"}}, "leads back to itself"),
        (
            {"/components/schemas/List/properties/action/const": "process.exec"},
            "'process.exec' is defined twice",
        ),
        ({"/components/schemas/List/properties/action": GONE}, "has no `action`"),
        ({"/paths": GONE}, "'paths' is missing"),
    ],
)
def test_a_contract_that_contradicts_itself_is_refused(edits, cause):
    with pytest.raises(CannotRun, match=cause):
        build(edited(edits))


@pytest.mark.parametrize(("levels", "width", "cause"), [(20, 9, "300,000 values"), (2000, 1, "64 deep")])
def test_references_that_explode_are_refused(levels, width, cause):
    def level(number):
        return {"properties": {str(key): {"$ref": f"#/components/schemas/L{number}"} for key in range(width)}}

    chain = {f"/components/schemas/L{number}": level(number + 1) for number in range(levels)}
    last = {f"/components/schemas/L{levels}": {}, "/components/schemas/Exit": level(0)}
    with pytest.raises(CannotRun, match=cause):
        build(edited(chain | last))


def test_an_emptied_file_is_not_passed_over(folder):
    (folder / "environment.yaml").write_text("")
    with pytest.raises(CannotRun, match=r"environment\.yaml:1: not an OpenAPI 3 document"):
        load([str(folder)])


def test_a_folder_without_a_contract_is_refused(tmp_path):
    with pytest.raises(CannotRun, match="no YAML or JSON file"):
        load([str(tmp_path)])


def test_the_built_in_lock_is_sound_and_has_what_the_shim_declares():
    contract = load([])
    assert contract.commit == PINNED
    of_the_next_contract = {"prepareSnapshot", "protectAgentGolden", "retireAgentGolden"}
    assert PROFILES["full"] - contract.operations.keys() == of_the_next_contract
    assert sum(len(operation.actions) for operation in contract.operations.values()) == 35
    assert load([str(lock.BUILT_IN)]).operations == contract.operations
    for operation in contract.operations.values():
        for schema in operation.schemas():
            jsonschema_rs.validator_for(schema)


def test_the_pinned_files_and_the_lock_give_the_same_bytes(shared):
    files = sorted(map(str, (shared / "contract/pinned").iterdir()), reverse=True)
    contract = load(files)
    assert contract.commit == PINNED
    assert msgspec.json.encode(contract.operations) == msgspec.json.encode(load([]).operations)
    assert load([str(shared / "contract/next")]).commit is None
