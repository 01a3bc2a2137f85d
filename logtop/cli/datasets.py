"""Turns a command's options into a `Dataset`."""

from functools import partial
from typing import Any

from logtop.api.arguments import Arguments
from logtop.api.dataset import Dataset
from logtop.cli import output
from logtop.engine.anonymizer import without_folders
from logtop.native import library


def dataset_of(options: dict[str, Any], *, finds_logs: bool = False) -> Dataset:
    """Returns the dataset for what Click has parsed. With `finds_logs`, no input means the web server's own logs."""
    arguments = Arguments(**options, reads_key_files=True)
    output.mask = partial(without_folders, paths=arguments.files) if arguments.anonymize else None
    if finds_logs:
        from logtop.api.watch import with_the_servers_logs

        arguments = with_the_servers_logs(arguments)
    dataset = Dataset(arguments)
    library.load()  # a first compile must show its progress before a progress bar or the dashboard takes the screen
    return dataset
