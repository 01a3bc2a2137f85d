"""`logtop formats`."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from aggregators.catalog import Schema
from aggregators.conditions import UNKNOWN_TEXT
from logtop.batch import blocks_of, pieces_of
from logtop.cli.arguments import options_from
from logtop.cli.output import emit
from logtop.formats.base import Format
from logtop.formats.detection.detect import FORMATS
from logtop.formats.reader import Reader
from logtop.live.requests import fields_of
from logtop.options import Options
from logtop.parsing import Parser
from logtop.sources.paths import Input, list_inputs
from tui.display import visible


def run_formats(given: Mapping[str, Any]) -> None:
    if not given["paths"]:
        emit("".join(f"{name:15}{text}\n" for name, text in FORMATS.items()))
        emit("\nAll but words are detected. --format also takes an nginx log_format or an Apache LogFormat, pasted.\n")
        return
    options = options_from(given)
    described = (
        "".join(f"{visible(line)}\n" for line in _describe(item, options))
        for item in list_inputs(given["paths"]).inputs
    )
    emit("\n".join(described))


def _describe(item: Input, options: Options) -> Iterator[str]:
    reader, origin, vocabulary = Reader(options.hints), item.origin(), options.vocabulary()
    for piece in pieces_of(origin, blocks_of(item, options.encoding, lambda size: None), reader):
        parsed = Parser(replace(options, visitor=()), None).parse([piece], vocabulary)
        if parsed.rows.height:
            schema = Schema.of(parsed.fields, vocabulary.derivations, ())
            yield f"{item.name}: {piece.format.name}"
            yield from _explained(piece.format)
            for other in parsed.formats[1:]:
                if other is not piece.format.lenient():
                    yield f"  some lines are {other.name}"
                    yield from (f"  {line}" for line in _explained(other))
            yield "  its first record:"
            fields = fields_of(parsed.rows.take(slice(1)), schema)[0]
            width = max(map(len, fields)) + 2
            yield from (
                f"    {name:{width}}{UNKNOWN_TEXT if value is None else value}" for name, value in fields.items()
            )
            yield f"  measures: {', '.join(schema.standard_measures)}"
            return
    yield f"{item.name}: {reader.refusals[origin].reason if origin in reader.refusals else 'it has no records.'}"


def _explained(found: Format) -> Iterator[str]:
    explanation = found.explanation
    if found.envelope:
        yield f"  inside: {', '.join(layer.name for layer in found.envelope.layers)}"
    if explanation.options:
        yield f"  {shlex.join(explanation.options)}"
    width = max((len(name) for _, name, _ in explanation.reasons), default=0) + 2
    yield from (f"    {role:12}{name:{width}}{reason}" for role, name, reason in explanation.reasons)
    yield from (f"  {doubt}" for doubt in explanation.doubts)
    if found.is_proxied:
        yield "  Nearly all requests come through private proxies, so each client is taken from X-Forwarded-For"
