"""The input of a command that has an end."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from logtop.ingest.sources.listing import list_inputs
from logtop.ingest.sources.paths import Listing
from logtop.planning.options import Options


def listing_for(given: Mapping[str, Any], options: Options) -> AbstractContextManager[Listing]:
    """The files to read; or with --store, what that holds once they have been added to it."""
    listing = list_inputs(given["paths"])  # with a store too, a missing file is an error
    if not given["store"] and not given["retain"]:
        return nullcontext(listing)
    from logtop.cli.run_store import filled_store  # slow to import, since it follows files

    return filled_store(given, options)
