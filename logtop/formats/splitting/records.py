"""What tables and JSON lines share: fields that are known by name, and the test that a record holds a request."""

from collections.abc import Callable

import numpy as np
import polars as pl

from aggregators.columns.arrays import Mask
from logtop.formats.base import Wants
from logtop.formats.text import without
from logtop.formats.values.names import STAGES, Binding
from logtop.formats.values.numbers import sum_of_stages
from logtop.native.regexes import matches

#: The anchors, which are the roles that show a record to be a request, and what each one's value must look like.
_ANCHORS = {
    "request": r"^[A-Z]+ |^/",
    "url": r"^[^-\s]",
    "status": r"^ *[0-9]{1,3}(?:[., ].*)?$",
    "ip": r"[.:]|^localhost",
    "time": "[0-9]",
    "date": "[0-9]",
}
NO_REQUEST = "it holds no request: too few of a URL, a client and a status"


def anchors_in(binding: Binding) -> list[str]:
    """Lists the roles in a binding whose values can show that a record is a request."""
    roles = [role for role, _ in binding if role in _ANCHORS]
    return [role for role in roles if role != "date" or "time" not in roles]


def is_about_requests(binding: Binding) -> bool:
    """Whether a binding has enough roles for a log of requests: a URL, or a client and one more anchor."""
    anchors = anchors_in(binding)
    return "url" in anchors or "request" in anchors or ("ip" in anchors and len(anchors) > 1)


def sources_needed(binding: Binding, wants: Wants) -> set[str]:
    """Gives the names that `bound_fields` will ask for."""
    anchors = anchors_in(binding)
    return {name for target, names in binding if target in anchors or wants(target) for name in names}


def bound_fields(
    binding: Binding, column: Callable[[str], pl.Series], height: int, blanks: tuple[str, ...], wants: Wants
) -> tuple[dict[str, pl.Series], Mask]:
    """Gives the wanted fields of `height` records, and marks the records that hold a request."""
    anchors = anchors_in(binding)
    fields = {}
    for target, (first, *others) in binding:
        if target == STAGES and wants(target):
            fields["duration_s"] = sum_of_stages([column(name) for name in (first, *others)])
        elif target in anchors or wants(target):
            values = column(first)
            for other in filter(pl.Series.count, map(column, others)):
                if (values := without(values, blanks)).null_count():
                    values = values.fill_null(other)
            fields[target] = values
    holds = matches(fields["url"], "^/") if "url" in fields else np.zeros(height, np.bool_)
    signs = np.zeros(height, np.int8)
    for role in sorted(anchors, key=list(_ANCHORS).index):
        if not holds.all():
            signs += matches(fields[role], _ANCHORS[role])
            holds |= signs >= min(2, len(anchors))
    holds |= not anchors
    return {target: values for target, values in fields.items() if wants(target)}, holds
