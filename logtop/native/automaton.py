"""Turns a regex into the table that the scanner runs.

A state has an edge for each next byte: the way on that the regex prefers. Each edge may name another, to try if it
leads to no match. So the scanner finds the very match that a backtracking engine would, and that Polars finds.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np

from logtop.native.records import Edge, State

#: A set of symbols is a number with a bit for each: the 256 bytes, and the end of the text.
_ASCII, _END, _EVERY = (1 << 128) - 1, 1 << State.END, (2 << State.END) - 1
#: A regex with more nodes is left to Polars, and so is a text that needs more states.
_MOST_NODES, _MOST_STATES = 20_000, 4000


def _between(low: int, high: int) -> int:
    return (1 << high + 1) - (1 << low)


_BEYOND_ASCII, _CONTINUATION = _between(0x80, 0xFF), _between(0x80, 0xBF)
#: The first bytes of UTF-8's characters of two, three and four bytes.
_LEADS = (_between(0xC0, 0xDF), _between(0xE0, 0xEF), _between(0xF0, 0xFF))


class _Unsupported(Exception):
    """The regex has something that the scanner cannot do, such as a flag or a word boundary."""


@dataclass(eq=False)
class _Node:
    """A place in a regex. It takes one of `symbols`, or else leads on to each of `nexts` in turn."""

    nexts: list["_Node"]
    symbols: int = 0
    #: The slot in which the position is saved here: two for each group, its start and its end.
    save: int | None = None
    #: `^` or `$`, if it holds only at the start or the end of the text.
    anchor: str = ""
    outcome: int = 0


_MATCH, _UNSURE = _Node([], _EVERY, outcome=Edge.MATCH), _Node([], _EVERY, outcome=Edge.UNSURE)
#: One way on from a state: the symbols that it takes, the node that follows, and the slots that it saves.
_Way = tuple[int, _Node, tuple[int, ...]]
#: The nodes that the scanner may be at, the preferred one first.
_State = tuple[_Node, ...]


def automaton_of(pattern: str) -> "Automaton | None":
    """Makes the automaton of a regex that Python and Polars read alike. Gives None if the scanner cannot run it."""
    try:
        parsed = re._parser.parse(pattern)  # type: ignore[attr-defined]  # Python has no public parser of regexes
        if parsed.state.flags != re.UNICODE:
            raise _Unsupported
        names = parsed.state.groupdict
        graph = _Graph({number: place for place, number in enumerate(names.values())})
        start = graph.sequence(parsed, _MATCH)
        if any(symbols for symbols, _, _ in _ways((start,), is_first=False)):  # it may begin anywhere
            start = _Node([start])
            start.nexts.append(graph.characters(_ASCII, start, takes_others=True))
        return Automaton(start, tuple(names))
    except (_Unsupported, re.error, RecursionError):
        return None


class _Graph:
    """Makes the nodes of a parsed regex, from its end to its start. `groups` numbers the groups that are wanted."""

    def __init__(self, groups: dict[int, int]) -> None:
        self._groups, self._count, self._repeats = groups, 0, 0

    def sequence(self, items: Sequence[tuple[Any, Any]], after: _Node) -> _Node:
        for kind, value in reversed(items):
            if (count := self._count + 1) > _MOST_NODES:
                raise _Unsupported
            self._count, after = count, self._item(kind.name, value, after)
        return after

    def characters(self, ascii: int, after: _Node, *, takes_others: bool | None) -> _Node:
        """Takes one of some ASCII characters, or perhaps any other. With None, the scanner is unsure of the others."""
        choices, rest = [_Node([after], ascii)], after
        for lead in _LEADS if takes_others else ():
            rest = _Node([rest], _CONTINUATION)
            choices.append(_Node([rest], lead))
        return _Node(choices + [_Node([_UNSURE], _BEYOND_ASCII)] * (takes_others is None))

    def _item(self, kind: str, value: Any, after: _Node) -> _Node:
        match kind, value:
            case "LITERAL", _:
                return reduce(lambda rest, byte: _Node([rest], 1 << byte), reversed(chr(value).encode()), after)
            case "NOT_LITERAL" | "ANY", _:
                return self._set([("LITERAL", ord("\n") if value is None else value)], after, is_negated=True)
            case "IN", _:
                members = [(each.name, member) for each, member in value if each.name != "NEGATE"]
                return self._set(members, after, is_negated=len(members) < len(value))
            case "BRANCH", (_, branches):
                return _Node([self.sequence(branch, after) for branch in branches])
            case "SUBPATTERN", (number, 0, 0, inside) if number not in self._groups:
                return self.sequence(inside, after)
            case "SUBPATTERN", (number, 0, 0, inside) if not self._repeats:  # going back could not restore a repeat's
                slot = 2 * self._groups[number]
                return _Node([self.sequence(inside, _Node([after], save=slot + 1))], save=slot)
            case "MAX_REPEAT" | "MIN_REPEAT", (least, most, inside) if most == 1 or inside.getwidth()[0]:
                return self._repeat(least, most, inside, after, 1 if kind == "MAX_REPEAT" else -1)
            case "AT", _ if value.name in ("AT_BEGINNING", "AT_END"):
                return _Node([after], anchor="^" if value.name == "AT_BEGINNING" else "$")
        raise _Unsupported

    def _set(self, members: list[tuple[str, Any]], after: _Node, *, is_negated: bool) -> _Node:
        ascii, is_sure = 0, True
        for kind, value in members:
            low, high = (value, value) if kind == "LITERAL" else value if kind == "RANGE" else (128, 128)
            ascii |= _category(value.name) if kind == "CATEGORY" else _between(min(low, 128), min(high, 128)) & _ASCII
            is_sure &= high < 128
        return self.characters(ascii ^ _ASCII * is_negated, after, takes_others=is_negated if is_sure else None)

    def _repeat(self, least: int, most: Any, inside: Any, after: _Node, order: int) -> _Node:
        self._repeats += most > 1
        start = after
        if most == re._constants.MAXREPEAT:  # type: ignore[attr-defined]
            start = _Node([])
            start.nexts = [self.sequence(inside, start), after][::order]
        else:
            for _ in range(most - least):
                start = _Node([self.sequence(inside, start), after][::order])
        for _ in range(least):
            start = self.sequence(inside, start)
        self._repeats -= most > 1
        return start


@cache
def _category(name: str) -> int:
    """Gives the ASCII characters of a class such as \\d."""
    letter = name.rpartition("_")[2][0]
    found = re.findall("\\" + (letter if "NOT" in name else letter.lower()), bytes(range(128)).decode(), re.ASCII)
    return sum(1 << ord(each) for each in found)


def _ways(places: _State, *, is_first: bool) -> Iterator[_Way]:
    """Lists the ways on from some nodes, the preferred one first."""
    seen: set[tuple[_Node, int]] = set()
    unseen: list[_Way] = [(_EVERY, node, ()) for node in reversed(places)]
    while unseen:
        allowed, node, saves = unseen.pop()
        if (node, allowed) in seen or (node.anchor == "^" and not is_first):
            continue
        seen.add((node, allowed))
        if node.symbols:
            yield allowed & node.symbols, node if node.outcome else node.nexts[0], saves
        else:
            allowed, saves = (
                _END if node.anchor == "$" else allowed,
                saves if node.save is None else (*saves, node.save),
            )
            unseen += [(allowed, each, saves) for each in reversed(node.nexts)]


def _by_symbols(ways: Iterator[_Way]) -> dict[int, list[_Way]]:
    """Parts the symbols into sets, each with the same ways on."""
    parts: dict[int, list[_Way]] = {_EVERY: []}
    for way in ways:
        for symbols, own in list(parts.items()):
            if shared := symbols & way[0]:
                parts[symbols & ~shared] = parts.pop(symbols)
                parts[shared] = [*own, way]
    return {symbols: own for symbols, own in parts.items() if symbols and own}


class Automaton:
    """The states and the edges that the kernel `match` takes. Only the states that some text reaches are built."""

    def __init__(self, start: _Node, names: tuple[str, ...]) -> None:
        #: The named groups, in the order of their slots.
        self.names = names
        self.states = bytearray(State.SIZE)
        self.edges = array("i", [Edge.UNBUILT, 0, 0, 0, Edge.FAIL, 0, 0, 0])
        self._nodes, self._offsets = list[_State]([(start,)]), dict[_State, int]()

    def build(self, offset: int) -> None:
        """Fills in the state at this offset."""
        state = self._nodes[offset // State.SIZE]
        edges, staying, run = np.full(State.END + 1, Edge.SIZE, np.int32), 0, 0
        for symbols, ways in _by_symbols(_ways(state, is_first=not offset)).items():
            steps = _steps(state, ways)
            edge = reduce(lambda other, step: self._add_edge(step[0], step[1], other), reversed(steps), 0)
            for low, high in _stretches(symbols):
                edges[low:high] = edge
            if offset and steps[0] == (state, ()):
                staying, run = staying | symbols, max(run, min(len(steps), 2))
        parts = {State.RANGES: _ranges_around(staying), State.RUN: bytes([run]), State.EDGES: edges.tobytes()}
        for place, data in parts.items():
            self.states[offset + place : offset + place + len(data)] = data

    def _add_edge(self, target: _State, saves: tuple[int, ...], other: int) -> int:
        if not target[0].outcome and target not in self._offsets and len(self._nodes) < _MOST_STATES:
            self._offsets[target] = len(self.states)
            self._nodes.append(target)
            self.states += bytes(State.SIZE)
        first_save = (number := len(self.edges)) + Edge.SIZE
        offset = target[0].outcome or self._offsets.get(target, Edge.UNSURE)
        self.edges.extend((offset, other, first_save, first_save + len(saves), *saves))
        return number


def _steps(state: _State, ways: list[_Way]) -> list[tuple[_State, tuple[int, ...]]]:
    """Joins neighbouring ways that save the same slots, so that the scanner follows them all at once.

    A first step that stays in its state is left as it is, since it makes a run.
    """
    steps: list[tuple[_State, tuple[int, ...]]] = []
    for place, (_, node, saves) in enumerate(ways):
        if any(node is earlier for _, earlier, _ in ways[:place]):
            continue  # it would fail as that one did
        if steps and steps != [(state, ())] and saves == steps[-1][1] and not (node.outcome or steps[-1][0][0].outcome):
            steps[-1] = (*steps[-1][0], node), saves
        else:
            steps.append(((node,), saves))
    return steps


def _ranges_around(staying: int) -> bytes:
    """Covers all other bytes with four ranges, which may go round past 255. To cover a few more does no harm."""
    kept = sorted(sorted(_stretches(staying), key=lambda each: each[0] - each[1])[:4])
    gaps = [(end, start) for (_, end), (start, _) in zip(kept, kept[1:] + kept[:1], strict=True)]
    return b"".join(bytes([end] * 16 + [start - 1 - end & 255] * 16) for end, start in (gaps * 4)[:4])


def _stretches(symbols: int) -> list[tuple[int, int]]:
    """Gives the start and the end of each stretch of symbols in a set."""
    return [found.span() for found in re.finditer("1+", f"{symbols:b}"[::-1])]
