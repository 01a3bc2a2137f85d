"""What was counted of a store's lasting parts, saved so that the same question need count only the rest."""

import hashlib
import io
import json
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from typing import Any

import cramjam
import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import with_sources
from aggregators.columns.keys import KEYS_EDITION, NORMALIZERS, without_tokens
from aggregators.measures.contract import ALL, Aggregator, BeyondSummary
from aggregators.measures.spans import Extremes
from aggregators.measures.sums import Sum
from aggregators.query.query import Lines
from aggregators.query.reduction import Mapper, Reduction
from logtop.engine.clients import tally_clients
from logtop.engine.options import Options
from logtop.engine.stats import IngestStats
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.formats.values.proxies import sample_step
from logtop.store import summary_files
from logtop.store.parts import Part
from logtop.store.writer import lasting_parts
from logtop.version import __version__

#: Fewer requests than this are counted about as soon as a summary is written.
LEAST_HEIGHT = 300_000
#: The question that a watch begins with.
OPENING = "opening"
#: Browsers and crawlers are known by the lists in these packages.
_LISTS = ("ua-parser-builtins", "crawler-user-agents")
_PARTS_SAMPLED = 4
#: Goes up whenever the same stored requests give other figures, so that earlier summaries are passed over.
_EDITION = 4


@dataclass(frozen=True)
class Summary:
    """The states of some aggregators over `parts`, and the dictionaries that their ids belong to."""

    parts: Sequence[Part]
    #: As in `Variety`.
    varied: frozenset[str]
    _members: Mapping[str, bytes]

    @property
    def height(self) -> int:
        """How many requests it covers."""
        return sum(part.height for part in self.parts)

    def restore(self, dictionaries: Dictionaries) -> IngestStats:
        """Fills empty dictionaries with the summary's keys, and returns the counts of its lines."""
        for name, keys in self._under("keys").items():
            dictionaries.dictionary(name).restore(pl.read_ipc(keys).to_series())
        stats = IngestStats(Lines(self.height), ends=self.state(Extremes()))
        stats.clients = Counter(json.loads(self._members["about"])["clients"])
        for part in self.parts:
            stats.add_stored(part.fields, part.formats)
        return stats

    def state(self, aggregator: Aggregator[Any]) -> Any:
        """Returns an aggregator's saved state, or None if the summary lacks it."""
        arrays = {name: _unpacked(data) for name, data in self._under(repr(aggregator)).items()}
        return aggregator.of_summary(arrays) if arrays else None

    def _under(self, folder: str) -> dict[str, bytes]:
        start = f"{folder}/"
        return {name.removeprefix(start): data for name, data in self._members.items() if name.startswith(start)}


class Summaries:
    """Finds and saves a store's summary for one `question`: anything whose `repr` says what is counted."""

    def __init__(self, store_snapshot: StoreSnapshot, options: Options, question: object) -> None:
        self._store_snapshot, self._options, self._question = store_snapshot, options, question
        self.lasting = lasting_parts(store_snapshot.parts)

    @property
    def is_worth_having(self) -> bool:
        """Whether the store is large and the question has no filter, which could move with the clock."""
        options = self._options
        # Channels rest on a guess at the site, which a dashboard makes after it has looked for its summary.
        read = (*options.transforms.visitor, *(condition.field for condition in options.transforms.pageview))
        is_plain = not str(options.selection) and "channel" not in with_sources(read, options.definitions)
        return is_plain and sum(part.height for part in self.lasting) >= LEAST_HEIGHT

    def find(self) -> Summary | None:
        """Returns the saved summary, provided that all the parts that it covers are still there."""
        if not self.is_worth_having or not (members := summary_files.read(self._store_snapshot.folder, self._name())):
            return None
        about, parts = json.loads(members["about"]), {part.name: part for part in self._store_snapshot.parts}
        if not parts.keys() >= set(about["parts"]):
            return None
        return Summary([parts[name] for name in about["parts"]], frozenset(about["varied"]), members)

    def is_due(self, found: Summary | None) -> bool:
        """Whether enough requests lie beyond the summary that was `found` for a new one to be worth saving."""
        beyond = sum(part.height for part in self.lasting) - (found.height if found else 0)
        return self.is_worth_having and beyond >= LEAST_HEIGHT and os.access(self._store_snapshot.folder, os.W_OK)

    def save(
        self,
        parts: Sequence[Part],
        reduction: Reduction,
        keys: Mapping[str, Ints],
        varied: Collection[str],
        spread: Mapper,
    ) -> None:
        """Saves a reduction that has counted just these parts, with the visitors of these `keys` of each table.

        If that fails, the next run counts the parts again.
        """
        dictionaries, folder = reduction.dictionaries, self._store_snapshot.folder
        present = {name: reduction.state(Sum(name)).present() for name in (None, *keys)}

        def members_of(aggregator: Aggregator[Any]) -> dict[str, bytes]:
            wanted = keys[aggregator.dimension] if aggregator.dimension else np.array([ALL])
            arrays = aggregator.summary(reduction.states[aggregator], wanted, present[aggregator.dimension])
            return {f"{aggregator!r}/{name}": _packed(array) for name, array in arrays.items()}

        def keys_of(name: str, texts: pl.Series) -> dict[str, bytes]:
            frame = _without_secrets(name, texts).to_frame()
            frame.write_ipc(data := io.BytesIO(), compression="zstd", compat_level=pl.CompatLevel.oldest())
            return {f"keys/{name}": data.getvalue()}

        def about() -> dict[str, bytes]:
            facts = {"parts": [part.name for part in parts], "varied": list(varied), "clients": self._clients(parts)}
            return {"about": json.dumps(facts).encode()}

        jobs = [about, *(partial(keys_of, *each) for each in dictionaries.saved(["visitor", *keys]).items())]
        jobs += [partial(members_of, each) for each in reduction.states if each.dimension in (None, *keys)]
        with suppress(BeyondSummary, OSError):
            members = {name: data for more in spread(lambda job: job(), jobs) for name, data in more.items()}
            if not dictionaries.troubles:
                summary_files.write(folder, self._name(), members)
            if not all(os.path.exists(part.path_in(folder)) for part in parts):  # some were pruned meanwhile
                summary_files.remove_all(folder)

    def _clients(self, parts: Sequence[Part]) -> Counter[str]:
        """Only notes rest on it, so a few parts stand for all."""
        some, dictionaries = (
            parts[:: -(len(parts) // _PARTS_SAMPLED + 1)],
            Dictionaries({}, self._options.transforms.rules()),
        )
        samples = [
            self._store_snapshot.rows(part, dictionaries).take(slice(None, None, sample_step(part.height)))
            for part in some
        ]
        scale = sum(part.height for part in parts) // sum(rows.height for rows in samples)
        return Counter(
            {name: scale * count for name, count in sum(map(tally_clients, samples), Counter[str]()).items()}
        )

    def _name(self) -> str:
        """From everything that has a say in a key or a figure."""
        options = self._options
        databases = [(os.path.realpath(path), *_stamp(path)) for path in options.geoip]
        lists = list(map(metadata.version, _LISTS))
        defined = {name: (each.source, getattr(each.compute, "args", ())) for name, each in options.definitions.items()}
        facts = self._question, options.transforms, options.is_anonymous, options.language, defined, databases, lists
        return f"{hashlib.sha256(repr((__version__, _EDITION, KEYS_EDITION, facts)).encode()).hexdigest()[:32]}.zip"


def for_the_opening(options: Options) -> Options:
    """Returns the options without their question, so that every dashboard finds the same summary."""
    return replace(options, by=(), top=None, sort=None, per=None, having=(), measures=(), rules=())


def _without_secrets(dimension: str, texts: pl.Series) -> pl.Series:
    """A dictionary also has the texts that secrets were hidden in. No row has their ids, which must stay taken."""
    if NORMALIZERS.get(dimension) is not without_tokens:
        return texts
    places = without_tokens(texts).ne_missing(texts).arg_true()
    return texts.clone().scatter(places, "\0" + places.cast(pl.String))


def _stamp(path: str) -> tuple[int, int]:
    with suppress(OSError):
        return (status := os.stat(path)).st_size, status.st_mtime_ns
    return 0, 0


def _packed(array: Ints) -> bytes:
    np.save(data := io.BytesIO(), array)
    return bytes(cramjam.zstd.compress(data.getvalue(), 1))


def _unpacked(data: bytes) -> Ints:
    array: Ints = np.load(io.BytesIO(cramjam.zstd.decompress(data)))
    return array
