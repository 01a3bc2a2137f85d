"""The compiler from a layout, which is literal text and named fields, to the regexes that read it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from logtop.formats.roles import DURATIONS, bind

#: Up to the closing quote, past any that Apache escaped or nginx was told not to.
QUOTED = r"(?:[^\\]|\\.)*?"
CLIENTS = r'[^ ,"]+(?:, ?[^ ,"]+)*'
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.,]+(?:Z|[+-][0-9:]+)?"
#: An indent, and what syslog, a container runtime or Docker Compose puts before a line.
PREFIX = (
    rf"[ \t]*?(?:(?:<[0-9]+>)?(?:[A-Z][a-z]{{2}} +[0-9]+ [0-9:.]+|{_ISO})(?: [^ ]+)? [^ ]+: +"
    rf"|<[0-9]+>1 (?:[^ ]+ ){{5}}(?:-|\[.*?\]) |{_ISO} std(?:out|err) F |[A-Za-z0-9_.-]+ +\| )?"
)
CLF_TIME = r"[0-9]{2}/[A-Za-z]{3}/[0-9]{4}:[0-9:]{8} [+-][0-9]{4}"
CLF_TIME_WIDTH = 26
_ANY_TIME = r"[0-9]{9,}(?:\.[0-9]+)?|[0-9]+[-/][0-9A-Za-z/.:,+-]{6,}(?: [0-9]{2}:[0-9:.,]{2,})?(?: [+-][0-9]{4})?"
_NUMBER = r"[+-]?[0-9]+(?:\.[0-9]+)?|-"
_PATTERNS = {
    "status": r"[0-9]{3}|0|-1?",
    "bytes": r"\+?[0-9]+|-",
    "time": _ANY_TIME,
    **dict.fromkeys(DURATIONS, _NUMBER),
}
_MAY_HOLD_SPACES = re.compile(r"request$|url$|agent$|referrer$|remote_user$|(sent_)?http_|cookie_|ssl_.*_dn|.*_name$")
_IS_A_LIST = re.compile(r"upstream_|forwarded$|ip$|proxy_add_x")
#: A line that ends after all of these has been cut, but holds a request.
_ESSENTIAL = ("ip", "time", "request", "url", "status")
_LABELS = {"ip": "the client", "url": "the URL", "request": "the request line", "": "a field"}


@dataclass(frozen=True)
class Field:
    #: As the server calls it; "_" for one that is passed over.
    variable: str
    pattern: str | None = None
    #: The role or dimension that it is read as, or "".
    target: str = ""


Token = str | Field


@dataclass(frozen=True)
class Layout:
    tokens: tuple[Token, ...]

    @classmethod
    def parse(cls, template: str, patterns: Mapping[str, str] | None = None) -> "Layout":
        """From nginx's notation. `patterns` overrules the regex of a variable."""
        pieces = re.split(r"\$(?:\{(\w+)\}|(\w+))", template)
        tokens: list[Token] = [pieces[0]]
        for braced, bare, literal in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            tokens += [Field(braced or bare, (patterns or {}).get(braced or bare)), literal]
        return cls.of(tokens)

    @classmethod
    def of(cls, loose_tokens: list[Token]) -> "Layout":
        """Joins neighbouring literals, and gives each field its role."""
        variables = [token.variable for token in loose_tokens if isinstance(token, Field)]
        binding = bind(dict.fromkeys(name for name in variables if not name.startswith("_")))
        targets = {names[0]: target for target, names in binding} | {"tail": "tail"}
        tokens: list[Token] = []
        for token in filter(None, loose_tokens):
            last = tokens[-1] if tokens else None
            if isinstance(token, str):
                tokens[-1:] = [last + token] if isinstance(last, str) else [*tokens[-1:], token]
            elif not (isinstance(last, Field) and last.target == "url" and token.variable in _QUERY_PARTS):
                tokens.append(replace(token, target=targets.pop(token.variable, "")))
        return cls(tuple(tokens))

    @property
    def targets(self) -> list[str]:
        return [token.target for token in self.tokens if isinstance(token, Field) and token.target]

    def whole_pattern(self) -> str:
        """For a line that has every field, and perhaps more."""
        return f"^{PREFIX}{''.join(self._pieces())}(?:[ \t].*)?$"

    def cut_pattern(self) -> str:
        """For a line that stops somewhere after its essential fields."""
        pieces = self._pieces()
        essential = [
            n for n, token in enumerate(self.tokens) if isinstance(token, Field) and token.target in _ESSENTIAL
        ]
        kept = max(essential, default=len(pieces)) + 1
        optional = "".join(f'(?:{piece}|[" ]*$)' for piece in pieces[kept:])
        return f"^{PREFIX}{''.join(pieces[:kept])}{optional}$"

    def where_it_stops(self, line: str) -> tuple[int, str]:
        """How many characters of a line fit, and what was expected next."""
        pieces, fitted, is_in_text = self._pieces(), 0, False
        for count, token in enumerate(self.tokens):
            if isinstance(token, Field) and self._pattern(count, token) in (QUOTED, ".*?"):
                is_in_text = True  # a field that may hold anything ends only where the next literal is found
                continue
            found = pl.Series([line]).str.extract(f"^({PREFIX}{''.join(pieces[: count + 1])})").item()
            if found is None and isinstance(token, Field):
                return fitted, _LABELS.get(token.target, f"the {token.target}")
            if found is None and isinstance(token, str):
                expected = f"'{token.strip()}'" if token.strip() else "a space"
                return (len(line), f"a closing {expected}") if is_in_text and token[0] == '"' else (fitted, expected)
            fitted, is_in_text = len(found), False
        return fitted, "the end of the line"

    def _pieces(self) -> list[str]:
        pieces = []
        for place, token in enumerate(self.tokens):
            if isinstance(token, str):
                pieces.append(escape(token))
            else:
                opening = f"(?P<{token.target}>" if token.target else "(?:"
                pieces.append(f"{opening}{self._pattern(place, token)})")
        return pieces

    def _pattern(self, place: int, field: Field) -> str:
        previous, following = ("", *self.tokens)[place], (*self.tokens, "")[place + 1]
        if field.pattern:
            return field.pattern
        if is_quoted(previous, following):
            return QUOTED
        if isinstance(following, Field):
            return _PATTERNS.get(field.target, '[^ /"]*')
        stop = following[:1]
        word = f"[^{escape(stop or ' ')}]"
        if field.target == "ip" and stop in (":", " ", ""):
            return f"{CLIENTS}?" if stop == " " else "[^ ]+" if stop else CLIENTS
        if _IS_A_LIST.match(field.variable) or _IS_A_LIST.match(field.target):
            item = f"[^,{escape(stop or ' ')}]"
            return (
                f"{item}*(?:(?:, ?| : ){item}+)*" if stop not in (":", ",") else f"{word}*" if stop == "," else "[^ ]*"
            )
        if _MAY_HOLD_SPACES.match(field.target) and stop in (" ", ""):
            return ".*?" if stop else ".*"
        return _PATTERNS.get(field.target, f"{word}*")


_QUERY_PARTS = ("is_args", "args", "query_string")


def is_quoted(previous: Token, following: Token) -> bool:
    return isinstance(previous, str) and isinstance(following, str) and previous[-1:] == following[:1] == '"'


def word_pattern(field: Field, stop: str) -> str:
    """The strict form of a field: one that holds no space, and ends at the first `stop`."""
    if field.variable == "time_local":
        return CLF_TIME
    if field.target == "time":
        return r"[0-9]{9,}(?:\.[0-9]+)?|[0-9]{4}-[0-9TZ.:+-]{6,}"
    if field.target == "ip":
        return "[0-9A-Fa-f.]+" if stop == ":" else "[0-9A-Fa-f.:]+"
    return _PATTERNS.get(field.target, f"[^ ,{escape(stop)}]+")


def escape(literal: str) -> str:
    return re.sub(r"([\\.+*?()|\[\]{}^$#&~-])", r"\\\1", literal)
