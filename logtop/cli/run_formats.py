"""`logtop formats`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from aggregators.catalog import Schema
from aggregators.dictionary import Vocabulary
from aggregators.selection import UNKNOWN_TEXT
from logtop.batch import blocks_of, pieces_of
from logtop.cli.arguments import options_from
from logtop.cli.output import emit
from logtop.enrich import derivations_for
from logtop.formats.listing import FORMATS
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
    reader, origin = Reader(options.hints), item.origin()
    vocabulary = Vocabulary(derivations_for(options.geoip))
    for piece in pieces_of(origin, blocks_of(item, options.encoding, lambda size: None), reader):
        parsed = Parser(replace(options, visitor=()), vocabulary, None).parse([piece])
        if parsed.rows.height:
            schema = Schema.of(parsed.fields, vocabulary.derivations, ())
            yield f"{item.name}: {piece.format.name}"
            fields = fields_of(parsed.rows.take(slice(1)), schema)[0]
            width = max(map(len, fields)) + 2
            yield from (f"  {name:{width}}{UNKNOWN_TEXT if value is None else value}" for name, value in fields.items())
            yield f"  measures: {', '.join(schema.standard_measures)}"
            return
    reason = (
        reader.unrecognised[origin][0].partition("\n")[0] if origin in reader.unrecognised else "it has no records."
    )
    yield f"{item.name}: {reason}"
