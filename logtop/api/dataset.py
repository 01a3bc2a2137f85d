"""`Dataset`: some logs or a store, and the options for reading them."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

import polars as pl

from logtop.api.arguments import (
    Arguments,
    Filters,
    FunnelOptions,
    Path,
    ReadOptions,
    ReportOptions,
    RowOptions,
    paths_of,
)
from logtop.api.batch import BatchRun
from logtop.api.parsing import options_from
from logtop.api.progress import Progress, no_progress
from logtop.api.question import earliest_needed
from logtop.api.results import Changes, Report
from logtop.engine.anonymizer import without_folders
from logtop.engine.report import IngestReport
from logtop.engine.store_snapshot import BatchInput
from logtop.errors import InputError, UsageError, explained
from logtop.outputs.html import CHART_BUCKETS
from logtop.sources.listing import check_readable, list_inputs
from logtop.sources.local import LOCAL
from logtop.sources.naming import SourceNames
from logtop.sources.paths import Listing
from logtop.sources.schemes import source_of

if TYPE_CHECKING:
    from logtop.api.watch import Watch

_log = logging.getLogger(__name__)


def open(*paths: Path | Iterable[Path], **options: Unpack[ReadOptions]) -> "Dataset":
    """Returns the dataset of these files, folders, globs or URLs, or of a `store`. Nothing is read yet.

    The options are those of the command line. Raises UsageError if one of them is wrong.
    """
    arguments = Arguments(paths=paths_of(paths)).updated(options, ReadOptions)
    if not arguments.inputs and not arguments.store:
        raise UsageError("there is nothing to read. Give the path of a log, or a store.")
    with _as_our_errors(arguments):
        return Dataset(arguments)


class Dataset:
    """Some logs or a store, to be asked questions. Each question reads them as they are at that moment.

    Bad input raises InputError, and a bad question raises UsageError. Nothing is printed.
    """

    def __init__(self, arguments: Arguments) -> None:
        #: The options as they were given, and the same once they have been parsed and checked.
        self.arguments, self.options = arguments, options_from(arguments)

    def __repr__(self) -> str:
        return f"<logtop.Dataset {self.arguments.name!r}>"

    def report(self, **question: Unpack[ReportOptions]) -> Report:
        """Counts the requests, and returns their totals and tables, as `logtop batch` does."""
        with self._asked(question, ReportOptions) as run:
            return run.report(CHART_BUCKETS)

    def rows(self, **question: Unpack[RowOptions]) -> pl.DataFrame:
        """Returns the requests that pass the filters, one to a row, as `logtop rows` does."""
        from logtop.outputs.numbers import with_numbers
        from logtop.outputs.rows import with_numeric_status

        with self._asked(question, RowOptions) as run:
            rows = run.rows()
            frame = pl.concat(map(with_numeric_status, with_numbers(rows.frames())))
            return _with_its_remarks_logged(frame, rows.ingest_report())

    def funnel(self, steps: Iterable[str], **question: Unpack[FunnelOptions]) -> pl.DataFrame:
        """Returns how many visits passed each of these filters in turn, as `logtop funnel` does."""
        from logtop.outputs.funnel import funnel_frame

        texts = (steps,) if isinstance(steps, str) else tuple(steps)
        with self._asked(question, FunnelOptions, replace(self.arguments, step=texts or ("",), top=0)) as run:
            result = run.report().result
        return _with_its_remarks_logged(funnel_frame(result), result)

    def sql(self, query: str, **filters: Unpack[Filters]) -> pl.DataFrame:
        """Returns the result of a query over the table `requests`, as `logtop sql` does."""
        with self._asked(filters, Filters) as run:
            return _with_its_remarks_logged(*run.sql(query))

    def changes(self, **filters: Unpack[Filters]) -> Changes:
        """Returns the episodes of errors, slowness, surges and drops, as `logtop changes` does."""
        with self._asked(filters, Filters, finds_changes=True) as run:
            return run.changes()

    # What follows is for logtop's own commands, and may change in any version.

    @contextmanager
    def read(self, progress: Progress = no_progress, *, finds_changes: bool = False) -> Iterator[BatchRun]:
        """Lists the files, or adds them to the store, for a run that answers the question in `arguments`."""
        arguments = self.arguments
        if not (arguments.store or arguments.retain or finds_changes or self.options.rules):
            yield BatchRun(self._listing(finds_changes=False), arguments, self.options, progress).with_exact_pages()
            return
        # These are slow to import, since they follow files.
        from logtop.api.annotations import read_error_logs
        from logtop.api.stores import filled_store
        from logtop.engine.explaining import Explainer

        explainer = Explainer(arguments.store, is_anonymous=arguments.anonymize)
        with closing(explainer.annotations), ExitStack() as stack:
            if arguments.store or arguments.retain:
                # Another machine is checked when it is read, so that one that is down keeps no other out of the store.
                check_readable(each for each in arguments.inputs if source_of(each.path) is LOCAL)
                data: BatchInput = stack.enter_context(filled_store(arguments, self.options, progress, explainer))
            else:
                data = self._listing(finds_changes=finds_changes)
            read_error_logs(arguments, self.options, explainer)
            yield BatchRun(data, arguments, self.options, progress, explainer).with_exact_pages()

    def _listing(self, *, finds_changes: bool) -> Listing:
        # A command that an alert gave may name a source, though it leaves out the other inputs.
        names = SourceNames(has_other_inputs=True) if "source" in self.options.named_fields else None
        return list_inputs(self.arguments.inputs, earliest_needed(self.options, finds_changes=finds_changes), names)

    def watch(
        self, *, is_on_screen: bool = False, is_open_ended: bool = True, stdin: int = 0, pair_memory: int | None = None
    ) -> "Watch":
        """Prepares to follow the logs. Unless it `is_open_ended`, it keeps only what its own question needs."""
        from logtop.api.watch import Watch

        options = replace(self.options, pair_memory=pair_memory or self.options.pair_memory)
        return Watch(self.arguments, options, stdin, is_on_screen=is_on_screen, is_open_ended=is_open_ended)

    def describe(self) -> list[list[str]]:
        """Returns, for each file, some lines that say how it is read."""
        from logtop.api.describe import describe

        return [list(describe(item, self.options)) for item in list_inputs(self.arguments.inputs).inputs]

    @contextmanager
    def _asked(
        self,
        question: Mapping[str, object],
        allowed: type,
        given: Arguments | None = None,
        *,
        finds_changes: bool = False,
    ) -> Iterator[BatchRun]:
        arguments = (given or self.arguments).updated(question, allowed)
        with _as_our_errors(arguments), Dataset(arguments).read(finds_changes=finds_changes) as run:
            yield run


def _with_its_remarks_logged(frame: pl.DataFrame, read: IngestReport) -> pl.DataFrame:
    for remark in read.remarks():
        _log.warning("%s", remark)
    return frame


@contextmanager
def _as_our_errors(arguments: Arguments) -> Iterator[None]:
    """Raises whatever the input causes as an InputError, masked if the user has asked for that."""
    try:
        yield
    except (InputError, UsageError, OverflowError, OSError) as error:
        failure = explained(error)
        if arguments.anonymize:
            raise type(failure)(without_folders(str(failure), arguments.files)) from None
        if failure is error:
            raise
        raise failure from error
