"""One JSON object per line."""

import operator
from dataclasses import dataclass, field
from functools import cache, reduce

import numpy as np
import polars as pl

from logtop.formats.base import Format, Records, Wants
from logtop.formats.objects import MESSAGE_KEYS, Objects, Path, records_in
from logtop.formats.splitting.records import NO_REQUEST, anchors_in, bound_fields
from logtop.formats.text import BLANK, is_missing, lines_of, null_as_false
from logtop.formats.values.names import Binding

#: Stands in a binding for the time that Caddy's console encoder writes before the object.
TIME_IN_PREFIX = "(time before the object)"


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

    def split(self, text: bytes, wants: Wants) -> Records:
        """Takes the wanted keys of each object, and rejects the objects that are not requests."""
        paths, needed = dict(self.paths), (*anchors_in(self.binding), "method")
        names = {name for target, names in self.binding if target in needed or wants(target) for name in names}
        messages = [name for name in MESSAGE_KEYS if name in paths][:2]
        names |= {*messages, "logger"} if self.name == "caddy" else set(messages)
        objects = Objects.read(text, {name: paths[name] for name in names if name in paths})
        singles = {name for target, names in self.binding if target in ("url", "request", "ip") for name in names}

        @cache
        def column(name: str) -> pl.Series:
            if name == TIME_IN_PREFIX:
                return lines_of(text).str.extract(r"^([0-9]{4}[-/][0-9/: .TZ+-]+?|[0-9.]{9,})(?:\t| [^0-9+-])")
            return objects.column(name, is_single=name in singles)

        def has_any(sources: list[str]) -> pl.Series:
            return reduce(operator.or_, (~is_missing(column(name)) for name in sources))

        fields, holds = bound_fields(self.binding, column, len(objects), self.blanks, wants)
        # An application's own lines stand among the requests, and may well have a time and a path, or a status.
        bound = dict(self.binding)
        sources = {role: list(bound.get(role, ())) for role in ("url", "status", "ip", "method")}
        sources["url"] += bound.get("request", ())
        signs = {role: has_any(names) for role, names in sources.items() if names}
        if self.provides & {"status", "method"}:
            holds &= sum(sign.cast(pl.Int8) for sign in signs.values()) >= min(2, len(signs))
        if messages and sources["url"] and self.proof:
            if codes := [null_as_false(column(name).str.contains("^-?[0-9]")) for name in sources["status"]]:
                signs["status"] = reduce(operator.or_, codes)
            never = signs["url"] & False
            is_proven = reduce(operator.and_, (signs.get(role, never) for role in self.proof))
            holds &= ~has_any(messages) | (signs["url"] & (is_proven | signs.get("status", never)))
        if self.name == "caddy" and "logger" in paths:
            holds &= column("logger").str.starts_with("http.log.access").fill_null(True)
        is_blank = (
            pl.Series(np.zeros(len(objects), np.bool_)) if objects.are_plain else lines_of(text).str.contains(BLANK)
        )
        return Records.select(fields, holds, is_blank)

    def why_rejected(self, line: str) -> str:
        """Says whether the line is no JSON object, or is one that holds no request."""
        return NO_REQUEST if any(records_in([line])) else "it is not a JSON object"
