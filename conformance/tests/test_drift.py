import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from adx_conformance.cli.drift import drift as command
from adx_conformance.contract.load import load
from adx_conformance.drift.compare import compare
from adx_conformance.drift.rules import RULES
from adx_conformance.verdict import allowlist
from adx_reports.drift import transition
from small_contract import DOCUMENT, GONE, TEXT, build, edited, line_of

BASE = build()
SCHEMAS = "/components/schemas"
ARGS = f"{SCHEMAS}/List/properties/args"
DEPTH, PATH = f"{ARGS}/properties/depth", f"{ARGS}/properties/path"
NAMES = f"{SCHEMAS}/Exec/properties/action/enum"
MODE = f"{SCHEMAS}/Exec/properties/args/properties/mode"
EXIT = f"{SCHEMAS}/Exit/properties"
ENTRY = f"{SCHEMAS}/Listing/properties/entries/items/properties"
INVOKE = "/paths/~1direct~1{id}~1invoke/post"
VARIANTS = f"{INVOKE}/requestBody/content/application~1json/schema/oneOf"
RESULTS = f"{INVOKE}/responses/200/content/application~1json/schema/anyOf"
CREATE = "/paths/~1things/post"
NAME = f"{CREATE}/requestBody/content/application~1json/schema/properties/name"
DATA = f"{CREATE}/responses/200/content/application~1json/schema/properties/data"
THINGS = DOCUMENT["paths"]["/things"]
QUERY = {"name": "page", "in": "query", "schema": {"type": "integer"}}
NEW_ACTION = {"properties": {"action": {"const": "file.copy"}}, "x-adx-result-schema": f"#{SCHEMAS}/Exit"}

# Each edit, with the rule and class that it has going forward, and going back.
CASES = [
    ({"/paths/~1more": {"get": {}}}, "operation-added implementer", "operation-removed breaking"),
    ({f"{CREATE}/operationId": "makeThing"}, "operation-renamed implementer", None),
    ({"/paths/~1things": GONE, "/paths/~1items": THINGS}, "route-changed breaking", None),
    ({f"{VARIANTS}/2": NEW_ACTION}, "action-added implementer", "action-removed breaking"),
    ({f"{NAMES}/2": "a.first"}, "alias-added implementer", "alias-removed breaking"),
    ({f"{NAMES}/0": GONE}, "alias-removed breaking", "alias-added implementer"),
    ({f"{RESULTS}/2": {"type": "array"}}, "result-union-changed implementer", None),
    ({"/security/1": GONE}, "security-removed breaking", "security-added implementer"),
    ({f"{CREATE}/parameters/1": QUERY}, "parameter-added implementer", "parameter-removed breaking"),
    (
        {f"{CREATE}/parameters/1": QUERY | {"required": True}},
        "required-parameter-added breaking",
        "parameter-removed breaking",
    ),
    ({f"{CREATE}/parameters/0/required": True}, "now-required breaking", "now-optional implementer"),
    (
        {f"{CREATE}/parameters/0/schema/maxLength": 9},
        "bound-tightened breaking",
        "bound-loosened implementer",
    ),
    ({f"{CREATE}/requestBody": GONE}, "body-removed breaking", "body-added implementer"),
    ({f"{CREATE}/requestBody/required": True}, "now-required breaking", "now-optional implementer"),
    ({f"{CREATE}/responses/409": {}}, "status-added implementer", "status-removed implementer"),
    ({f"{CREATE}/responses/202": {}}, "success-status-added breaking", "success-status-removed breaking"),
    (
        {f"{CREATE}/responses/200/content/text~1plain": {}},
        "media-type-added implementer",
        "media-type-removed breaking",
    ),
    ({f"{CREATE}/responses/200/headers": GONE}, "header-removed breaking", "header-added implementer"),
    (
        {f"{CREATE}/responses/200/headers/ETag/required": True},
        "now-required implementer",
        "now-optional breaking",
    ),
    ({f"{ARGS}/properties/description": {}}, "field-added implementer", "field-removed breaking"),
    (
        {f"{ARGS}/properties/glob": {}, f"{ARGS}/required/1": "glob"},
        "required-field-added breaking",
        "field-removed breaking",
    ),
    ({f"{SCHEMAS}/Exit/required": GONE}, "now-optional breaking", "now-required implementer"),
    ({f"{DEPTH}/type": "number"}, "type-widened implementer", "type-narrowed breaking"),
    ({f"{ENTRY}/size/type": "number"}, "type-widened breaking", "type-narrowed implementer"),
    ({f"{DEPTH}/type": "string"}, "type-changed breaking", None),
    (
        {f"{ENTRY}/permissions/type": ["string", "null"]},
        "null-allowed breaking",
        "null-forbidden implementer",
    ),
    ({f"{MODE}/enum/2": "slow"}, "enum-widened implementer", "enum-narrowed breaking"),
    ({f"{EXIT}/state/enum/2": "lost"}, "enum-widened breaking", "enum-narrowed implementer"),
    ({f"{PATH}/minLength": 2}, "bound-tightened breaking", "bound-loosened implementer"),
    ({f"{DEPTH}/maximum": GONE}, "bound-loosened implementer", "bound-tightened breaking"),
    ({f"{PATH}/pattern": "^/"}, "pattern-added breaking", "pattern-removed implementer"),
    ({f"{NAME}/pattern": "^x"}, "pattern-changed breaking", None),
    ({f"{PATH}/format": "uri"}, "format-added breaking", "format-removed implementer"),
    ({f"{EXIT}/exit_code/format": "int64"}, "format-changed breaking", "format-changed implementer"),
    ({f"{DEPTH}/default": True}, "default-changed breaking", None),
    ({f"{PATH}/default": None}, "default-added implementer", "default-removed breaking"),
    ({f"{ARGS}/additionalProperties": True}, "object-opened implementer", "object-closed breaking"),
    (
        {PATH: {"oneOf": [{"type": "array"}, {"type": "string", "minLength": 1}]}},
        "variant-added implementer",
        "variant-removed breaking",
    ),
    ({f"{DEPTH}/multipleOf": 2}, "constraint-added breaking", "constraint-removed implementer"),
    ({f"{DATA}/contentEncoding": "base32"}, "constraint-changed breaking", None),
    ({f"{DATA}/contentSchema": GONE}, "content-schema-removed breaking", "content-schema-added implementer"),
    ({f"{SCHEMAS}/Tree/properties/label/type": "integer"}, "type-changed breaking", None),
    ({f"{CREATE}/deprecated": True}, "deprecation-changed implementer", None),
    ({f"{CREATE}/x-limits": {"rate": 5}}, "extension-changed implementer", None),
    ({f"{DEPTH}/description": "Out of range values are refused."}, "prose-changed wording", None),
    ({"/info/description": "Other words."}, "prose-changed wording", None),
    ({"/info/version": "1.1.0"}, "label-changed wording", None),
    ({f"{PATH}/novelty": 1}, "unknown-change breaking", None),
    ({f"{INVOKE[:-5]}/parameters/0/style": "label"}, "style-changed breaking", None),
]


def changes_of(edits, **options):
    return compare(BASE, build(edited(edits), BASE), **options)


def kinds(changes):
    return [f"{change.rule} {change.impact}" for change in changes]


@pytest.mark.parametrize(("edits", "forward", "back"), CASES, ids=[case[1] for case in CASES])
def test_an_edit_is_one_change_judged_by_direction(edits, forward, back):
    changed = build(edited(edits), BASE)
    for changes, kind in ((compare(BASE, changed), forward), (compare(changed, BASE), back or forward)):
        assert kinds(changes) == [kind]
        assert changes[0].file == "api.yaml"
        assert changes[0].old != changes[0].new


def test_a_required_body_breaks_clients_that_sent_none():
    without = build(edited({f"{CREATE}/requestBody": GONE}))
    required = build(edited({f"{CREATE}/requestBody/required": True}))
    assert kinds(compare(without, required)) == ["required-body-added breaking"]


def test_under_not_the_direction_turns():
    loose, tight = (build(edited({f"{PATH}/not": {"maxLength": length}})) for length in (2, 5))
    assert kinds(compare(loose, tight)) == ["bound-loosened breaking"]
    assert kinds(compare(tight, loose)) == ["bound-tightened implementer"]


@pytest.mark.parametrize(("result", "owed"), [(f"#{SCHEMAS}/Exit", "process.run"), (GONE, "any action")])
def test_an_action_paired_with_another_result(result, owed):
    changes = changes_of({f"{SCHEMAS}/List/x-adx-result-schema": result})
    [change] = [change for change in changes if change.rule == "result-pairing-changed"]
    assert (change.operations, change.impact, change.new) == (
        ["file.list"],
        "breaking",
        f"the result of {owed}",
    )


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("Listing", "Entries").replace("Tree", "Node").replace("key:", "apiKey:"),
        TEXT.replace("const: file.list", "enum: [file.list]"),
        TEXT.replace("[process.run, process.exec]", "[process.exec, process.run]"),
        TEXT.replace("Out of range values", ">\n                Out of range\n                values"),
        TEXT.replace("X-Request-Id, in: header", "x-request-id, in: header, required: false, style: simple"),
        TEXT.replace("/an/example", "/another").replace("maximum: 64", "maximum: 64.0"),
        TEXT.replace("    Tree:", "    Unused: {type: string}\n    Tree:"),
        edited({f"{DATA}/contentSchema": DOCUMENT["components"]["schemas"]["Tree"]}),
        edited({f"{CREATE}/responses/4XX": DOCUMENT["components"]["responses"]["Error"]}),
        edited({f"{VARIANTS}/0": DOCUMENT["components"]["schemas"]["List"]}),
        edited({f"{CREATE}/security": [{"key": []}, {"bearer": []}]}),
    ],
    ids=lambda _: "",
)
def test_a_rewrite_is_no_drift(text):
    assert text != TEXT
    assert compare(BASE, build(text, BASE)) == []


def test_a_change_has_its_place_and_both_values():
    text = TEXT.replace("maximum: 64", "maximum: 32").replace("clamped", "refused")
    prose, bound = compare(BASE, build(text), declared={"file.list"})
    assert (bound.operations, bound.subject, bound.declared) == (["file.list"], "request /args/depth", True)
    assert (bound.line, bound.old, bound.new) == (line_of("maximum: 64"), "maximum: 64", "maximum: 32")
    assert (prose.line, prose.subject) == (line_of("clamped"), "request /args/depth (description)")
    assert (prose.old, prose.new) == ("Out of range values are clamped.", "Out of range values are refused.")


@pytest.mark.parametrize(
    ("old", "new", "marker"),
    [
        ("required: [path]", "required:\n            - path\n            - depth", "- depth"),
        (
            "            depth:",
            "            mine: {allOf: [{}, {type: string}]}\n            depth:",
            "mine:",
        ),
        (
            "              maximum: 64",
            "              allOf:\n              - maximum: 64\n              - maximum: 8",
            "maximum: 8",
        ),
        (
            "{type: string, minLength: 1}",
            "\n              ".join(["", "oneOf:", "- {type: string, minLength: 1}", "- type: array"]),
            "- type: array",
        ),
        ("{type: string, minLength: 1}", "{type: string, minLength: 1, readOnly: true}", "readOnly"),
    ],
)
def test_a_change_is_on_the_line_that_made_it(old, new, marker):
    text = TEXT.replace(old, new)
    assert [change.line for change in compare(BASE, build(text))] == [line_of(marker, text)]


def test_changed_prose_shows_the_words_that_differ():
    words = [f"w{number}" for number in range(60)]
    texts = " ".join(words), " ".join(words).replace("w20", "new").replace(" w50", "")
    [change] = compare(*(build(edited({f"{DEPTH}/description": text})) for text in texts))
    assert transition(change) == (
        "… w15 w16 w17 w18 w19 [-w20-] {+new+} w21 w22 w23 w24 w25 … "
        "w45 w46 w47 w48 w49 [-w50-] w51 w52 w53 w54 w55 …"
    )


def test_a_shared_change_is_one_row():
    [change] = compare(
        BASE, build(TEXT.replace("{error: {type: string}}", "{error: {type: object}}")), declared=()
    )
    assert change.operations == ["createThing", "file.list", "process.run"]
    assert (change.subject, change.line, change.declared) == (
        "response 4XX /error",
        line_of("{error:"),
        False,
    )


ALLOWLIST = """\
format: 1
entries:
  - name: permissions
    target: py
    reason: Null.
    proof: any
    signs: [{operations: [file.*], check: schema, pointer: /entries/*/permissions, value: null}]
  - name: clamped
    target: py
    reason: Clamped.
    proof: any
    signs:
      - {operations: [file.list], check: accepts-invalid, pointer: /args/depth, value: {type: integer}}
  - name: empty
    target: py
    reason: Refused in any `mode`.
    proof: any
    signs:
      - operations: [process.run]
        check: status
        pointer: ''
        value: 400
        when: {/request/args: {not: {required: [cmd]}}}
"""


@pytest.mark.parametrize(
    ("edits", "entries"),
    [
        ({f"{ENTRY}/permissions/type": ["string", "null"]}, ["permissions"]),
        ({f"{ENTRY}/size/type": "number"}, []),
        ({f"{DEPTH}/description": "Refused."}, ["clamped"]),
        ({f"{PATH}/minLength": 2}, []),
        ({f"{INVOKE}/description": "`file.list` now refuses more."}, ["clamped", "permissions"]),
        ({f"{INVOKE}/description": "`process.exec` now refuses more."}, ["empty"]),
        ({f"{SCHEMAS}/Exec/properties/args/properties/cmd/minLength": 1}, ["empty"]),
        ({f"{SCHEMAS}/Exec/properties/args/properties/cwd": {}}, []),
        ({f"{MODE}/enum/2": "slow"}, ["empty"]),
        ({f"{INVOKE}/responses/400": {}}, ["empty"]),
        ({f"{SCHEMAS}/Listing/description": "Sorted."}, ["permissions"]),
        ({"/components/responses/Error/description": "No."}, []),
        ({f"{VARIANTS}/0": GONE, f"{RESULTS}/0": GONE}, ["clamped", "permissions"]),
    ],
)
def test_a_change_names_the_entries_that_it_affects(tmp_path, edits, entries):
    (tmp_path / "known.yaml").write_text(ALLOWLIST)
    changes = changes_of(edits, entries=allowlist.load([tmp_path]))
    assert [change.entries for change in changes] == [entries]


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("old", "new", "exits"),
    [
        ("A refusal.", "A  refusal.", [0, 0, 0, 0]),
        ("A refusal.", "An error.", [1, 0, 0, 0]),
        ("maximum: 64", "maximum: 99", [1, 1, 0, 0]),
        ("maximum: 64", "maximum: 9", [1, 1, 1, 0]),
    ],
)
def test_fail_on_moves_the_line(tmp_path, old, new, exits):
    (tmp_path / "old.yaml").write_text(TEXT)
    (tmp_path / "new.yaml").write_text(TEXT.replace(old, new))
    options = [[], *(["--fail-on", level] for level in ("implementer", "breaking", "never"))]
    arguments = [tmp_path / "new.yaml", "--base", tmp_path / "old.yaml", "--allowlist", tmp_path / "none"]
    (tmp_path / "none").mkdir()
    assert [run(*arguments, *option).exit_code for option in options] == exits


def test_the_docs_list_every_rule_with_its_classes():
    page = (Path(__file__).parents[2] / "docs/contract.md").read_text()
    rows = re.findall(r"^\| (`.*`) \| (\w+) \| (\w+) \|", page, re.MULTILINE)
    assert {
        rule: (request, response) for names, request, response in rows for rule in names[1:-1].split("`, `")
    } == {name: rule[:2] for name, rule in RULES.items()}


def test_the_pinned_contract_has_no_drift(shared):
    result = run(shared / "contract/pinned")
    assert (result.exit_code, result.output) == (0, "No drift: the contract means the same.\n")


def test_the_next_contract_has_every_known_change(shared):
    result = run(shared / "contract/next", "--format", "json")
    assert result.exit_code == 1
    changes = json.loads(result.output)["changes"]
    found = {
        (change["rule"], operation, subject)
        for change in changes
        for operation in change["operations"]
        for subject in change["subject"].split(", ")
    }
    assert found >= {
        ("field-added", "file.mkdir", "request /args/recursive"),
        *(
            ("field-added", "process.get", f"response 200 /{name}")
            for name in ("operation_id", "retry", "outcome")
        ),
        *(("operation-added", name, "operation") for name in ("protectAgentGolden", "retireAgentGolden")),
        ("operation-added", "prepareSnapshot", "operation"),
        ("field-added", "createEnvironment", "request /process"),
        ("field-added", "createEnvironment", "request /rootfs/path"),
        ("enum-widened", "createEnvironment", "request /rootfs/type"),
        ("prose-changed", "process.exec", "request /args (description)"),
        ("prose-changed", "file.list", "request /args/depth (description)"),
    }
    view = [change for change in changes if change["operations"] == ["listEnvironments"]]
    assert sum(change["rule"] == "field-added" for change in view) == 11
    assert len(changes) == 32
    for change in changes:
        line = Path(change["file"]).read_text().splitlines()[change["line"] - 1]
        if change["rule"] == "field-added":
            assert line.strip().startswith(change["subject"].rpartition("/")[2] + ":")


def test_the_lock_and_the_files_behind_it_show_the_same_drift(shared):
    pinned, following = (load([str(shared / "contract" / name)]) for name in ("pinned", "next"))
    rows = [
        [(change.rule, change.subject, change.line, change.new) for change in changes]
        for changes in (compare(load([]), following), compare(pinned, following))
    ]
    assert rows[0] == rows[1]
