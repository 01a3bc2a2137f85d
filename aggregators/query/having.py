"""One test on a table's rows, as it is typed after --having."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from aggregators.columns.arrays import Mask
from aggregators.query.conditions import COMPARISONS
from aggregators.query.measures import MEASURES_HELP, is_measure

_ONE = r"\s*(\w+|[\w.]+\([^()]*\))\s*(<=|>=|!=|<|>|=)=?\s*(-?[0-9]{1,18}(?:\.[0-9]+)?)%?(?:\s+and\b|,|\s|$)"


@dataclass(frozen=True)
class Having:
    """Compares a measure with a number, to choose the rows of a table. A row with no figure does not pass."""

    measure: str
    op: str
    limit: str

    @classmethod
    def parse_all(cls, text: str) -> list["Having"]:
        """Reads one or more tests such as `pv>=100`, or raises ValueError."""
        if not re.fullmatch(rf"(?:{_ONE})+\s*", text):
            raise ValueError(f"'{text}' is not MEASURE OP NUMBER, as in pv>=100")
        tests = [cls(*parts) for parts in re.findall(_ONE, text)]
        if unknown := next((test.measure for test in tests if not is_measure(test.measure)), None):
            raise ValueError(f"'{unknown}' is not a measure. Pick from: {MEASURES_HELP}")
        return tests

    def __str__(self) -> str:
        return f"{self.measure}{self.op}{self.limit}"

    def mask(self, figures: pl.Series) -> Mask:
        """Marks the figures that pass."""
        return np.asarray(COMPARISONS[self.op](figures, self._number).fill_null(False))

    def passes(self, figure: float | None) -> bool:
        """Whether one figure passes."""
        return figure is not None and bool(COMPARISONS[self.op](figure, self._number))

    @cached_property
    def _number(self) -> float:
        return float(self.limit) if "." in self.limit else int(self.limit)
