"""One cause is one finding whatever data meets it, and two causes are two."""

from collections import defaultdict

import pytest
from msgspec.structs import replace

from adx_conformance.scenarios.scenario import Expectation, invoke
from adx_conformance.verdict.findings import Findings

READ = invoke("file.read", path="/tmp/ws/f")
FAILS = Expectation(status=400, json={"error": "no"})


@pytest.fixture
def count(trial):
    """The findings, when each of these (step, expectation, answer) is a scenario."""

    def findings(cases):
        found = Findings(defaultdict(lambda: "wrong result"))
        for step, expect, answer in cases:
            tried = trial([replace(step, expect=expect)], mine=[answer])
            assert tried.new
            found.add(tried, tried.new)
        return len(found.ranked())

    return findings


def reads(*pairs):
    return [
        (READ, Expectation(json={"data": right}), (200, {"data": got, "error": None})) for right, got in pairs
    ]


def test_a_lost_last_character_is_one_finding_whichever_it_is(count):
    texts = "ab", "a ", "b ", "c\n", "aé", "x" * 2000
    assert count(reads(*((text, text[:-1]) for text in texts))) == 1


def test_a_lost_end_and_changed_line_endings_are_two(count):
    assert count(reads(("ab", "a"), ("a\r\nb", "a\nb"))) == 2
    assert count(reads(("ab", "a"), ("x" * 2000, "x" * 1024))) == 2


def test_a_crash_is_one_finding_whatever_its_words(count):
    def crashes(expect, *texts):
        return [(READ, expect, (500, {"error": text})) for text in texts]

    refusals = crashes(FAILS, "No such file or directory", "Is a directory", "Too many levels of links")
    assert count(refusals + crashes(None, "Is a directory")) == 1
    assert count(crashes(Expectation(), "cannot decode byte 7", "cannot decode bytes 7 to 8")) == 1
    assert count(refusals + crashes(Expectation(), "cannot decode byte 7", "out of memory")) == 3


def test_routes_that_need_no_token_are_one_finding(count):
    cases = [
        (READ, (200, {"data": "", "error": None})),
        (invoke("file.exists", path="/tmp/ws"), (200, {"exists": True})),
    ]
    assert count([(step, Expectation(status=401), answer) for step, answer in cases]) == 1
