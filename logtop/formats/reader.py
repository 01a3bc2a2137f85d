"""Gives each block its format: finds it once per file, and follows headers."""

import re
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from logtop.errors import InputError
from logtop.formats.base import Format
from logtop.formats.detect import Ambiguous, Detected, Hints, Sample, detect, is_filled, unknown_fields
from logtop.formats.diagnose import diagnose, is_error_log
from logtop.formats.tables import FIELDS_DIRECTIVE, TableFormat, w3c_format
from logtop.formats.text import clean, line_starts
from logtop.formats.times import infer_date_order
from logtop.sources.blocks import BLOCK_SIZE, Block, Origin
from logtop.sources.codecs import container_of

#: A sample of this many lines settles a file's format, or that it has none.
ENOUGH_LINES = 150
_SMALL_FILE = 256 << 10
_AGREEMENTS_BEFORE_TRUST = 3
_DIRECTIVE = re.compile(rb"(?:(?<=[\r\n\xbf])|^)#Fields:[^\r\n]*")
_NOT_SHAPE = re.compile(rb'"[^"]*"(?!:)|(?<!["\w])[\w.:/+%?=&\x80-\xff-]+')
_DAY_OR_MONTH_FIRST = re.compile(rb"\b\d\d?[-/]\d\d?[-/]\d\d")


@dataclass(frozen=True)
class Piece:
    block: Block
    format: Format
    #: Lines since the origin's last piece that are in no piece: headers, and lines that came before any that fitted.
    lines_before: int = 0
    #: How many of those were not headers or blank.
    rejected_before: int = 0


@dataclass
class _Progress:
    format: Format | None = None
    #: Blocks that wait for a format.
    held: list[Block] = field(default_factory=list)
    #: All text so far, while it is too little to settle the format.
    early: bytes | None = b""
    lines_before: int = 0
    rejected_before: int = 0
    is_abandoned: bool = False


class Reader:
    """`is_patient` keeps trying a stream that begins with something else, as a container's output does."""

    def __init__(self, hints: Hints, *, is_patient: bool = False) -> None:
        self._hints = hints
        self._is_patient = is_patient
        self._progress: WeakKeyDictionary[Origin, _Progress] = WeakKeyDictionary()
        self._by_shape: dict[tuple[bytes, bytes], tuple[Format, int]] = {}
        #: The origins that no format fits so far, with the reason and how many lines show it.
        self.unrecognised: dict[Origin, tuple[str, int]] = {}
        self.notes: list[str] = []

    def has_abandoned(self, origin: Origin) -> bool:
        return origin in self._progress and self._progress[origin].is_abandoned

    def read(self, block: Block) -> list[Piece]:
        progress = self._progress.setdefault(block.origin, _Progress())
        if progress.is_abandoned:
            return []
        progress.held.append(block)
        if progress.early is not None:
            try:
                self._detect(block, progress)
            except Ambiguous as doubt:
                raise InputError(f"{block.origin.name}: {doubt}") from None
        if not progress.format:
            return []
        blocks, progress.held = progress.held, []
        return [piece for held in blocks for piece in self._pieces(held, progress)]

    def _detect(self, block: Block, progress: _Progress) -> None:
        origin, is_first = block.origin, not progress.early and not progress.format
        if is_first and (problem := _not_text(origin, block.data)):
            self.unrecognised[origin], progress.is_abandoned = (problem, ENOUGH_LINES), True
            return
        shape = _shape(block.data) if is_first and len(block.data) < _SMALL_FILE and not origin.preamble else None
        if shape and (known := self._by_shape.get(shape)) and known[1] >= _AGREEMENTS_BEFORE_TRUST:
            # Detecting costs more than reading a small part, and a job's parts are all alike.
            progress.format, progress.early = known[0], None
            if self._is_patient:  # should it grow, it gets a look of its own
                progress.early = clean(block.data[: block.data.rfind(b"\n", 0, 2048) + 1])[0]
            return
        text = (clean(origin.preamble)[0] if is_first else progress.early or b"") + clean(block.data)[0]
        sample = Sample(text, self._hints)
        is_enough = len(sample.lines) >= ENOUGH_LINES or len(text) >= BLOCK_SIZE // 2
        detected = detect(sample) if sample.lines else None
        progress.early = None if detected and is_enough else text
        if detected:
            self.unrecognised.pop(origin, None)
            found = self._with_date_order(detected.format, sample, text)
            if progress.format:
                if not _is_w3c(found) and (type(found) is type(progress.format) or not detected.header_lines):
                    progress.format = found
            elif len(sample.lines) > sum(map(is_filled, sample.head[: detected.header_lines])):
                progress.format = found
                self._drop_header(origin, progress, detected)
                self.notes += [
                    f"{origin.name}: its sample has no '{name}' (--field)" for name in unknown_fields(found, sample)
                ]
            if shape and not isinstance(found, TableFormat) and not detected.header_lines and not found.date_order:
                earlier, agreements = self._by_shape.get(shape, (found, 0))
                self._by_shape[shape] = found, agreements + 1 if earlier.name == found.name else 1
        elif progress.format:
            progress.early = None
        elif sample.lines or len(block.data) > len(text) + _SMALL_FILE:
            self._note_unrecognised(origin, progress, sample, is_enough)
        elif is_enough:
            progress.early = b"\n"

    def _note_unrecognised(self, origin: Origin, progress: _Progress, sample: Sample, is_enough: bool) -> None:
        is_errors = is_error_log(sample)
        if origin not in self.unrecognised or self.unrecognised[origin][1] < ENOUGH_LINES:
            self.unrecognised[origin] = diagnose(sample), ENOUGH_LINES if is_errors else len(sample.lines)
        if (is_errors and not origin.is_pipe and not origin.required) or (is_enough and not self._is_patient):
            progress.is_abandoned = True
        elif is_enough:
            lines = [line for block in progress.held for line in block.data.splitlines()]
            progress.lines_before += len(lines)
            progress.rejected_before += sum(bool(line.strip()) for line in lines)
            progress.held, progress.early = [], b"\n"

    def _with_date_order(self, found: Format, sample: Sample, text: bytes) -> Format:
        order = self._hints.date_order or found.date_order
        if not order and _DAY_OR_MONTH_FIRST.search(sample.text):
            fields = found.split(text, lambda name: name in ("date", "time")).fields
            orders = (infer_date_order(fields[name]) for name in ("date", "time") if name in fields)
            order = next(filter(None, orders), None)
        return replace(found, date_order=order)

    def _drop_header(self, origin: Origin, progress: _Progress, detected: Detected) -> None:
        if detected.titles:
            self.notes.append(f"{origin.name}: passed over {detected.titles} title row{'s' * (detected.titles > 1)}")
        if _is_w3c(detected.format) and (directives := _DIRECTIVE.findall(origin.preamble)):
            progress.format = self._w3c(directives[-1], progress.held[0].data)
        to_drop = max(0, detected.header_lines - len(line_starts(origin.preamble)) + 1)
        while to_drop and progress.held:
            block = progress.held.pop(0)
            starts = line_starts(block.data)
            dropped = min(to_drop, len(starts) - 1)
            if (size := int(starts[dropped])) < len(block.data):
                progress.held.insert(0, Block(origin, block.data[size:], block.offset + size))
            progress.lines_before += dropped
            to_drop -= dropped

    def _pieces(self, block: Block, progress: _Progress) -> list[Piece]:
        assert progress.format
        starts = [0]
        if _is_w3c(progress.format) and FIELDS_DIRECTIVE in block.data:
            starts += [match.start() for match in _DIRECTIVE.finditer(block.data) if match.start()]
        pieces = []
        for start, end in zip(starts, [*starts[1:], len(block.data)], strict=True):
            data = block.data[start:end]
            if _is_w3c(progress.format) and (directive := _DIRECTIVE.match(data)) and len(directive[0].split()) > 1:
                progress.format = self._w3c(directive[0], data)
            if data.endswith((b"\n", b"\r")) or (data := data.removesuffix(b"\xef\xbb\xbf")):
                part = Block(block.origin, data, block.offset + start)
                pieces.append(Piece(part, progress.format, progress.lines_before, progress.rejected_before))
                progress.lines_before = progress.rejected_before = 0
        return pieces

    def _w3c(self, directive: bytes, following: bytes) -> Format:
        lines = clean(following[:8192])[0].decode().split("\n")[:-1]
        found = w3c_format(clean(directive)[0].decode(), lines, self._hints.fields)
        return replace(found, date_order=self._hints.date_order)


def _is_w3c(found: Format) -> bool:
    return isinstance(found, TableFormat) and found.agent_space is not None


def _not_text(origin: Origin, data: bytes) -> str | None:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{origin.name}: it is UTF-16. Read it with --encoding utf-16.")
    if not (container := container_of(data[:300])):
        return None
    problem = f"it is {container}, not lines of text. Export it as text first."
    if "archive" not in container:  # an export's data must never be passed over
        raise InputError(f"{origin.name}: {problem}")
    return problem


def _shape(data: bytes) -> tuple[bytes, bytes]:
    """The punctuation of the first line, which files in one format share."""
    line = data[:4096].partition(b"\n")[0]
    first_word = re.match(rb"[0-9][0-9./:-]*|", line)
    return _NOT_SHAPE.sub(b"", line), (first_word[0] if first_word else b"").translate(None, b"0123456789")
