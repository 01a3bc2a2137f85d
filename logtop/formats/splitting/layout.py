"""Compiles a layout, which is literal text and named fields, into the regexes that read its lines."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

import polars as pl

from logtop.formats.values.names import DURATIONS, binding_of, dimension_name, role_of, roles_by_name, stand_ins
from logtop.formats.values.shapes import CLOCK, LIST_SEPARATOR, TIME

CLF_TIME = r"[0-9]{2}/[A-Za-z]{3}/[0-9]{4}:[0-9:]{8} [+-][0-9]{4}"
#: Up to the closing quote, past any that Apache escaped, any in the midst of a word, and any "pair".
_QUOTED = r'(?:[^"\\]|\\.|"[^ \t|,;"\\]|[ (=]"[^ \t|,;"\\][^"\\]*")*?'
#: A quoted field of a server that escapes nothing. It could swallow the fields after it, so it is a last resort.
_ANYTHING_QUOTED = r"(?:[^\\]|\\.)*?"
#: Extra fields after the layout's last. Each quote among them must open a field or close one.
_MORE_FIELDS = r'(?:[ \t][^"]*|(?:[ \t](?:[^"]*[ \t=:])?"(?:[^"\\]|\\.)*(?:"|$))+[^"]*)?$'
_CLIENTS = r'[^ ,"]+(?:, ?[^ ,"]+)*'
_NUMBER = r"[+-]?[0-9]+(?:\.[0-9]+)?|-"
_EPOCH = r"[0-9]{9,}(?:\.[0-9]+)?"
_PATTERNS = {
    "status": r"[0-9]{3}|0|-1?",
    "bytes": r"\+?[0-9]+|-",
    "time": rf"{TIME}|{CLF_TIME}|{_EPOCH}|[0-9]+[-/][0-9A-Za-z/.:,+-]{{6,}}(?: [0-9]{{2}}:[0-9]{{2}})?|{CLOCK}|-",
    **dict.fromkeys(DURATIONS, _NUMBER),
    "duration": r"(?:[0-9.]+ ?[a-zµμ]{1,2})+|-",
}
#: A client may have put anything in these, and `text_N` is an inferred column that may be one of them.
_MAY_HOLD_SPACES = re.compile(
    r"(?:request|url|agent|referrer|forwarded|remote_user)$|(sent_)?http_|cookie_|arg_|text_|ssl_.*_dn|.*_name$"
)
_WORDY = ("request", "agent")
_REQUEST_LINE = r"[A-Za-z]+ [^ ]+ HTTP/[0-9.]+"
#: A line that ends after all of these has been cut, but holds a request.
_ESSENTIAL = ("ip", "time", "request", "url", "status")
_LABELS = {"ip": "the client", "url": "the URL", "request": "the request line", "": "a field"}
_QUERY_PARTS = ("is_args", "args", "query_string")


class Tolerance(Enum):
    """How far a line may depart from its layout."""

    NONE = auto()
    #: The value after a label may hold spaces, and even other labels.
    LABELLED = auto()
    #: Quotes need not be escaped, and more fields may follow.
    ANY = auto()


@dataclass(frozen=True)
class Slot:
    """The place of one field in a layout."""

    #: The server's name for it. A field whose name begins with _ is skipped.
    variable: str
    pattern: str | None = None
    #: The role or dimension that it is read as, or "".
    target: str = ""


Token = str | Slot


@dataclass(frozen=True)
class Layout:
    """The literal text and the slots of a line, in order."""

    tokens: tuple[Token, ...]

    @classmethod
    def parse(cls, template: str, patterns: Mapping[str, str] | None = None) -> "Layout":
        """Reads a layout in nginx's notation. `patterns` overrides the regex of a variable."""
        chunks = re.split(r"\$(?:\{(\w+)\}|(\w+))", template)
        tokens: list[Token] = [chunks[0]]
        for braced, bare, literal in zip(chunks[1::3], chunks[2::3], chunks[3::3], strict=True):
            tokens += [Slot(braced or bare, (patterns or {}).get(braced or bare)), literal]
        return cls.of(tokens)

    @classmethod
    def of(cls, loose_tokens: list[Token]) -> "Layout":
        """Makes a layout from tokens, joining neighbouring literals and giving each slot its role."""
        variables = [token.variable for token in loose_tokens if isinstance(token, Slot) and token.variable[0] != "_"]
        targets = {names[0]: target for target, names in reversed(binding_of(roles_by_name(variables), variables))}
        tokens: list[Token] = []
        for token in filter(None, loose_tokens):
            last = tokens[-1] if tokens else None
            if isinstance(token, str):
                tokens[-1:] = [last + token] if isinstance(last, str) else [*tokens[-1:], token]
            elif not (isinstance(last, Slot) and last.target == "url" and token.variable in _QUERY_PARTS):
                tokens.append(replace(token, target=targets.pop(token.variable, "")))
        return cls(tuple(tokens))

    @property
    def targets(self) -> list[str]:
        """The roles and dimensions that its slots are read as."""
        return [token.target for token in self.tokens if isinstance(token, Slot) and token.target]

    @property
    def aliases(self) -> tuple[tuple[str, str], ...]:
        """Other names for its fields, as (name, target) pairs. With `sn=$host`, the host is also called `sn`."""
        aliases = list(dict(reversed(stand_ins(self.targets))).items())
        for literal, slot in pairwise(self.tokens):
            label = isinstance(literal, str) and re.search(r'([A-Za-z][\w-]*)="?$', literal)
            if label and isinstance(slot, Slot) and slot.target and not (role_of(label[1]) and role_of(slot.target)):
                aliases.append((dimension_name(label[1]), slot.target))
        return tuple((name, target) for name, target in aliases if name not in self.targets)

    def whole_pattern(self, tolerance: Tolerance = Tolerance.NONE, *, may_go_on: bool = False) -> str:
        """Gives the regex for a line that has every field. With `may_go_on`, anything may follow them."""
        ending = f"(?:{self._more})?$" if may_go_on else _MORE_FIELDS if tolerance is Tolerance.ANY else r"[ \t]*$"
        return r"^[ \t]*?" + "".join(self._chunks(tolerance)) + ending

    def plain_pattern(self, *, may_go_on: bool = False) -> str:
        """Gives the regex for a whole line with no quote in any field. What follows the fields is the group `_more`.

        If the method is in quotes, no such field can have swallowed another request. Otherwise this gives "".
        """
        around = zip(("", *self.tokens), self.tokens, strict=False)
        if not any(
            isinstance(slot, Slot) and slot.target in ("request", "method") and str(left).endswith('"')
            for left, slot in around
        ):
            return ""
        chunks = (
            chunk if isinstance(token, str) else _without_quotes(chunk)
            for token, chunk in zip(self.tokens, self._chunks(Tolerance.NONE), strict=True)
        )
        return "^" + "".join(chunks) + (f"(?P<_more>{self._more})?$" if may_go_on else "$")

    @property
    def _more(self) -> str:
        return r"\|.*" if self._separator() == "|" else r"[ \t].*"

    def cut_pattern(self, tolerance: Tolerance = Tolerance.NONE) -> str:
        """Gives the regex for a line that was cut short after its essential fields, or within a final status."""
        chunks = self._chunks(tolerance)
        essential = [n for n, token in enumerate(self.tokens) if isinstance(token, Slot) and token.target in _ESSENTIAL]
        kept = max(essential, default=len(chunks)) + 1
        if "<status>" in "".join(chunks[kept - 1 : kept]):
            chunks[kept - 1] = f"(?:{chunks[kept - 1]}|[0-9]{{1,2}}$)"
        optional = "".join(rf'(?:{chunk}|[" \\]*$)' for chunk in chunks[kept:])
        return rf"^[ \t]*?{''.join(chunks[:kept])}{optional}$"

    def where_it_stops(self, line: str) -> tuple[int, str]:
        """Gives how many characters of a line fit the layout, and what was expected next."""
        chunks, fitted, is_in_text = self._chunks(Tolerance.ANY), 0, False
        for count, token in enumerate(self.tokens):
            if isinstance(token, Slot) and self._pattern(count, token, Tolerance.ANY) in (_ANYTHING_QUOTED, ".*?"):
                is_in_text = True  # a field that may hold anything ends only where the next literal is found
                continue
            found = pl.Series([line]).str.extract(rf"^([ \t]*?{''.join(chunks[: count + 1])})").item()
            if found is None and isinstance(token, Slot):
                return fitted, _LABELS.get(token.target, f"the {token.target}")
            if found is None and isinstance(token, str):
                expected = f"'{token.strip()}'" if token.strip() else "a space"
                return (len(line), f"a closing {expected}") if is_in_text and token[0] == '"' else (fitted, expected)
            fitted, is_in_text = len(found), False
        return fitted, "the end of the line"

    def _chunks(self, tolerance: Tolerance) -> list[str]:
        chunks = []
        for place, token in enumerate(self.tokens):
            if isinstance(token, str):
                chunks.append(re.sub(" +", " +", escape(token)))  # some servers pad their columns
            else:
                opening = f"(?P<{token.target}>" if token.target else "(?:"
                chunks.append(f"{opening}{self._pattern(place, token, tolerance)})")
        return chunks

    def _pattern(self, place: int, slot: Slot, tolerance: Tolerance) -> str:
        previous, following = ("", *self.tokens)[place], (*self.tokens, "")[place + 1]
        if slot.pattern:
            return slot.pattern
        if is_quoted(previous, following):
            return _ANYTHING_QUOTED if tolerance is Tolerance.ANY else _QUOTED
        if isinstance(following, Slot):
            return _PATTERNS.get(slot.target, '[^ /"]*')
        stop = following[:1] or self._separator()
        if slot.target == "ip" and stop in (":", " "):
            return f"{_CLIENTS}?" if stop == " " else "[^ ]+"
        if slot.target in _PATTERNS and not slot.variable.startswith("upstream_"):
            return _PATTERNS[slot.target] if stop == " " or slot.target == "time" else f"{_PATTERNS[slot.target]}|"
        if following.lstrip(" ")[:1] == "|" and stop == " ":
            return ".*?" if _MAY_HOLD_SPACES.match(slot.target) else "[^|]*?"
        if stop not in (" ", ":"):
            return f"[^{escape(stop)}]*" if not _MAY_HOLD_SPACES.match(slot.target) or not following else ".*?"
        is_labelled = tolerance is Tolerance.LABELLED and bool(following) and str(previous).endswith(("=", ":"))
        is_last_guess = not following and slot.target.startswith("text_")
        # Beside a field that is sure to hold spaces, no other can be allowed any.
        is_roomy = slot.target in _WORDY or (_MAY_HOLD_SPACES.match(slot.target) and not self._bare_words)
        if stop == " " and (is_labelled or is_roomy) and not is_last_guess:
            if slot.target == "request" and tolerance is Tolerance.NONE and "agent" in self._bare_words:
                return _REQUEST_LINE  # or it would begin at the agent's first space
            return (f"{_REQUEST_LINE}|.*?" if slot.target == "request" else ".*?") if following else ".*"
        if following.startswith(": "):  # the colons of ports and lists are part of the value
            return "(?:[^:]|:[^ ]| : )*?"
        if stop == ":":
            return "[^ ]*" if slot.variable.startswith("upstream_") else "[^:]*"
        return "[^ ]*" if following[1:2] == ":" else f"[^ ]*?(?:{LIST_SEPARATOR}[^ ,]+)*"

    @property
    def _bare_words(self) -> set[str]:
        """Which of the request and the agent are written without quotes."""
        around = zip(("", *self.tokens), self.tokens, (*self.tokens[1:], ""), strict=False)
        bare = (slot for left, slot, right in around if not is_quoted(left, right))
        return {slot.target for slot in bare if isinstance(slot, Slot) and slot.target in _WORDY}

    def _separator(self) -> str:
        """Guesses what would follow the last field, if there were another."""
        literals = "".join(token for token in self.tokens if isinstance(token, str))
        return next((mark for mark in "\t\x01|" if literals.count(mark) > literals.count(" ")), " ")


def is_quoted(previous: Token, following: Token) -> bool:
    """Whether the field between these two tokens is in double quotes."""
    return isinstance(previous, str) and isinstance(following, str) and previous[-1:] == following[:1] == '"'


def _without_quotes(pattern: str) -> str:
    """Narrows a field's regex, so that it takes no quote unless it names one."""
    pattern = pattern.replace(_QUOTED, r'(?:[^"\\]|\\[^"])*').replace(".*", '[^"]*')
    return re.sub(r'\[\^(?!")', '[^"', pattern)


def escape(literal: str) -> str:
    """Escapes literal text for a regex, in a way that both Python and Polars accept."""
    return re.sub(r"([\\.+*?()|\[\]{}^$#&~-])", r"\\\1", literal)
