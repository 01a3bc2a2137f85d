"""One column of a sample, and what kind of thing its values are."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from aggregators.columns.timestamps import DATE, AmbiguousDate, read_stamp
from aggregators.columns.urls import SCHEME
from logtop.formats.splitting.cells import BLANKS
from logtop.formats.values.shapes import ADDRESS, CLOCK, LIST_SEPARATOR, METHOD, TIME
from logtop.formats.values.texts import PRIVATE

#: Fewer lines than this show too little of how values vary to go by.
ENOUGH = 10
_FILE_TYPES = "html?|php|css|js|png|jpg|gif|ico|txt|log|json|xml|aspx?"
HOST_NAME = rf"(?:[A-Za-z0-9_*][A-Za-z0-9_-]*\.)+(?!(?:{_FILE_TYPES})\b)[A-Za-z][A-Za-z-]+\.?(?::[0-9]+)?"
PRODUCT = r"(?!HTTP/|TLS|SSL)[A-Za-z][\w.+-]*/v?[0-9][^ ]*"
_STATUSES = {
    *(100, 101, 102, 103, *range(200, 209), 226, *range(300, 309), *range(400, 432), 444, 451, 460, 463),
    *(*range(494, 512), *range(520, 531), 561, 0),
}


class ValueKind(Enum):
    """What the values of a column look like."""

    BLANK = auto()
    REQUEST = auto()
    METHOD = auto()
    PROTOCOL = auto()
    PATH = auto()
    URL = auto()
    ADDRESS = auto()
    EPOCH = auto()
    INTEGER = auto()
    DECIMAL = auto()
    #: A number with a unit of time.
    SPAN = auto()
    CLOCK = auto()
    DATE = auto()
    TIME = auto()
    AGENT = auto()
    HOST = auto()
    COOKIES = auto()
    TEXT = auto()


def _list_of(item: str) -> str:
    return f"(?:{item})(?:{LIST_SEPARATOR}(?:{item}|-|unknown))*|(?:(?:-|unknown){LIST_SEPARATOR})+(?:{item})"


def _is_time(text: str) -> bool:
    if re.fullmatch(TIME, text):
        return True
    if not re.search(r"[0-9]:[0-9]|^20[0-9]{12}$", text) or len(text) > 45:
        return False
    try:
        return read_stamp(text.replace(" - ", " ")) is not None
    except AmbiguousDate:
        return True


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text)


#: Each kind, the share of a column's values that must pass its test, and the test. What clients send holds more junk.
_TESTS: tuple[tuple[ValueKind, float, Callable[[str], object]], ...] = (
    (ValueKind.EPOCH, 0.9, _matches(r"(?:1[0-9]|20)[0-9]{8}(?:\.[0-9]+|(?:[0-9]{3}){0,3})")),
    (ValueKind.TIME, 0.8, _is_time),
    (ValueKind.INTEGER, 0.9, _matches(r"[+-]?[0-9]+(?:(?:, | : )(?:[0-9]+|-))*|-(?:(?:, | : )(?:[0-9]+|-))+")),
    (ValueKind.DECIMAL, 0.9, _matches(_list_of(r"-?[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?"))),
    (ValueKind.ADDRESS, 0.7, _matches(_list_of(rf"{ADDRESS}|unix:[^ ,]*"))),
    (
        ValueKind.REQUEST,
        0.5,
        _matches(rf"{METHOD} (?:[/*]|{SCHEME}|[\w.-]+:[0-9]+ )(?:[^ ]*|.* HTTP/[0-9.]+)|[A-Za-z]+ /[^ ]* HTTP/[0-9.]+"),
    ),
    (ValueKind.METHOD, 0.7, _matches(METHOD)),
    (ValueKind.PROTOCOL, 0.7, _matches(r"HTTP/[0-9.]+")),
    (ValueKind.PATH, 0.7, _matches(r"/[^ \t|]*|\*")),
    (ValueKind.URL, 0.6, _matches(rf"{SCHEME}[^ \t|]*")),
    (ValueKind.SPAN, 0.9, _matches(r"(?:[0-9]+(?:\.[0-9]+)?(?:[munµμ]?s|[mh]))*[0-9]+(?:\.[0-9]+)? ?[munµμ]?s")),
    (ValueKind.CLOCK, 0.9, _matches(CLOCK)),
    (ValueKind.DATE, 0.9, _matches(DATE)),
    (ValueKind.HOST, 0.6, _matches(f"{HOST_NAME}|localhost(?::[0-9]+)?")),
    (ValueKind.AGENT, 0.5, _matches(rf'{PRODUCT}(?: [^\t|"]*)?|[A-Z][\w .-]+(?:/[0-9][^\t|"]*| \([^\t|"]+\))')),
    (ValueKind.COOKIES, 0.3, _matches(r"[\w.-]+=[^ ;]*(?:; [\w.-]+=[^;]*)+|(?:Bearer|Basic) [\w.+/=-]+")),
)


@dataclass(eq=False)
class SampledColumn:
    """The values in one place, or under one key, in the lines of a sample."""

    #: By the number of the line.
    cells: dict[int, str]
    #: The key, the header, or the label before it.
    label: str = ""
    is_quoted: bool = False
    #: The unit of time that follows it as a word of its own.
    unit: str = ""
    #: What the user calls it.
    name: str = ""

    @cached_property
    def filled(self) -> dict[int, str]:
        """The cells that are not blank, by line."""
        return {line: text for line, text in self.cells.items() if text not in BLANKS}

    @cached_property
    def distinct(self) -> set[str]:
        """The distinct values that are not blank."""
        return set(self.filled.values())

    @cached_property
    def kind(self) -> ValueKind:
        """The first kind whose test enough of the values pass."""
        if not self.filled:
            return ValueKind.BLANK
        spread = list(self.filled.values())[:: len(self.filled) // 40 + 1]
        for kind, share, test in _TESTS:
            failures = 0
            for text in spread:
                if (failures := failures + (not test(text[:2000]))) > len(spread) * (1 - share) + 1e-9:
                    break
            else:
                is_mixed = kind is ValueKind.INTEGER and any("." in text for text in self.distinct)
                return ValueKind.DECIMAL if is_mixed else kind
        return ValueKind.TEXT

    @property
    def example(self) -> str:
        """The start of one value, to show to the user."""
        return list(self.filled.values())[len(self.filled) // 2][:60] if self.filled else "-"

    @property
    def has_blanks(self) -> bool:
        """Whether any cell is blank."""
        return len(self.filled) < len(self.cells)

    @property
    def is_often_blank(self) -> bool:
        """Whether more cells are blank than a damaged line or two would explain."""
        return len(self.cells) - len(self.filled) > max(len(self.cells) >= 3, len(self.cells) // 20)

    @cached_property
    def has_lists(self) -> bool:
        """Whether any value is a list, as nginx writes for several upstreams."""
        return any("," in text or " : " in text for text in self.distinct)

    @cached_property
    def numbers(self) -> dict[int, float]:
        """The values that are a single number, by line."""
        return {
            line: float(text)
            for line, text in self.filled.items()
            if re.fullmatch(r"[+-]?[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?", text)
        }

    def share(self, pattern: str) -> float:
        """Gives the share of its values in which the regex is found."""
        search = re.compile(pattern).search
        return sum(bool(search(text)) for text in self.filled.values()) / max(1, len(self.filled))

    @cached_property
    def holds_statuses(self) -> bool:
        """Whether nearly all of its numbers are known HTTP status codes."""
        numbers = list(self.numbers.values())
        is_known = sum(number in _STATUSES for number in numbers) >= 0.95 * len(numbers)
        return self.kind is ValueKind.INTEGER and is_known and self.share(r"^[0-9]{3}\b") > 0.5

    @property
    def has_three_decimals(self) -> bool:
        """Whether nearly all values have three decimals, as nginx's seconds do."""
        return self.share(r"^(?:-, )*[0-9]+\.[0-9]{3}(?:$|[, ])") >= 0.95

    @property
    def is_private(self) -> bool:
        """Whether every value is a private address."""
        return self.share(PRIVATE) == 1

    def equals(self, other: "SampledColumn") -> bool:
        """Whether another column has the same text in every line."""
        return self.cells == other.cells
