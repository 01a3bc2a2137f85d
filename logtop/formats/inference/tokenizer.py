"""Cuts the lines of a sample into columns and the literal text between them, from the outside in."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import TypeVar

from logtop.formats.inference.column import ENOUGH, HOST_NAME, PRODUCT, SampledColumn, ValueKind
from logtop.formats.splitting.cells import BLANKS
from logtop.formats.values.names import is_label
from logtop.formats.values.shapes import METHOD, TIME

LayoutPart = str | SampledColumn
Texts = dict[int, str]
Item = TypeVar("Item")

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ENCLOSED = {
    '"': _QUOTED,
    "'": r"'[^']*'",
    "[": r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]",
    "(": r"\([^()]*\)",
    "{": r"\{[^{}]*\}",
    "<": "<[^<>]*>",
}
_LABEL = re.compile(r"([A-Za-z_][\w.-]*)(=|: ?(?!//))")
#: Each separator with the fewest cells that it must make, the surest first. A comma and a space also separate the items
#: of a list, so they must make more cells than a list has.
_SEPARATORS = (("\t", 2), ("\x01", 2), ("|", 2), (", ", 5), ("; ", 4), (" ", 2))
_UNITS = re.compile(r"[muµn]?s|msecs?|secs?|seconds|milliseconds|microseconds")
_AGENT_START = re.compile(rf"(?:\w+[=:])?{PRODUCT}")
_AGENT_PART = re.compile(rf"{PRODUCT}|\(.*\);?|\[.*[A-Za-z]/.*\]")


def tokenize(lines: list[str]) -> list[LayoutPart]:
    """Finds the columns and the literals that most of the lines share. Each column has only the lines that fit."""
    texts = {number: line.strip(" ") for number, line in enumerate(lines)}
    parts = _split(texts, is_whole_line=True) or _unwrap(texts) or []
    fitting = sorted(set(texts).intersection(*(column.cells for column in columns_in(parts))))
    return [
        part
        if isinstance(part, str) or len(part.cells) == len(fitting)
        else replace(part, cells={line: part.cells[line] for line in fitting})
        for part in parts
    ]


def columns_in(parts: list[LayoutPart]) -> list[SampledColumn]:
    """Picks the columns out of a layout's parts, leaving the literals."""
    return [part for part in parts if isinstance(part, SampledColumn)]


def _commonest(items: Iterable[Item]) -> tuple[Item, int]:
    return Counter(items).most_common(1)[0]


def _tokenize(cells: Texts, *, is_quoted: bool = False) -> list[LayoutPart]:
    column = SampledColumn(cells, is_quoted=is_quoted)
    if not is_quoted and (parts := _unwrap(cells)):
        return parts
    if column.kind is not ValueKind.TEXT:
        is_punctuated = column.kind is ValueKind.PATH and not is_quoted and column.share("[,;:]$") == 1
        return (is_punctuated and _untrail(cells)) or [column]
    if not is_quoted and (parts := _unlabel(cells) or _untrail(cells)):
        return parts
    parts = _unlabel(cells) or _split(cells) or _host_and_path(column) or _at_slashes(column) or [column]
    chunks = columns_in(parts)
    # Between quotes may stand whatever a client sent, so that is cut up only if every chunk makes sense.
    if is_quoted:
        is_sensible = all(chunk.kind is not ValueKind.TEXT for chunk in chunks)
    else:
        is_sensible = any(chunk.label or chunk.kind not in (ValueKind.TEXT, ValueKind.BLANK) for chunk in chunks)
    return parts if is_sensible else [column]


def _matching(cells: Texts, pattern: re.Pattern[str], least: float = 0.6) -> dict[int, re.Match[str]]:
    """Gives the match of each cell that matches, or nothing unless most do."""
    matches = {line: match for line, text in cells.items() if (match := pattern.fullmatch(text))}
    return matches if len(matches) >= least * len(cells) else {}


def _unwrap(cells: Texts) -> list[LayoutPart] | None:
    """Takes off quotes or brackets, and cuts up what is inside and what follows with no space."""
    opening = _commonest(text[:1] for text in cells.values())[0]
    if opening not in _ENCLOSED:
        return None
    after = r"([A-Za-z_][\w.-]*=.*|[\[\"0-9].*|)" if opening in '"[' else "()"
    if not (matches := _matching(cells, re.compile(f"({_ENCLOSED[opening]}){after}"))):
        return None
    inner = _tokenize({line: match[1][1:-1] for line, match in matches.items()}, is_quoted=opening in "\"'")
    rest = {line: match[2] for line, match in matches.items()}
    closing = next(iter(matches.values()))[1][-1]
    return [opening, *inner, closing, *(_tokenize(rest) if sum(map(bool, rest.values())) > len(rest) / 2 else [])]


def _unlabel(cells: Texts) -> list[LayoutPart] | None:
    matches = {line: match for line, text in cells.items() if (match := _LABEL.match(text))}
    if not matches or (label := _commonest(match[0] for match in matches.values()))[1] < 0.6 * len(cells):
        return None
    values = {line: cells[line][match.end() :] for line, match in matches.items() if match[0] == label[0]}
    if not any(values.values()) and label[0].endswith(":"):
        return None  # the label of the next cell
    parts = _tokenize(values)
    if len(columns_in(parts)) > 1 and len(_cut(next(iter(values.values())), " ")[0]) > 1:
        return None  # the first of several pairs
    return [label[0], *_labelled(parts, label[0].rstrip("=: "))]


def _labelled(parts: list[LayoutPart], label: str) -> list[LayoutPart]:
    if columns := columns_in(parts):
        columns[0].label = columns[0].label or label
    return parts


def _untrail(cells: Texts) -> list[LayoutPart] | None:
    """Takes off punctuation that every cell ends with, or the B of bytes."""
    mark, count = _commonest(text[-1:] for text in cells.values())
    if mark not in (",", ";", ":", "B") or count < 0.9 * len(cells):
        return None
    parts = _tokenize({line: text[:-1] for line, text in cells.items() if text.endswith(mark)})
    return [*parts, mark] if len(parts) > 1 or columns_in(parts)[0].kind is not ValueKind.TEXT else None


def _host_and_path(column: SampledColumn) -> list[LayoutPart] | None:
    if not (matches := _matching(column.cells, re.compile(rf"({HOST_NAME}|localhost)(/.*)"))):
        return None
    return [SampledColumn({line: match[group] for line, match in matches.items()}) for group in (1, 2)]


def _at_slashes(column: SampledColumn) -> list[LayoutPart] | None:
    """Cuts values such as `TCP_MISS/200`, or several durations, which Apache's users put between stars."""
    pattern = re.compile(r"(\**)([\w.+-]+(?:/[0-9.+-]+)+)\1")
    if column.is_quoted or not (matches := _matching(column.cells, pattern, 0.9)):
        return None
    stars = next(iter(matches.values()))[1]
    rows = {line: match[2].split("/") for line, match in matches.items()}
    width = _commonest(map(len, rows.values()))[0]
    columns = [
        SampledColumn({line: row[place] for line, row in rows.items() if len(row) == width}) for place in range(width)
    ]
    parts: list[LayoutPart] = [part for column in columns for part in ("/", column)]
    return [stars, *parts[1:], stars] if stars else parts[1:]


@cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    if len(separator) > 1:
        return re.compile(rf"((?:{_QUOTED}|\[[^\[\]{re.escape(separator[-1])}]*\]|(?!{mark}).)*?)( *{mark} *|$)")
    if separator != " ":
        return re.compile(rf'((?:(?<![\w\\]){_QUOTED}|[^{mark}"]+?|")*?)( *{mark} *|$)')
    # What may begin a cell and hold spaces: a time, a request line, or text in parentheses or single quotes.
    spaced = rf"""(?:{TIME})(?=[ ,;]|$)|{METHOD} [^ "]+ HTTP/[0-9.]+|(?:{_ENCLOSED["("]}|'[^']*')(?= |$)"""
    whole = rf"(?:[A-Za-z_][\w.-]*[=:])?(?:{spaced})"
    in_a_list = r"(?<=[0-9a-f\]-])(?:, | : )(?=[0-9-]|\[[0-9a-f:]|[0-9a-f]*:|unix:|unknown)"
    chunk = rf"{in_a_list}|(?<![\w\\]){_QUOTED}|(?<![\w/?&]){_ENCLOSED['[']}|[^ ]"
    return re.compile(rf"((?:{whole})?(?:[\w./:%-]+|{chunk})*)( +|$)")


def _cut(text: str, separator: str) -> tuple[list[str], list[str]]:
    """The cells, and the gaps after them."""
    cells, gaps = [], []
    for match in _cell_pattern(separator).finditer(text):
        cells.append(match[1])
        gaps.append(match[2])
        if not match[2]:
            break
    return cells, gaps


def _split(cells: Texts, *, is_whole_line: bool = False) -> list[LayoutPart] | None:
    for separator, fewest in (*(_made_up_separator(cells) if is_whole_line else ()), *_SEPARATORS):
        if sum(separator in text for text in cells.values()) <= len(cells) / 2:
            continue
        rows = {line: _cut(text, separator) for line, text in cells.items()}
        if separator == " ":
            _join_agents(rows)
            rows = max(rows, {line: _with_empty_cells(*row) for line, row in rows.items()}, key=_evenness)
        elif separator == "|" and is_whole_line and _evenness(rows) < 0.6 * len(rows):  # headers follow, say
            width = sorted(len(row[0]) for row in rows.values())[len(rows) // 10]
            rows = {line: (row[:width], [*gaps[: width - 1], ""]) for line, (row, gaps) in rows.items()}
            fewest = 5
        # The first characters of its cells tell apart layouts that happen to be as wide.
        shapes = {line: tuple(cell[:1] if cell[:1] in '"[' else "" for cell in row[0]) for line, row in rows.items()}
        shape, count = _commonest(shapes.values())
        if len(shape) >= fewest and (count >= 0.6 * len(cells) or (is_whole_line and separator in " \t")):
            return _parts({line: row for line, row in rows.items() if shapes[line] == shape}, len(shape))
    return None


def _made_up_separator(cells: Texts) -> list[tuple[str, int]]:
    """Finds a separator such as `^^`, of which every line has several outside its quotes."""
    lines = [line[:2000] for line in list(cells.values())[:: len(cells) // 10 + 1]]
    counts = [Counter(re.findall(r"[\^~#@!|{}\]]{2,4}|[\^~;](?! )", re.sub(_QUOTED, "", line))) for line in lines]
    return [(mark, 5) for mark, _ in counts[0].most_common(1) if all(each[mark] >= 4 for each in counts)]


def _with_empty_cells(cells: list[str], gaps: list[str]) -> tuple[list[str], list[str]]:
    """Reads two spaces as having an empty value between them, as an empty query leaves."""
    cells = [each for cell, gap in zip(cells, gaps, strict=True) for each in [cell, *[""] * (len(gap) - 1)]]
    return cells, [" "] * (len(cells) - 1) + [""]


def _evenness(rows: dict[int, tuple[list[str], list[str]]]) -> int:
    return _commonest(len(cells) for cells, _ in rows.values())[1]


def _parts(rows: dict[int, tuple[list[str], list[str]]], width: int) -> list[LayoutPart]:
    parts: list[LayoutPart] = []
    label = ""
    words = [set(column) for column in zip(*(row[0] for row in rows.values()), strict=True)]
    # Among several known labels, or alone with its value between tabs or bars, any word that never changes is one.
    is_pairs = (width == 2 and len(rows) >= ENOUGH) or sum(len(word) == 1 and is_label(*word) for word in words) >= 3
    for place in range(width):
        cells = {line: row[0][place] for line, row in rows.items()}
        word, count = _commonest(cells.values())
        last = next((part for part in parts[-2:] if isinstance(part, SampledColumn)), None)
        is_constant = count >= 0.95 * len(cells) and word not in BLANKS and "$" not in word
        if is_constant and last and last.kind in (ValueKind.INTEGER, ValueKind.DECIMAL) and _UNITS.fullmatch(word):
            last.unit = word
            parts.append(word)
        elif is_constant and place < width - 1 and not label and _names_the_next(word, len(cells), is_pairs):
            label = word.rstrip(":")
            parts.append(word)
        elif is_constant and not re.search(r'[\w/"*\[]', word):
            parts.append(word)
        elif ":" in word and 1 < place < width - 1 and _is_the_user(words[place - 1], words[place + 1]):
            parts.append(SampledColumn(cells))  # or the password in bob:secret would be a field named bob
        else:
            parts += _labelled(_tokenize(cells), label)
            label = ""
        parts.append(_commonest(row[1][place] for row in rows.values())[0])
    return parts


def _is_the_user(before: set[str], after: set[str]) -> bool:
    """Whether a cell stands between a dash and a time in brackets, as the common format's user does."""
    return "-" in before and any(re.match(rf"\[(?:{TIME})", text) for text in after)


def _names_the_next(word: str, lines: int, is_pairs: bool) -> bool:
    if is_pairs and re.fullmatch("[a-z_]+", word):
        return True
    if re.fullmatch(r"[A-Za-z_][\w.-]*:", word):
        return word != "unix:" and not word.isupper()
    return is_label(word) and (lines >= ENOUGH or word not in ("proxy", "backend", "server", "local", "ua"))


def _join_agents(rows: dict[int, tuple[list[str], list[str]]]) -> None:
    """Makes one cell of an agent that is not in quotes. It is known by the browsers among the lines."""
    bounds = []
    for cells, _ in rows.values():
        for place, cell in enumerate(cells[:-1]):
            if _AGENT_START.fullmatch(cell) and _AGENT_PART.fullmatch(cells[place + 1]):
                end = place + 1
                for later in range(place + 2, len(cells)):
                    if _AGENT_PART.fullmatch(cells[later]):
                        end = later
                    elif not cells[later].istitle() or not cells[later].isalpha():
                        break
                bounds.append((place, len(cells) - 1 - end))
                break
    if len(bounds) < 0.05 * len(rows):
        return
    before, after = _commonest(bounds)[0]
    for cells, gaps in rows.values():
        if (end := len(cells) - after) > before + 1:
            cells[before:end] = [
                "".join(cell + gap for cell, gap in zip(cells[before:end], gaps[before:end], strict=True)).rstrip()
            ]
            del gaps[before : end - 1]
