"""Turns what a form of the served page has sent into the plain address of a view."""

from collections.abc import Awaitable, Callable, Mapping

from aggregators.query.conditions import Condition
from logtop.errors import UsageError
from logtop.serve.address import Address


async def as_meant(
    address: Address, views: Mapping[str, Address], search: Callable[[str, Address], Awaitable[str]]
) -> Address:
    """Returns the address that was meant. `search` gives the filter for some text within a view. Raises UsageError."""
    if (name := address.last("view") or "") in views and ("view", name) not in views[name].pairs:
        address = Address.of((*views[name].pairs, *address.without("view").pairs))
    if dimension := address.last("dimension"):
        address = _with_a_changed_table(address, dimension)
    searches = [
        (name, text)
        for name, text in address.pairs
        if name in ("where", "step") and not Condition.looks_like_one(text) and text.isprintable()
    ]
    rest = Address(tuple(pair for pair in address.pairs if pair not in searches))
    found = {(name, text): (name, await search(text.strip(), rest)) for name, text in searches}
    address = Address.of(found.get(pair, pair) for pair in address.pairs)
    return address if address.last("since") or not address.last("until") else address.without("compare")


def _with_a_changed_table(address: Address, dimension: str) -> Address:
    """A table's menu names the table as `instead_of` or as `split`, by the button that was pressed."""
    split, tables = address.last("split"), ",".join(address.values("by")).split(",")
    if split and dimension in split.split("+"):
        raise UsageError(f"that table is by {dimension} already. Split it by another dimension.")
    changed = {split: f"{split}+{dimension}", address.last("instead_of"): dimension}
    rest = address.without("dimension").without("split").without("instead_of")
    return rest.with_only("by", ",".join(dict.fromkeys(changed.get(each, each) for each in tables)))
