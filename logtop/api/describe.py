"""Says how a file is read, for `logtop formats`."""

import shlex
from collections.abc import Iterator

from aggregators.query.conditions import UNKNOWN_TEXT
from aggregators.query.schema import Schema
from logtop.engine.live.requests import fields_of
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.formats.base import Format
from logtop.formats.reader import Reader
from logtop.parse.files import chunks_of
from logtop.parse.parser import Parser
from logtop.sources.paths import Input


def describe(item: Input, options: Options) -> Iterator[str]:
    """Yields lines that give a file's format, the reasons for it, and the fields of its first record."""
    reader, dictionaries = Reader(options.hints), options.dictionaries()
    for chunk in chunks_of(item, reader):
        batch = Parser(options.hints, Plan(options, is_open_ended=True).wants).parse([chunk], dictionaries)
        if batch.rows.height:
            schema = Schema.of(batch.fields, dictionaries.derivations, ())
            yield f"{item.name}: {chunk.format.name}"
            yield from _explained(chunk.format)
            for other in batch.formats[1:]:
                if other is not chunk.format.lenient():
                    yield f"  some lines are {other.name}"
                    yield from (f"  {line}" for line in _explained(other))
            yield "  its first record:"
            fields = fields_of(batch.rows.take(slice(1)), schema)[0]
            width = max(map(len, fields)) + 2
            yield from (
                f"    {name:{width}}{UNKNOWN_TEXT if value is None else value}" for name, value in fields.items()
            )
            yield f"  measures: {', '.join(schema.reported)}"
            return
    yield f"{item.name}: {next((refusal.reason for refusal in reader.refusals.values()), 'it has no records.')}"


def _explained(format: Format) -> Iterator[str]:
    explanation = format.explanation
    if format.envelope:
        yield f"  inside: {', '.join(layer.name for layer in format.envelope.layers)}"
    if explanation.options:
        yield f"  {shlex.join(explanation.options)}"
    width = max((len(name) for _, name, _ in explanation.reasons), default=0) + 2
    yield from (f"    {role:12}{name:{width}}{reason}" for role, name, reason in explanation.reasons)
    yield from (f"  {doubt}" for doubt in explanation.doubts)
    if format.is_proxied:
        yield "  Requests come through private proxies or a CDN, so their clients are taken from X-Forwarded-For"
