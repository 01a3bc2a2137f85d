"""The input of a command that has an end."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from logtop.engine.options import Options
from logtop.engine.store_snapshot import Material
from logtop.sources.listing import list_inputs
from logtop.sources.schemes import source_of


def material_for(given: Mapping[str, Any], options: Options) -> AbstractContextManager[Material]:
    """The files to read; or with --store, what that holds once they have been added to it."""
    listing = list_inputs(given["paths"])
    if not given["store"] and not given["retain"]:
        return nullcontext(listing)
    # A store is filled by following, which would only wait for a file that is missing or cannot be read.
    for item in listing.inputs:
        if item.size and not source_of(item.name).is_immutable:
            next(item.read(0, 1), None)
    from logtop.cli.run_store import filled_store  # slow to import, since it follows files

    return filled_store(given, options)
