"""What is typed after --alert, and the query that tells whether it holds."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

from aggregators.columns.moments import Moment, parse_span
from aggregators.query.conditions import Condition
from aggregators.query.having import Having
from aggregators.query.measures import measure_named
from aggregators.query.query import Query, Table
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection

CHANGES = "changes"
#: A percentage, a percentile or a mean is not judged on fewer requests than this.
LEAST_REQUESTS = 20
#: A figure is near its limit until it is this many times smaller, or larger.
_NEAR = Decimal("1.5")
#: In a watch, a window's start moves in so many steps for each of its lengths, since each means counting afresh.
_STEPS = 120
_SYNTAX = re.compile(
    rf"\s*(?:{CHANGES}|(?P<test>.+?)\s+over\s+(?P<span>.+?)(?:\s+per\s+(?P<per>\S+))?)(?:\s+where\s+(?P<where>.+?))?\s*",
    re.DOTALL,
)
_FORM = "MEASURE OP NUMBER over SPAN [per DIM] [where FILTER], as in 'error_pct>5 over 5m', or changes"


@dataclass(frozen=True)
class Rule:
    """A test on the last so many seconds of some requests; or with no test, on whether anything has changed."""

    text: str
    test: Having | None = None
    seconds: int = 0
    per: str | None = None
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """Reads a rule as it is typed after --alert. Raises ValueError."""
        if not (match := _SYNTAX.fullmatch(text)):
            raise ValueError(f"'{text}' is not {_FORM}")
        rule = cls(text.strip(), conditions=Condition.parse_all(match["where"]) if match["where"] else ())
        if not match["test"]:
            return rule
        test, *more = Having.parse_all(match["test"])
        if more or not (seconds := parse_span(match["span"])) or re.search("[+,]", match["per"] or ""):
            raise ValueError(f"'{text}' is not {_FORM}")
        if match["where"] and re.search(r"\sper\s+\w+$", match["where"]):
            raise ValueError(f"in '{text}', per must come before where")
        return replace(rule, test=test, seconds=seconds, per=match["per"])

    @property
    def fields(self) -> list[str]:
        """The fields that the rule groups or filters by."""
        return [*filter(None, [self.per]), *Selection(self.conditions).fields]

    @property
    def is_ceiling(self) -> bool:
        """Whether more requests can only bring it nearer to holding, so that a span that is partly known will do."""
        return bool(self.test and self.test.op.startswith(">"))

    @property
    def least_requests(self) -> int:
        """How many requests a share or a percentile needs before the rule may fire. A count needs none."""
        return LEAST_REQUESTS if self.test and measure_named(self.test.measure).is_typical else 0

    @property
    def holds_in_silence(self) -> bool:
        """Whether the rule holds when there are no requests at all."""
        return bool(self.test and not self.least_requests and self.test.passes(0))

    @property
    def near(self) -> Having:
        """A wider test, which a figure must fail too before it counts as well clear."""
        assert self.test
        factor = {">": 1 / _NEAR, "<": _NEAR}.get(self.test.op[0], 1)
        limit = Decimal(self.test.limit)
        return replace(self.test, limit=f"{limit * factor:.3f}") if limit > 0 and factor != 1 else self.test

    def query(self, schema: Schema, now: int, *, is_sliding: bool) -> Query:
        """Returns the query whose answer says whether the rule holds at the Unix time `now`."""
        selection = Selection(self.conditions).reparsed(schema.own)
        if not self.test:
            return Query(selection=selection, wants_review=True)
        step = max(1, self.seconds // _STEPS) if is_sliding else 1
        # Rounded so that the window errs on the side of not holding.
        since = (
            now - self.seconds + (-(now - self.seconds) % step if self.is_ceiling else -((now - self.seconds) % step))
        )
        selection = replace(selection, since=Moment(max(0, since)), until=Moment(since + self.seconds + step))
        measures = tuple(dict.fromkeys([self.test.measure, *(["pv"] if self.least_requests else [])]))
        if not self.per:
            return Query(measures, selection=selection, wants_advice=False)
        table = Table(self.per, measures, measures[0], having=(self.near,))
        if not self.holds_in_silence:
            return Query((), (table,), selection, wants_advice=False)
        # A key that has fallen silent is known only from the span before.
        before = replace(selection, since=Moment(max(0, since - self.seconds)), until=Moment(since))
        return Query((), (replace(table, rank_by="larger", having=()),), selection, before, wants_advice=False)
