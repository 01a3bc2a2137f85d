"""Prints the answers of `logtop store`."""

import json
from dataclasses import asdict

from logtop.api import stores
from logtop.api.dataset import Dataset
from logtop.cli.output import emit, progress_bar, tell
from logtop.client.display import plural, size_text, visible


def print_info(path: str, form: str) -> None:
    """Prints what a store holds."""
    info = stores.info(path)
    if form == "json":
        emit(json.dumps(asdict(info)) + "\n")
        return
    lines = [
        f"Requests  {info.requests:,}" + (f", from {info.first} to {info.last}" if info.first else ""),
        f"Size      {size_text(info.bytes)} in {plural(info.files, 'file')}",
        f"Format    {info.format_version}",
        *(f"Input     {name}" for name in info.inputs),
        *(f"Gap       {gap['file']}: {gap['reason']}" for gap in info.gaps),
    ]
    emit("".join(f"{visible(line)}\n" for line in lines))


def run_prune(path: str, until: str, *, is_dry_run: bool) -> None:
    """Prunes a store, and says how much went, or would."""
    requests = plural(stores.prune(path, until, is_dry_run=is_dry_run), "request")
    if is_dry_run:
        emit(f"would remove {requests}\n")
    else:
        tell(f"removed {requests}")


def run_erase(dataset: Dataset, *, is_dry_run: bool) -> None:
    """Erases the requests of a store that pass a dataset's filters, and says how many those were."""
    count = stores.erased(dataset.arguments, dataset.options, is_dry_run=is_dry_run)
    emit(f"{'would erase' if is_dry_run else 'erased'} {plural(count, 'request')}\n")


def run_merge(path: str, other: str) -> None:
    """Merges another store into one, and says what was added."""
    done = stores.merged(path, other, progress_bar)
    removed = f", and {done.removed:,} had been pruned or erased here" * bool(done.removed)
    emit(f"added {plural(done.added, 'request')}; {done.known:,} were there already{removed}\n")


def run_repair(path: str, logs: Dataset) -> None:
    """Repairs a store from some logs, and says what was done."""
    done = stores.repaired(path, logs.arguments.inputs, logs.options.hints, progress_bar)
    damage = f"dropped {plural(done.files_given_up, 'damaged file')}" if done.files_given_up else "no file is damaged"
    tell(f"{damage}; added {plural(done.added, 'request')} from the logs")
    for notice in dict.fromkeys(done.notices):
        tell(str(notice))
