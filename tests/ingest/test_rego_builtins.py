"""Sluice replaces the built-ins that regopy gets wrong. Each gives OPA's answer, or rejects the record."""

import base64
import hashlib

import pytest

from sluice.core.records import BadRecord
from sluice.ingest.rego.engine import Rules
from tests.support.rules import write_rules

TEXTS = ["a\nb", '"a\\b"', "x", "", 'é"\t', "\x01n", "a\n", "a\\"]


def evaluator(folder, expression):
    rule = f'package schema.app\nlog contains {{"v": v}} if {{ v := {expression} }}\n'
    rules = Rules(write_rules(folder, schema=rule))
    return lambda value: rules.evaluate("app", {"s": value})[0]["v"]


@pytest.mark.parametrize(
    ("expression", "expected", "values"),
    [
        ("count(input.s)", len, [*TEXTS, [1, 2]]),
        ('contains(input.s, "n")', lambda s: "n" in s, TEXTS),
        ('contains(input.s, "\\n")', lambda s: "\n" in s, TEXTS),
        ('endswith(input.s, "n")', lambda s: s.endswith("n"), TEXTS),
        ('indexof(input.s, "b")', lambda s: s.find("b"), TEXTS),
        (r"regex.match(`^a\sb$`, input.s)", lambda s: s == "a\nb", TEXTS),
        ("regex.match(`^((a|b)|(c))*$`, input.s)", bool, ["a" * 32_000]),
        ("base64.encode(input.s)", lambda s: base64.b64encode(s.encode()).decode(), TEXTS),
        ("crypto.sha256(input.s)", lambda s: hashlib.sha256(s.encode()).hexdigest(), TEXTS),
        ("trim_space(input.s)", str.strip, [" a b "]),
        ("to_number(input.s)", float, ["12", "1e3", "-1.5", 3]),
        ('sprintf("%d%%d", [input.s])', "{}%d".format, [1, 1_700_000_000_123]),
    ],
)
def test_a_replaced_builtin_gives_opas_answer(tmp_path, expression, expected, values):
    assert list(map(evaluator(tmp_path, expression), values)) == list(map(expected, values))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("regex.match(`^a.*`, input.s)", "a" * 60_000),
        ("trim_space(input.s)", '"a"'),
        ("to_number(input.s)", "12abc"),
        ('sprintf("%05d", [input.s])', 1_700_000_000_123),
    ],
    ids=lambda value: str(value)[:20],
)
def test_input_that_regopy_would_crash_on_or_misread_is_rejected(tmp_path, expression, value):
    with pytest.raises(BadRecord):
        evaluator(tmp_path, expression)(value)
