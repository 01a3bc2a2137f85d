"""Looks through a watch's single requests for the served page: to list them, to search, and to complete a filter."""

import asyncio
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from aggregators.columns.addresses import packed_address
from aggregators.columns.fields import Kind, field_named
from aggregators.columns.rows import Rows
from aggregators.query.conditions import Condition
from aggregators.query.schema import SUGGESTED_DIMENSIONS, Schema
from aggregators.query.search import found_in, search_hits, with_text
from aggregators.query.selection import Selection
from logtop.client.display import visible
from logtop.client.protocol import RequestQuery
from logtop.engine.anonymizer import anonymizer_for
from logtop.engine.live.engine import Engine
from logtop.engine.live.requests import fields_of, listed
from logtop.engine.live.service import Service
from logtop.errors import UsageError
from logtop.outputs.rows import as_frame, usual_columns, write_frames
from logtop.serve.pages import Fields
from logtop.serve.questions import DEADLINE_SECONDS, checked

Result = TypeVar("Result")
#: Keys are completed from the newest requests: from so many at the least, and so many at the most.
_LEAST_SAMPLED, _MOST_SAMPLED, _MOST_COMPLETIONS = 100_000, 2_000_000, 12
_LAST_CONDITION = re.compile(r"(?s)(.*\s|)([\w.-]*)(?:(!?=)(\S*))?")


class Requests:
    """Its methods raise UsageError, InputError or TimeoutError. Only the event loop's thread may call them."""

    def __init__(self, service: Service) -> None:
        self._service, self._turn = service, asyncio.Semaphore(2)

    async def newest(self, selection: Selection, count: int) -> list[Fields]:
        """Gives every field of the newest requests of a selection."""

        def work(engine: Engine, schema: Schema) -> list[Fields]:
            return [*fields_of(self._newest(engine, schema, selection, count), schema)]

        return await self._run(work)

    async def as_json(self, selection: Selection, count: int) -> str:
        """Gives the same as `logtop rows` writes them, in a list."""

        def work(engine: Engine, schema: Schema) -> str:
            frame = as_frame(self._newest(engine, schema, selection, count), usual_columns(schema))
            write_frames([frame], "json", lines := io.BytesIO(), lambda: None)
            return f'{{"requests": [{", ".join(lines.getvalue().decode().splitlines())}]}}\n'

        return await self._run(work)

    async def filter_for(self, text: str, selection: Selection) -> Condition:
        """Gives the filter that a search for some text stands for: on pages if they have it, or on another field."""

        def work(engine: Engine, schema: Schema) -> Condition:
            if packed_address(text.partition("/")[0]) and "ip" in schema.dimensions:
                return Condition("ip", "=", text)
            narrowed = engine.answers.narrowed(checked(engine.options, selection, schema))
            replay = partial(engine.buffer.replay, narrowed, between=self._service.give_way)
            in_pages = "page" in schema.logged and any(found_in(rows, "page", text).any() for rows in replay())
            if in_pages and not engine.options.is_anonymous:
                return _containing("page", text)
            if not (hits := search_hits(replay(), ["page"] if in_pages else schema.logged, text)):
                raise UsageError(f"No request in this view has '{text}'. A filter looks like status=5xx.")
            field, key = hits[0].field, hits[0].key
            is_masked = engine.options.is_anonymous and anonymizer_for(field)
            if key and (is_masked or field_named(field).kind is not Kind.URL):
                return Condition.for_key(field, key)
            if is_masked:
                raise UsageError(f"Several keys have '{text}'. Keys are masked here, so name one in full.")
            return _containing(field, text)

        return await self._run(work)

    async def completions(self, text: str) -> list[str]:
        """Gives ways to go on with a filter that is being typed: with a field's name, or with one of its keys."""

        def work(engine: Engine, schema: Schema) -> list[str]:
            if not (match := _LAST_CONDITION.fullmatch(text)):
                return []
            before, name, operator, typed = match.groups()
            if not operator:
                names = (*schema.dimensions, *filter(schema.has, SUGGESTED_DIMENSIONS))
                fields = (*(f"{each}=" for each in names), *(f"{each}>" for each in schema.amounts))
                return [before + each for each in fields if each.startswith(name)]
            if not schema.has(name):
                return []
            keys = self._keys(engine, name, typed)
            conditions = (str(Condition.for_key(name, key, exclude=operator != "=")) for key in keys)
            return [before + each for each in conditions if visible(each) == each]

        return await self._run(work)

    def _keys(self, engine: Engine, name: str, text: str) -> list[str]:
        counts, sampled = Counter[str](), 0
        selection = engine.answers.narrowed(Selection(), fields=[name])
        for segment in reversed(engine.buffer.segments):
            if rows := engine.buffer.select(segment, selection):
                keys = (with_text(rows, [name], text) if text else rows).text(name).drop_nulls().alias("key")
                counts.update(dict(keys.value_counts(sort=True).head(_MOST_COMPLETIONS).rows()))
            if (sampled := sampled + segment.height) > (_LEAST_SAMPLED if counts else _MOST_SAMPLED):
                break
        return [key for key, _ in counts.most_common(_MOST_COMPLETIONS)]

    def _newest(self, engine: Engine, schema: Schema, selection: Selection, count: int) -> Rows:
        asked = RequestQuery(checked(engine.options, selection, schema), count)
        asked = replace(asked, selection=engine.answers.narrowed(asked.selection))
        rows = listed(engine.buffer, asked, schema, self._service.give_way) if count else None
        return rows or Rows.of(engine.buffer.dictionaries, 0, {})

    async def _run(self, work: Callable[[Engine, Schema], Result]) -> Result:
        async with asyncio.timeout(DEADLINE_SECONDS), self._turn:
            future = self._service.submit(lambda engine: work(engine, engine.ingest_report().schema))
            return await asyncio.wrap_future(future)


def _containing(field: str, text: str) -> Condition:
    pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text).replace(" ", r"\s")
    return Condition(field, "~", "(?i)" * (text.lower() != text or field != "page") + pattern)
