"""The scanner finds just what Polars' regexes find, and reads no byte that it should not."""

import random

import polars as pl
import pytest
from examples import EXAMPLES
from guarded import guarded_column, mangled

from logtop.formats.detection.detect import detect
from logtop.formats.detection.fixed import FIXED
from logtop.formats.detection.sample import Hints
from logtop.formats.envelopes.kinds import PREFIXES
from logtop.formats.splitting.patterns import PatternFormat
from logtop.native import regexes
from logtop.native.automaton import automaton_of
from logtop.native.regexes import extract, extract_with_polars

pytestmark = pytest.mark.usefixtures("guards")
EVERY_LINE = [line for text, _ in EXAMPLES.values() for line in text.splitlines()]
PREFIXED = [
    '<190>1 2024-03-05T10:00:00Z web1 nginx 7 - [a b="]"] x',
    "2024-03-05T10:00:00.123456789Z stdout F x",
    "2024-03-05T10:00:00+01:00 stderr P",
    "Mar  5 10:00:00 web1 nginx[7]: x",
    "2024-03-05T10:00:00+00:00 heroku[router]: x",
    "[pod/web-1/nginx] x",
    "/var/log/access.log.1:12:x",
    "\x1b[36mweb-1  |\x1b[0m x",
    "web1: x",
    "shop web-7d4b nginx x",
]


def assert_same_as_polars(lines, pattern):
    is_found, groups = extract(guarded_column(lines), pattern)
    should_be_found, expected = extract_with_polars(pl.Series(lines, dtype=pl.String), pattern)
    found = zip(lines, is_found, *(groups[name] for name in expected), strict=True)
    assert list(found) == list(zip(lines, should_be_found, *expected.values(), strict=True)), pattern


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_detected_layout_is_scanned_as_its_regexes_say(name, monkeypatch):
    text = EXAMPLES[name][0].encode()
    format = detect(text, Hints()).format
    lines = format.envelope.open(pl.Series(text.decode().splitlines())).lines.to_list()
    patterns = (
        (*format.patterns, *getattr(format.lenient(), "patterns", ())) if isinstance(format, PatternFormat) else ()
    )
    for pattern in filter(None, (*patterns, getattr(format, "plain_pattern", ""))):
        assert_same_as_polars(mangled(lines, random.Random(name), 200), pattern)
    if patterns and format.layout:
        monkeypatch.setattr(regexes, "extract_with_polars", None)  # its usual lines must not need Polars
        extract(pl.Series(lines), patterns[0])


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("fixed", FIXED, ids=lambda fixed: fixed.name)
def test_every_named_layout_is_scanned_as_its_regexes_say(fixed):
    assert automaton_of(fixed.format.patterns[0])
    for pattern in fixed.format.patterns:
        assert_same_as_polars(EVERY_LINE + mangled(EVERY_LINE, random.Random(1), 500), pattern)


@pytest.mark.parametrize("prefix", PREFIXES, ids=lambda prefix: prefix.name)
def test_every_prefix_is_scanned_as_its_regex_says(prefix):
    pattern = f"^(?:{prefix.pattern})(?P<rest>.*)"
    assert automaton_of(pattern)
    assert_same_as_polars(mangled(PREFIXED, random.Random(1), 400), pattern)


def random_regex(chance, names, depth=0):
    parts = []
    for _ in range(chance.randint(1, 4)):
        part = chance.choice(["a", "b", " ", "é", ".", "[^a]", "[ab]", "[^ b]", r"\w", r"\S", r"\d", "[a-é]"])
        if depth < 2 and chance.random() < 0.4:
            opening = f"(?P<{names.pop()}>" if names and chance.random() < 0.6 else "(?:"
            branches = [random_regex(chance, names, depth + 1) for _ in range(chance.choice([1, 1, 2, 3]))]
            part = opening + "|".join(branches + ["", "$"][: chance.choice([0, 0, 0, 1, 2])]) + ")"
        parts.append(part + chance.choice(["", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{0,2}?"]))
    return "".join(parts)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("seed", range(30))
def test_random_regexes_are_scanned_as_polars_reads_them(seed):
    chance, scanned = random.Random(seed), 0
    for _ in range(40):
        pattern = chance.choice(["^", "^", ""]) + random_regex(chance, [*"pqrst"]) + chance.choice(["$", ""])
        usual = ["".join(chance.choices([*"aab 1é中", "a" * 20], k=chance.randint(0, 12))) for _ in range(4)]
        assert_same_as_polars(mangled(usual, chance, 100), pattern)
        scanned += automaton_of(pattern) is not None
    assert scanned > 5


def test_a_text_that_would_take_for_ever_is_left_to_polars():
    lines = ["a " * 20_000 + "!", "a " * 50 + "end", '"' * 5000]
    assert_same_as_polars(lines, "^(?P<one>.*?) (?P<two>.*?) (?P<three>.*) (?P<four>.*) end$")


def test_nulls_slices_and_chunks_are_read_as_they_stand():
    column = pl.concat([pl.Series(["skipped", None, "key=a long enough value"]), pl.Series(["k=v", None, "x"])])[1:]
    is_found, groups = extract(column, "=(?P<value>.*)")
    assert is_found.tolist() == [False, True, True, False, False]
    assert groups["value"].to_list() == [None, "a long enough value", "v", None, None]
    assert extract(column[3:], "x")[0].tolist() == [False, True]
    assert extract(column[:0], "(?P<all>.*)")[1]["all"].to_list() == []
