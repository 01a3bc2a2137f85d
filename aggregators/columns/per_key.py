"""Work that is done once per distinct key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, distinct, extent, grown
from aggregators.columns.dictionary import Dictionary


class PerKey:
    """Maps ids to small whole numbers, calling `compute` only once for each distinct key.

    With `is_cheap`, it may also compute keys that nobody asked about, which is faster than finding those asked about.
    """

    def __init__(self, dictionary: Dictionary, compute: Callable[[pl.Series], Ints], *, is_cheap: bool = False) -> None:
        self._is_cheap = is_cheap
        self._dictionary = dictionary
        self._compute = compute
        #: 0 stands for no answer yet. The last entry stays 0, for all ids beyond it.
        self._answers_plus_one: Ints = np.zeros(1, np.int32)
        #: Every id below this is known to have the answer 0.
        self._zeros_end = 0
        self._lock = Lock()

    @property
    def size(self) -> int:
        """The bytes that its cached answers take."""
        return self._answers_plus_one.nbytes

    def __call__(self, ids: Ints) -> Ints:
        """Gives the answer for each id."""
        found = self._answers_plus_one.take(ids, mode="clip")
        if not found.all():
            with self._lock:
                answers = self._answers_plus_one = grown(self._answers_plus_one, extent(ids) + 1)
                is_many = self._is_cheap and 8 * len(ids) > extent(ids)
                new = np.flatnonzero(answers[: extent(ids)] == 0) if is_many else distinct(ids[found == 0])
                if len(new := new[answers[new] == 0]):
                    answers[new] = self._compute(self._dictionary.decode(new)) + 1
            found = answers.take(ids)
        found -= 1
        return found

    def is_zero_up_to(self, ids: Ints) -> bool:
        """Whether every key up to the highest of these ids is known to have the answer 0. It looks only at new keys."""
        start, end = self._zeros_end, extent(ids)
        if self._is_cheap and start < end <= start + len(ids):
            others = np.flatnonzero(self(np.arange(start, end)))
            self._zeros_end = start = start + int(others[0]) if len(others) else end
        return end <= start


@dataclass(frozen=True)
class Derivation:
    """Says how to compute a dimension from the keys of another."""

    source: str
    compute: Callable[[pl.Series], pl.Series]
    #: Warnings about the outside data that it uses.
    troubles: list[str] = field(default_factory=list, compare=False)
    #: It is computed from the anonymized keys, so that it cannot reveal what --anonymize hides.
    reads_anonymized: bool = False
