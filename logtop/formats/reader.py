"""Gives each block its format: finds that once per file, and follows it as it changes."""

import re
import time
from dataclasses import dataclass, field, replace
from math import inf
from weakref import WeakKeyDictionary

from logtop.client.display import plural
from logtop.client.notices import Notice, Topic, warnings
from logtop.errors import InputError
from logtop.formats.base import Ambiguous, Format
from logtop.formats.detection.detect import detect
from logtop.formats.detection.diagnose import diagnose
from logtop.formats.detection.repeats import without_repeats
from logtop.formats.detection.sample import Detected, Hints, Sample, is_filled
from logtop.formats.envelopes.documents import indent_of_records
from logtop.formats.envelopes.headings import begins_with_heading, under_headings
from logtop.formats.following import FormatTracker, before_a_new_header, opened, with_date_order, with_proxies
from logtop.formats.own_reports import format_of_report, report_table
from logtop.formats.servers import configured_logs, is_log_at
from logtop.formats.splitting.tables import TableFormat
from logtop.formats.text import clean, line_starts, lines_of, text_of
from logtop.formats.values.names import dimension_name
from logtop.formats.values.shapes import LIKE_A_REQUEST
from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.blocks import BLOCK_SIZE, Block, Origin
from logtop.sources.codecs import container_of
from logtop.sources.naming import log_behind

#: A sample of this many lines settles a file's format, or that it has none.
ENOUGH_LINES = 150
REQUESTS, RESULTS, ANY_KIND = "requests", "the results of an earlier count", "any"
#: About as many, where JSON is indented.
_LINES_TO_A_RECORD = 30
_SMALL_FILE = 256 << 10
_MOST_REMARKS = 20
_NO_SUM = "it holds {}, which would not add up with {}. Read it by itself."
_WAITING = "{}: its lines wait until more show whether each request is logged twice. --format counts them all"
_AGREEMENTS_BEFORE_TRUST = 3
_NUMBERS_IN_PATH = re.compile("=[^/]*|[0-9]+")
_NOT_SHAPE = re.compile(rb'"[^"]*"(?!:)|(?<!["\w])[\w.:/+%?=&\x80-\xff-]+')


@dataclass(frozen=True)
class Chunk:
    """A block, and the format to read it in."""

    block: Block
    format: Format
    #: Lines since the origin's last chunk that are in no chunk: headers, and lines that came before any that fitted.
    lines_before: int = 0
    #: How many of those were not headers or blank.
    rejected_before: int = 0

    @property
    def fields(self) -> frozenset[str]:
        """The fields that its lines are known to have, before they are parsed."""
        return self.format.provides | {dimension_name(key) for key, _ in self.block.origin.partitions}


@dataclass(frozen=True)
class Refusal:
    """Says why a file is not being read."""

    reason: str
    excerpt: str = ""
    #: More lines are unlikely to change it.
    is_evident: bool = True
    #: A run that can end must end here, since to skip the file would be to pass over data.
    is_fatal: bool = False


class _Refused(Exception):
    """No more of this file is to be read."""

    def __init__(self, reason: str, *, is_fatal: bool) -> None:
        self.refusal = Refusal(reason, is_fatal=is_fatal)


@dataclass
class _Progress:
    """How far the reader has got with one file."""

    format: Format | None = None
    #: Blocks that wait for a format, or for the rest of their last record.
    held: list[Block] = field(default_factory=list)
    #: All text so far, while it is too little to settle the format.
    early: bytes | None = b""
    #: The last `==> name <==`, if the file begins with one.
    heading: str | None = None
    #: As `Detected.wait`, and the moment from which that counts.
    wait: float = 0
    waiting_since: float | None = None
    #: Some lines have been given out in a format that passes over none.
    has_counted_all: bool = False
    changes: FormatTracker | None = None
    lines_before: int = 0
    rejected_before: int = 0
    is_abandoned: bool = False


def kind_of(origin: Origin, format: Format) -> str:
    """Says whether a file holds requests, earlier results or a report's table. Only files of one kind add up."""
    table = report_table(origin.name) if "word" not in format.provides else None
    return f"the table '{table}' of a report" if table else REQUESTS if format.holds_requests else RESULTS


class Reader:
    """Turns blocks into chunks, and refuses the files that fit no format.

    `is_patient` keeps trying a stream that begins with something else, as a container's output does.
    Files of another `kind` are refused; with None, the first file settles it.
    """

    def __init__(self, hints: Hints, kind: str | None = None, *, is_patient: bool = False) -> None:
        self.hints, self.kind, self._is_patient = hints, kind, is_patient
        self._progress: WeakKeyDictionary[Origin, _Progress] = WeakKeyDictionary()
        self._by_shape: dict[tuple[str, bytes, bytes], list[Format]] = {}
        #: By name, the format of the last file that had enough lines to tell.
        self._settled: dict[str, Format] = {}
        self._configured = hints.configured
        #: A file of `kind` was named outright.
        self._is_kind_required = False
        self.refusals: dict[Origin, Refusal] = {}
        self._remarks: list[str] = []
        #: Those whose lines are held back in case they are logged twice.
        self._waiting: dict[Origin, _Progress] = {}

    @property
    def notices(self) -> list[Notice]:
        """The files that were skipped and why, and the latest warnings about those that were read."""
        skipped = {origin.name: refusal for origin, refusal in self.refusals.items()}
        return [
            *(Notice(Topic.SKIPPED, refusal.reason, name, refusal.excerpt) for name, refusal in skipped.items()),
            *warnings(self._remarks[-_MOST_REMARKS:]),
            *warnings([_WAITING.format(origin.name) for origin, each in self._waiting.items() if each.wait == inf]),
        ]

    def insist_on(self, origin: Origin, *, is_begun: bool = False) -> None:
        """Raises InputError if this file is refused, and may not be skipped or has been partly counted."""
        if (refusal := self.refusals.get(origin)) and (refusal.is_fatal or is_begun):
            raise InputError(f"{origin.name}: {refusal.reason}", refusal.excerpt)

    def has_abandoned(self, origin: Origin) -> bool:
        """Whether it has given up on this file, so that reading more of it is of no use."""
        return origin in self._progress and self._progress[origin].is_abandoned

    def read(self, block: Block) -> list[Chunk]:
        """Takes a file's next block, and gives the chunks that are ready.

        Lines may be held until the format is known.
        """
        if (origin := block.origin).is_pipe and origin not in self._progress:  # its last writer's faults are past
            self.refusals = {each: refusal for each, refusal in self.refusals.items() if each.name != origin.name}
        progress = self._progress.setdefault(origin, _Progress())
        if progress.is_abandoned:
            return []
        if progress.early is not None and not progress.early.strip() and begins_with_heading(block.data):
            progress.heading = ""
        blocks = [block] if progress.heading is None else under_headings(block, progress.heading)
        progress.heading = None if progress.heading is None else blocks[-1].heading
        progress.held += blocks
        try:
            if origin.undecodable:
                raise _Refused(
                    f"it is not in the --encoding that was given ({origin.undecodable}).", is_fatal=origin.required
                )
            if progress.early is not None:
                self._detect(origin, b"".join(block.data for block in blocks), progress)
            return self._chunks(progress, is_last=False)
        except Ambiguous as doubt:
            self.refusals[origin] = Refusal(str(doubt), is_fatal=origin.required)
        except _Refused as refused:
            self.refusals[origin] = refused.refusal
        progress.is_abandoned, progress.held = True, []
        return []

    def read_from(self, top: Chunk, block: Block) -> list[Chunk]:
        """Reads a block from anywhere in a file, given that file's first chunk as `top`."""
        progress = self._progress[block.origin]
        progress.format, progress.early, progress.held = progress.format or top.format, None, []
        return self.read(block)

    def finish(self, origin: Origin | None = None) -> list[Chunk]:
        """Gives the chunks that were held back, once this origin has ended. With None, for all that cannot grow."""
        ended = (
            [self._progress.get(origin)]
            if origin
            else [state for each, state in self._progress.items() if not each.may_grow]
        )
        return [chunk for progress in ended if progress for chunk in self._chunks(progress, is_last=True)]

    def release(self, *, is_last: bool) -> list[Chunk]:
        """What has waited long enough for a repeat; or all that waits, if no more will be read."""
        waiting, self._waiting = self._waiting, {}
        for progress in waiting.values() if is_last else ():
            progress.wait = 0
        return [chunk for progress in waiting.values() for chunk in self._chunks(progress, is_last=False)]

    def _detect(self, origin: Origin, data: bytes, progress: _Progress) -> None:
        is_first = not progress.early and not progress.format
        if is_first:
            _check_is_text(origin, data)
        shape = _shape(origin, data) if is_first and len(data) < _SMALL_FILE and not origin.preamble else None
        if shape and len(alike := self._by_shape.get(shape, [])) >= _AGREEMENTS_BEFORE_TRUST:
            # Detecting costs more than reading a small part, and a job's parts are all alike.
            self._admit(origin, format := max(alike, key=lambda format: len(format.provides)))
            progress.format = with_proxies(format, data, self.hints)
            # In a watch the file may grow, so its format is detected after all when more lines come.
            progress.early = clean(data[: data.rfind(b"\n", 0, 2048) + 1]).text if self._is_patient else None
            return
        text = (clean(origin.preamble).text if is_first else progress.early or b"") + clean(data).text
        sample = Sample.of(text, self.hints)
        is_indented = progress.format.envelope.is_indented if progress.format else indent_of_records(text) is not None
        has_records = not is_indented or text.count(b"\n") >= _LINES_TO_A_RECORD * ENOUGH_LINES
        is_enough = (len(sample.filled) >= ENOUGH_LINES and has_records) or len(text) >= BLOCK_SIZE // 2
        progress.early = text
        try:
            detected = self._format_of(origin, text, sample, is_enough)
        except Ambiguous as doubt:
            self.refusals[origin], progress.format = Refusal(str(doubt), is_fatal=origin.required), None
            progress.is_abandoned = is_enough or not self._is_patient  # else a later date may settle the order
            return
        if detected:
            self._take(origin, progress, detected, sample)
            if progress.format and is_enough:
                progress.early, self._settled[origin.name] = None, progress.format
            format = detected.format
            has_particulars = isinstance(format, TableFormat) or detected.header_lines or format.date_order is not None
            if shape and not has_particulars:
                self._by_shape[shape] = [*(alike if alike and alike[0].name == format.name else []), format]
        elif progress.format:
            progress.early = None
        elif sample.filled or len(data) > len(text) + _SMALL_FILE:
            self._note_unrecognised(origin, progress, text, is_enough)
        elif is_enough:
            progress.early = b"\n"

    def _format_of(self, origin: Origin, text: bytes, sample: Sample, is_enough: bool) -> Detected | None:
        try:
            if self.hints.format in (None, "counts") and (known := format_of_report(origin.name)):
                return Detected(known)
        except InputError as error:
            raise _Refused(str(error).removeprefix(f"{origin.name}: "), is_fatal=origin.required) from None
        # The first lines after a rotation tell less than the last file did.
        earlier = None if is_enough or not sample.filled else self._settled.get(origin.name)
        if earlier and not isinstance(earlier, TableFormat):
            inner = Sample.of(opened(earlier, text), self.hints)
            if inner.accepted_by(earlier) > len(inner.requests) / 2:
                return Detected(earlier)
        if self._configured is None and sample.requests:
            self._configured = configured_logs(None)
        configured = tuple(format for path, format in self._configured or () if is_log_at(origin.name, path))
        detected = detect(text, self.hints, configured) if sample.filled else None
        if not detected and is_enough and not sample.requests:  # requests may be rare among other lines
            lines = lines_of(text)
            if likely := lines.filter(lines.str.contains(LIKE_A_REQUEST))[:5000].to_list():
                detected = detect(text_of(likely), self.hints, only_requests=True)
        if not detected:
            return None
        if type(table := detected.format) is TableFormat and table.has_header:
            own = before_a_new_header(text, table.separator, table.columns, self.hints)
            detected = (len(own) < len(text) and detect(own, self.hints, configured)) or detected
        detected = without_repeats(detected, text, self.hints, is_pipe=origin.is_pipe and not is_enough)
        format = with_date_order(detected.format, text, self.hints)
        return replace(detected, format=with_proxies(format, text, self.hints))

    def _take(self, origin: Origin, progress: _Progress, detected: Detected, sample: Sample) -> None:
        format = detected.format
        self._admit(origin, format)
        self.refusals.pop(origin, None)
        if self._is_patient and detected.wait != progress.wait:
            progress.wait, progress.waiting_since = detected.wait, None
        if progress.format:
            if format.repeating and progress.has_counted_all:
                progress.has_counted_all = False
                self._remarks.append(f"{origin.name}: its first requests were counted before their repeats were known")
            has_new_header = progress.changes is not None and progress.changes.has_new_header
            if not has_new_header and (type(format) is type(progress.format) or not detected.header_lines):
                progress.format = format
        elif len(sample.filled) > sum(map(is_filled, sample.head[: detected.header_lines])):
            progress.format = format
            self._drop_header(origin, progress, detected)
            self._remarks += [
                f"{origin.name}: its sample has no '{name}' (--field)" for name in _unknown_fields(format, sample)
            ]

    def _admit(self, origin: Origin, format: Format) -> None:
        kind = kind_of(origin, format)
        if "+" in kind:
            raise _Refused(f"it holds {kind}, whose keys are pairs. Read it with Hive or DuckDB", is_fatal=False)
        if kind == REQUESTS != self.kind and self._is_patient and not self._is_kind_required:
            self._give_up_results()
        self.kind = self.kind or kind
        if self.kind not in (kind, ANY_KIND) and (REQUESTS in (kind, self.kind) or RESULTS not in (kind, self.kind)):
            is_fatal = origin.required and not (is_hadoop_part(origin.name) and kind != REQUESTS)
            reason = f"it holds {kind}, and a store keeps only requests." if origin.is_stored else None
            raise _Refused(reason or _NO_SUM.format(kind, self.kind), is_fatal=is_fatal)
        self._is_kind_required |= origin.required

    def _give_up_results(self) -> None:
        """Refuses the results of earlier counts in favour of a watched log, which may have been empty until now."""
        for origin, progress in self._progress.items():
            if progress.format:
                self.refusals[origin], progress.is_abandoned = Refusal(_NO_SUM.format(self.kind, REQUESTS)), True
        self.kind = None

    def _note_unrecognised(self, origin: Origin, progress: _Progress, text: bytes, is_enough: bool) -> None:
        if origin not in self.refusals or not self.refusals[origin].is_evident:
            reason, excerpt = diagnose(text, self.hints)
            if any(clean(block.data).is_mended for block in progress.held):
                reason += " It is not UTF-8: give its --encoding."
            self.refusals[origin] = Refusal(reason, excerpt, is_enough, origin.required)
        if is_enough and not self._is_patient:
            progress.is_abandoned = True
        elif is_enough:
            lines = [line for block in progress.held for line in block.data.splitlines()]
            progress.lines_before += len(lines)
            progress.rejected_before += sum(bool(line.strip()) for line in lines)
            progress.held, progress.early = [], b"\n"

    def _drop_header(self, origin: Origin, progress: _Progress, detected: Detected) -> None:
        if detected.titles:
            self._remarks.append(f"{origin.name}: passed over {plural(detected.titles, 'title row')}")
        to_drop = max(0, detected.header_lines - len(line_starts(origin.preamble)) + 1)
        while to_drop and progress.held:
            block = progress.held.pop(0)
            starts = line_starts(block.data)
            dropped = min(to_drop, len(starts) - 1)
            if (size := int(starts[dropped])) < len(block.data):
                progress.held.insert(0, replace(block, data=block.data[size:], offset=block.offset + size))
            progress.lines_before += dropped
            to_drop -= dropped

    def _chunks(self, progress: _Progress, *, is_last: bool) -> list[Chunk]:
        if not progress.format or progress.is_abandoned or not progress.held:
            return []
        origin, progress.waiting_since = progress.held[0].origin, progress.waiting_since or time.monotonic()
        if not is_last and progress.early is not None and time.monotonic() < progress.waiting_since + progress.wait:
            self._waiting[origin] = progress
            return []
        self._waiting.pop(origin, None)
        progress.waiting_since = None
        progress.has_counted_all |= not progress.format.repeating
        blocks, progress.held = progress.held, []
        if not progress.format.lines_stand_alone and progress.heading is None:
            first, data, end = blocks[0], b"".join(block.data for block in blocks), blocks[-1].end
            cut = len(data) if is_last else progress.format.unfinished_from(data)
            held_at = end - (len(data) - cut)
            blocks = [replace(first, data=data[:cut], omitted=held_at - first.offset - cut)] if cut else []
            progress.held = [Block(first.origin, data[cut:], held_at)] if cut < len(data) else []
        progress.changes = progress.changes or FormatTracker(self.hints)
        chunks = []
        for block in blocks:
            for part, format in progress.changes.follow(block, progress.format, is_settled=progress.early is None):
                progress.format = format
                chunks.append(Chunk(part, format, progress.lines_before, progress.rejected_before))
                progress.lines_before = progress.rejected_before = 0
        return chunks


def _check_is_text(origin: Origin, data: bytes) -> None:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise _Refused("it is UTF-16. Read it with --encoding utf-16.", is_fatal=origin.required)
    if container := container_of(data[:300]):
        is_fatal = origin.required or "archive" not in container  # an export's data must never be passed over
        way_out = ". Fetch it again" if "Parquet" in container else ", not lines of text. Export it as text first"
        raise _Refused(f"it is {container}{way_out}.", is_fatal=is_fatal)


def _unknown_fields(format: Format, sample: Sample) -> list[str]:
    """The names given to --field that this file does not seem to have."""
    chosen = sum(reason == "by --field" for *_, reason in format.explanation.reasons)
    if chosen >= len(sample.hints.fields):
        return []
    names = [name for _, name in sample.hints.fields if format.provides.isdisjoint((name, dimension_name(name)))]
    return [name for name in names if name.rpartition(".")[2].encode() not in sample.text]


def _shape(origin: Origin, data: bytes) -> tuple[str, bytes, bytes]:
    """Gives what the parts of one job share: their paths without numbers, and the punctuation of their first lines."""
    line = data[:4096].partition(b"\n")[0]
    first_word = re.match(rb"[0-9][0-9./:-]*|", line)
    punctuation = (first_word[0] if first_word else b"").translate(None, b"0123456789")
    return _NUMBERS_IN_PATH.sub("", "/".join(log_behind(origin.name))), _NOT_SHAPE.sub(b"", line), punctuation
