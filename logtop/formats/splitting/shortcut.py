"""The fast way through lines that follow a layout to the letter: cut at the quotes, check, and cut again.

A regex with captures takes about twice as long. It gets the lines that this leaves, and must agree on the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from logtop.formats.base import Wants
from logtop.formats.splitting.layout import CLF_TIME_WIDTH, Layout, Slot, Token, escape, word_pattern
from logtop.formats.text import cut_at, holds_any, is_missing, null_as_false, split_at


@dataclass(frozen=True)
class Shortcut:
    """Splits the lines of one layout without capturing regexes."""

    layout: Layout

    @cached_property
    def stretches(self) -> list[list[Token]]:
        """The tokens between each two quotes."""
        stretches: list[list[Token]] = [[]]
        for token in self.layout.tokens:
            first, *rest = token.split('"') if isinstance(token, str) else [token]
            stretches[-1] += filter(None, [first])
            stretches += [[literal] if literal else [] for literal in rest]
        return stretches

    @property
    def is_possible(self) -> bool:
        """Whether every field is ended by a literal, and has no pattern of its own."""
        return all(
            not slot.pattern and isinstance(end, str) and not end[0].isalnum() and end[0] not in ".:+-"
            for slot, end in pairwise((*self.layout.tokens, "\n"))
            if isinstance(slot, Slot)
        )

    def split(self, text: bytes, wants: Wants) -> tuple[dict[str, pl.Series], pl.Series]:
        """Gives the fields of every line, and marks the lines that fit. The fields of the others are arbitrary."""
        # One cell too many may be empty, as between a pair of quotes.
        *cells, surplus, more = cut_at(text, '"', len(self.stretches) + 2)
        fits = is_missing(surplus) & is_missing(more)
        fields: dict[str, pl.Series] = {}
        has_escapes = b"\\" in text
        for place, (tokens, cell) in enumerate(zip(self.stretches, cells, strict=False)):
            match tokens:
                case []:
                    fits &= is_missing(cell)
                case [str(literal)]:
                    fits &= cell == literal
                case [Slot(target=target)] if 0 < place < len(self.stretches) - 1:
                    fits &= ~cell.str.ends_with("\\") if has_escapes else ~is_missing(cell)
                    if target and wants(target):
                        fields[target] = cell
                case _:
                    found, is_fitting = _cut(tokens, cell, wants)
                    fields |= found
                    fits &= is_fitting
        return fields, null_as_false(fits)


def _cut(tokens: list[Token], cell: pl.Series, wants: Wants) -> tuple[dict[str, pl.Series], pl.Series]:
    """Gives the wanted fields of the text between two quotes, and marks where it fits."""
    match tokens:
        case [Slot(target="ip"), str(space), *more] if space[0] == " " and any(map(_is_a_time, more)):
            # In a busy log, what follows the client is the same for a whole second, and need be cut only once.
            client, rest = split_at(cell, " ")
            fields, fits = _cut_runs(tokens[1:], rest, wants)
            fits &= client != ""
            if holds_any(client, ","):
                fits &= ~client.str.contains(",", literal=True)
            return fields | ({"ip": client} if wants("ip") else {}), fits
    return _peel(tokens, cell, wants), cell.str.contains(_strict_pattern(tokens))


def _cut_runs(tokens: list[Token], cell: pl.Series, wants: Wants) -> tuple[dict[str, pl.Series], pl.Series]:
    lengths, values = (runs := cell.rle().struct.unnest())["len"], runs["value"]
    if 2 * len(runs) > len(cell):
        return _cut(tokens, cell, wants)
    fields, fits = _cut(tokens, values, wants)
    places = pl.Series(np.repeat(np.arange(len(runs), dtype=np.uint32), lengths.to_numpy()))
    return {name: column[places] for name, column in fields.items()}, fits[places]


def _is_a_time(token: Token) -> bool:
    return isinstance(token, Slot) and token.target == "time"


def _strict_pattern(tokens: list[Token]) -> str:
    chunks = (
        escape(token) if isinstance(token, str) else f"(?:{word_pattern(token, str(following)[:1])})"
        for token, following in zip(tokens, [*tokens[1:], ""], strict=True)
    )
    return f"^{''.join(chunks)}$"


def _peel(tokens: list[Token], rest: pl.Series, wants: Wants) -> dict[str, pl.Series]:
    """Cuts the wanted fields out of text that is known to fit the tokens."""
    fields = {}
    wanted = {token for token in tokens if isinstance(token, Slot) and token.target and wants(token.target)}
    match tokens:
        case [*_, Slot(variable="time_local") as time, str(closing)] if time in wanted:
            fields[time.target] = rest.str.slice(-CLF_TIME_WIDTH - len(closing), CLF_TIME_WIDTH)
            wanted.remove(time)
    skip = 0
    for place, token in enumerate(tokens):
        if not wanted:
            break
        if isinstance(token, str):
            skip += len(token)
            continue
        rest, skip = rest.str.slice(skip) if skip else rest, 0
        following = tokens[place + 1 :]
        if token.variable == "time_local":
            value, skip = rest.str.head(CLF_TIME_WIDTH), CLF_TIME_WIDTH
        elif len(following) <= 1:
            value = rest.str.strip_suffix(str(following[0])) if following else rest
        else:
            value, rest = rest.str.splitn(str(following[0])[0], 2).struct.unnest()
            skip = -1
        if token in wanted:
            fields[token.target] = value
            wanted.remove(token)
    return fields
