"""One JSON object per line."""

from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_

import numpy as np
import polars as pl

from aggregators.columns.arrays import Mask
from logtop.formats.base import Format, Records, Wants
from logtop.formats.objects import MESSAGE_KEYS, Path, records_in, values_at
from logtop.formats.splitting.records import NO_REQUEST, bound_fields, sources_needed
from logtop.formats.text import BLANK, are_given
from logtop.formats.values.names import Binding
from logtop.native.regexes import extract, matches

#: Stands in a binding for the time that Caddy's console encoder writes before the object.
TIME_IN_PREFIX = "(time before the object)"
_TIME_BEFORE_OBJECT = r"^(?P<time>[0-9]{4}[-/][0-9/: .TZ+-]+?|[0-9.]{9,})(?:\t| [^0-9+-])"


@dataclass(frozen=True, kw_only=True)
class JsonFormat(Format):
    """Reads JSON objects, one to a line, whose keys have been given roles."""

    binding: Binding
    #: For each dotted name in the binding, the keys that lead to it.
    paths: tuple[tuple[str, Path], ...]
    #: What a line with a message needs besides a URL to count as a request: some of "status", "ip" and "method". Empty
    #: if all lines are known to be requests.
    proof: tuple[str, ...] = ("status",)
    #: The lines that it was made from, to make it again when more keys turn up.
    examples: tuple[str, ...] = field(default=(), compare=False)

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Takes the wanted keys of each object, and rejects the objects that are not requests."""
        paths, names = dict(self.paths), sources_needed(self.binding, lambda name: name == "method" or wants(name))
        messages = [name for name in MESSAGE_KEYS if name in paths][:2]
        names |= {*messages, "logger"} if self.name == "caddy" else set(messages)
        singles = {
            paths.get(name) for role, names in self.binding if role in ("url", "request", "ip") for name in names
        }
        found = values_at(lines, {name: paths[name] for name in names if name in paths}, singles)
        if TIME_IN_PREFIX in names:
            found[TIME_IN_PREFIX] = extract(lines, _TIME_BEFORE_OBJECT)[1]["time"]

        def has_any(sources: list[str]) -> Mask:
            return reduce(or_, (are_given(found[name]) for name in sources))

        fields, holds = bound_fields(self.binding, found.__getitem__, len(lines), self.blanks, wants)
        # An application's own lines stand among the requests, and may well have a time and a path, or a status.
        bound = dict(self.binding)
        sources = {role: list(bound.get(role, ())) for role in ("url", "status", "ip", "method")}
        sources["url"] += bound.get("request", ())
        signs = {role: has_any(names) for role, names in sources.items() if names}
        if self.provides & {"status", "method"}:
            holds &= sum(sign.view(np.int8) for sign in signs.values()) >= min(2, len(signs))
        if messages and sources["url"] and self.proof and (has_message := has_any(messages)).any():
            if sources["status"]:
                signs["status"] = reduce(or_, (matches(found[name], "^-?[0-9]") for name in sources["status"]))
            never = np.zeros(len(lines), np.bool_)
            is_proven = reduce(and_, (signs.get(role, never) for role in self.proof))
            holds &= ~has_message | (signs["url"] & (is_proven | signs.get("status", never)))
        if self.name == "caddy" and "logger" in paths:
            holds &= found["logger"].str.starts_with("http.log.access").fill_null(True).to_numpy()
        return Records.select(fields, lines, holds, BLANK)

    def why_rejected(self, line: str) -> str:
        """Says whether the line is no JSON object, or is one that holds no request."""
        return NO_REQUEST if any(records_in([line])) else "it is not a JSON object"
