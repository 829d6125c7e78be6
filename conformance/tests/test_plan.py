"""What a run makes of its options, allowlists and recordings, before any server is touched."""

import msgspec
import pytest

from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios import library
from adx_conformance.scenarios.scenario import ROOT, Need, invoke
from adx_conformance.scenarios.shorthand import expanded
from adx_conformance.values.errors import CannotRun

NOTHING_KNOWN = library.Recordings(library.Provenance(1, "", ""), {})


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (("check: schema", "check: scheme"), "known.yaml: permissions-null names the check scheme.* schema"),
        (("value: null", "value: {type: nothing}"), "not a JSON Schema"),
        (("value: null", "value: {tpye: string}"), "known.yaml:9: .*'tpye'"),
        (("value: null", "value: {not: {name: f}}"), "'name'.*const"),
        (("value: null", "value: {$ref: '#/nowhere'}"), "not a JSON Schema"),
        (("negative_of:", "negativ_of:"), "negativ_of"),
        (("negative_of: /reference/json/exit_signal", "negative_of: 9"), "no exchange has 9"),
        (("/answer/json/scanned_entries", "/answer/scanned_entries"), "no exchange has /answer/scanned"),
        (("[file.list, file.search]", "[file.lsit]"), "permissions-null.*file.lsit.*try file.list"),
        (("[process.exec], check", "[process.run], check"), "alias; write process.exec"),
        (("proof: divergence/no-408", "proof: divergence/408"), "try divergence/no-408"),
        (("format: 2", "format: 3"), "format 3 is newer"),
        (("name: no-408", "name: permissions-null"), "also in"),
        (("    reason: A search validates `timeout_ms`", "    #"), "reason"),
    ],
)
def test_a_broken_allowlist_is_refused_with_the_cause(tmp_path, change, complaint):
    path = tmp_path / "known.yaml"
    path.write_text((library.FIXTURES / "allowlist/known.yaml").read_text().replace(*change))
    with pytest.raises(CannotRun, match=complaint):
        make_plan(Settings(allowlist=(path,), only=("file.stat",)))


def write_entries(path, names, target="py"):
    """Entries as copied from one another, whose proofs differ and have one id."""
    sign = {"operations": ["file.stat"], "check": "schema", "pointer": "/size", "value": None}
    entries = [
        {"name": name, "target": target, "reason": "Copied.", "signs": [sign]}
        | {"proof": {"id": "mine", "steps": [invoke("file.stat", path=f"{ROOT}/{name}")]}}
        for name in names
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(msgspec.json.encode({"format": 1, "entries": entries}))
    return path


def test_every_proof_runs_though_ids_and_file_names_repeat(tmp_path):
    files = write_entries(tmp_path / "one/mine.json", "ab"), write_entries(tmp_path / "two/mine.json", "c")
    plan = make_plan(Settings(allowlist=files))
    proofs = {claim.entry.name: claim.proofs for claim in plan.claims}
    played = [plan.scenarios[proof.id] for name in "abc" for proof in proofs[name]]
    assert [proof.steps[0].request.json["args"]["path"] for proof in played] == [f"{ROOT}/{n}" for n in "abc"]


def test_no_entry_of_the_users_is_dropped_in_silence(tmp_path):
    files = (
        write_entries(tmp_path / "ours.json", "a"),
        write_entries(tmp_path / "theirs.json", "b", "execd"),
        write_entries(tmp_path / "design.json", "c"),
        write_entries(tmp_path / "misspelt.json", "d", "pi"),
    )
    plan = make_plan(Settings(allowlist=files, dialect="execd", only=("file.stat",)))
    assert {
        claim.entry.name: claim.dormant for claim in plan.claims if claim.listed and not claim.entry.built_in
    } == {
        "a": "",
        "b": "",
        "c": "design.json is about the py dialect",
        "d": "this run has no target called pi",
    }


def test_only_takes_a_glob_of_what_is_declared():
    plan = make_plan(Settings(only=("*Environment", "file.r*"), profile="core"))
    assert plan.selected == ["createEnvironment", "deleteEnvironment", "file.read"]


def test_a_run_can_be_held_to_a_pin_of_ones_own(shared):
    following = (str(shared / "contract/next"),)
    assert make_plan(Settings(contract=following)).drift.fails
    assert not make_plan(Settings(contract=following, base=following)).drift.changes


def test_a_built_in_lenience_goes_only_with_a_contract_that_allows_it(shared):
    def entries(*contract):
        return {claim.entry.name for claim in make_plan(Settings(contract=contract)).claims}

    assert entries(str(shared / "contract/pinned")) == entries()
    assert entries() - entries(str(shared / "contract/next")) == {"entrypoint-overrides"}


def test_only_leaves_out_what_is_costly():
    def costly(**settings):
        return [each for each in make_plan(Settings(**settings)).scenarios.values() if each.costly]

    assert costly() != costly(only=("*",)) == []


@pytest.mark.parametrize(("version", "needs"), [(1, library.AS_RECORDED), (2, [])])
def test_an_unseen_recording_needs_what_it_states_or_all_that_it_was_recorded_with(tmp_path, version, needs):
    step = {"request": invoke("process.exec", cmd="echo $USER >f").request, "response": {"status": 200}}
    lines = [library.Provenance(version, "", ""), {"id": "unseen", "steps": [step], "needs": ["bare"]}]
    (tmp_path / "mine.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lines))
    scenario = library.recordings(tmp_path / "mine.jsonl", NOTHING_KNOWN).scenarios["unseen"]
    assert set(scenario.needs) == {Need.BARE, *needs}


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"request": {"body_hex": "7"}}, "body_hex"),
        ({"response": {"status": 200, "body_hex": "zz"}}, "body_hex"),
        ({"request": {"body_hex": "7b", "headers": {"Transfer-Encoding": "chunked"}}}, "base 16"),
        ({"request": {"headers": {"A": "b\r\nC: d"}}}, "cannot be sent"),
        ({"request": {"path": "/a b"}}, "path"),
        ({"bind": {"/json/no/pid": "/0/json/pid"}}, "/json/no/pid"),
        ({"expect": {"json": {"a": {"$matches": {"type": "nothing"}}}}}, "not a JSON Schema"),
    ],
)
def test_a_scenario_that_cannot_be_played_is_refused_with_its_line(tmp_path, step, complaint):
    path = tmp_path / "bad.jsonl"
    path.write_bytes(
        msgspec.json.encode({"id": "a", "steps": [{"request": {}, "response": {"status": 200}} | step]})
    )
    with pytest.raises(CannotRun, match=f"bad.jsonl:1: .*{complaint}"):
        library.recordings(path, NOTHING_KNOWN)


def test_recordings_load_as_people_save_them(tmp_path):
    lines = library.BUILT_IN[0].read_text().split("\n")[:4]
    path = tmp_path / "some.jsonl"
    path.write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    known = library.built_in(lambda line: False)
    assert list(library.recordings(path, known).scenarios.values()) == list(known.scenarios.values())[:3]
    path.write_text("\n".join(lines)[:-20])
    with pytest.raises(CannotRun, match=r"some\.jsonl:4: .*truncated"):
        library.recordings(path, NOTHING_KNOWN)


def test_only_does_not_spell_out_a_costly_rule_unless_it_is_a_proof(monkeypatch):
    costly = [name for name, rule in library.rules().items() if rule.costly]
    assert {name for name, rule in library.rules(costly[:1]).items() if rule.costly} == {costly[0]}
    spelled = []
    monkeypatch.setattr(library, "expanded", lambda rules: spelled.extend(rules) or expanded(rules))
    plan = make_plan(Settings(only=("file.stat",)))
    proofs = {proof.id for claim in plan.claims for proof in claim.proofs}
    assert spelled
    assert {rule["id"] for rule in spelled if rule.get("costly")} <= proofs
