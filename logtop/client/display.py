"""Formats keys and figures for people. It imports no Textual, so that the reports can use it too."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from rich.cells import cell_len, chop_cells

from aggregators.columns.keys import BLANK_LETTERS
from aggregators.columns.pairs import parts_of, split_key
from aggregators.query.conditions import UNKNOWN_TEXT
from aggregators.query.measures import measure_named

# Control bytes, and the invisible characters that reorder or hide what follows them.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\ufffb"
    rf"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e007f{BLANK_LETTERS}]"
)
_USUAL_IN_AN_AGENT = re.compile(
    r"^Mozilla/\S* ?| (?:AppleWebKit|Gecko)/\S*| \(KHTML, like Gecko\)|(?: Mobile)? Safari/537\S*"
)
#: In the place of a figure that is still being worked out.
PENDING = "…"
EIGHTHS_UP = " ▁▂▃▄▅▆▇█"


def visible(text: str) -> str:
    """Spells out control and invisible characters, as in `\\x1b`, so that log text cannot command a terminal."""
    if text.isascii() and text.isprintable():  # nearly all text, and far quicker to tell
        return text
    return _UNSAFE.sub(lambda match: _escaped(ord(match[0])), text)


def _escaped(code: int) -> str:
    return f"\\x{code:02x}" if code <= 0xFF else f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def key_text(key: str | None, labels: Mapping[str, str] | None = None) -> str:
    """Returns a key as it is shown: made visible, and after its label if it has one."""
    if key is None:
        return UNKNOWN_TEXT
    return visible(f"{labels[key]} ({key})" if labels and key in labels else key)


def part_texts(key: str | None, dimension: str, labels: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Returns `key_text` for each part of a key, which may be a pair. `labels` are by dimension."""
    return list(map(key_text, split_key(key, dimension), map(labels.get, parts_of(dimension))))


def fit(text: str, width: int) -> str:
    """Pads text, or cuts it with an ellipsis, to exactly `width` terminal cells."""
    if width <= 0:
        return ""
    if len(text) > 4 * width or cell_len(text) > width:
        text = (chop_cells(text[: 4 * width], width - 1)[0] if width > 2 else "") + "…"
    return text + " " * (width - cell_len(text))


def shorten(text: str, width: int) -> str:
    """Cuts text with an ellipsis if it is wider than `width` terminal cells."""
    return fit(text, width).rstrip()


def shorten_key(text: str, width: int) -> str:
    """Shortens a key as `shorten` does. A browser's agent first loses the words that all of them have."""
    if text.startswith("Mozilla/") and len(text) > width:
        text = _USUAL_IN_AN_AGENT.sub("", text[:1000])
        if parts := re.fullmatch(r"(\([^)]*\)) ?(.*?) ?(?:\(compatible; (.*)\))?", text):
            # The last product is the most particular, as in "Chrome/120 Edg/120".
            products = re.findall(r"[^/]+(?:/\S*|$) ?", parts[2])
            named = [
                parts[3],
                *(each.strip("; ") for each in reversed(products)),
                parts[1].replace("(compatible; ", "("),
            ]
            text = "…" + " ".join(filter(None, named))
    return shorten(text, width)


def size_text(size: float) -> str:
    """Formats a number of bytes in decimal units, as in "12.4 MB"."""
    amount, units = float(size), ["B", "KB", "MB", "GB", "TB", "PB", "EB"]
    while abs(amount) >= 999.5:
        amount, units = amount / 1000, units[1:]
    return f"{amount:.{int(units[0] != 'B' and amount < 99.95)}f} {units[0]}"


def duration_text(milliseconds: float) -> str:
    """Formats a duration, as in "1,250 ms"."""
    return f"{milliseconds:,}".removesuffix(".0") + " ms"


_SPELLINGS: dict[str, Callable[[float], str]] = {
    "bytes": size_text,
    "ms": duration_text,
    "seconds": lambda seconds: f"{seconds // 60:,.0f}:{seconds % 60:02.0f}",
    "percent": "{:.2f}%".format,
    "count": "{:,}".format,
    "number": lambda number: f"{number:,}".removesuffix(".0"),
}


def figure(measure: str, value: float | None) -> str:
    """Formats a measure's value with its unit. No value is a dash."""
    return "–" if value is None else _SPELLINGS[measure_named(measure).style.unit](value)


def measure_title(measure: str) -> str:
    """Returns the label of a measure's figures. It has no % sign, since each figure has its own."""
    return measure_named(measure).title.replace(" %", " rate")


def percent(part: float, whole: float) -> str:
    """Formats a share of a whole. It never rounds to 0% or 100% unless that is exact."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.05:
        return "<0.1%"
    return f"{share:.0f}%" if share == 0 or share >= 100 or 10 <= share < 99 else f"{min(share, 99.9):.1f}%"


def sparkline(values: Sequence[int]) -> str:
    """Draws values as a line of block characters, scaled to the largest."""
    most = max(values, default=0) or 1
    return "".join(EIGHTHS_UP[-(-8 * value // most)] for value in values)


def mark_row(marks: Sequence[tuple[int, str]], width: int) -> str:
    """Draws a pointer for each mark at its column, with as much of its text as fits. They come from left to right."""
    row, texts = "", dict(marks)  # of several in one column, the last is shown
    for column, following in pairwise([*texts, width]):
        room, text = following - column - 1, visible(texts[column])
        if column == max(texts) and room < cell_len(text) <= column - cell_len(row.rstrip()) - 1:
            return fit(row.rstrip(), column - cell_len(text)) + text + "▲"  # it fits only before its pointer
        row = fit(row, column) + "▲" + (shorten(text, room - 1) if room > 4 else "")
    return row


def span_text(seconds: int) -> str:
    """Formats a number of seconds in the largest unit that divides it, as in "15 min"."""
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= size and not seconds % size:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"


def plural(count: int, noun: str) -> str:
    """Formats a count with its noun, as in "1 line" or "2,000 lines"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def thin_bar(share: float, width: int) -> str:
    """Draws a share from 0 to 1 as a bar, padded to `width` cells."""
    full, half = divmod(max(round(min(share, 1) * width * 2), int(share > 0)), 2)
    return ("━" * full + "╸" * half).ljust(width)


def change_text(measure: str, now: float | None, before: float | None) -> str:
    """Says how a figure changed, as a difference and a percentage, or as "=", "new" or "gone"."""
    if (now or 0) == (before or 0):
        return "="
    if not before:
        return "new"
    if now is None:
        return "gone"
    difference = f"{'+' if now > before else '-'}{figure(measure, round(abs(now - before), 9))}"
    return f"{difference} {'gone' if not now else change_share(now, before):>5}"


def change_share(now: float, before: float) -> str:
    """Formats a relative change, as in "+12%", or as a factor from ten times up."""
    if now >= 10 * before > 0:
        return f"×{now / before:.0f}"
    share = (now - before) / abs(before)
    return f"{share:+.0%}" if abs(share) >= 0.01 else f"{share:+.1%}" if abs(share) >= 0.001 else "≈" if share else "="


def rate_text(per_second: float) -> str:
    """Formats a rate of requests: per second, or per minute if it is below one a second."""
    if per_second and per_second < 1:
        return f"{per_second * 60:.{int(per_second < 1 / 6)}f}/min"
    return f"{per_second:,.{int(0 < per_second < 10)}f}/s"
