"""What the values of a sample add to a format, however that was found: a pasted one and an inferred one alike."""

import re
from dataclasses import replace
from datetime import UTC

import polars as pl

from logtop.ingest.formats.base import Format, everything
from logtop.ingest.formats.detection.sample import Sample
from logtop.ingest.formats.inference.column import Sampled, ValueKind
from logtop.ingest.formats.splitting.patterns import PatternFormat
from logtop.ingest.formats.text import surely, without
from logtop.ingest.formats.values.names import dimension_name
from logtop.ingest.formats.values.shapes import SCHEME
from logtop.ingest.formats.values.texts import PRIVATE, addresses

#: The share of requests that is nearly all.
_NEARLY_ALL = 0.9
#: A balancer's own requests are forwarded for nobody.
_HEALTH_CHECKS = r"(?i)health.?check|kube-probe|GoogleHC|Load Balancer Agent"


def fitted(found: Format, sample: Sample) -> Format:
    if not found.holds_requests or "phone" in found.provides or found.name in ("track", "ip-page", "date-url"):
        return found
    fields = found.split(sample.text, everything).fields
    columns = {name: Sampled(dict(enumerate(texts.fill_null("").to_list()))) for name, texts in fields.items()}
    if isinstance(found, PatternFormat):
        found = _with_roles(found, sample, columns)
    target = columns.get("url") or columns.get("request")
    if target and target.share(rf"^(?:[A-Z]+ )?(?:{SCHEME}|[\w.-]+:[0-9]+(?: |$))") > 0.5:
        found = replace(found, provides=found.provides | {"host"})
    agent = columns.get("agent")
    if agent and not found.agent_space and not agent.share(" ") and (agent.share(r"\+\(") or agent.share("%20")):
        # The way of W3C logs, which are in UTC.
        found = replace(found, agent_space=r"\+" if agent.share(r"\+\(") else "%2520|%20", zone=found.zone or UTC)
    return found


def _with_roles(found: PatternFormat, sample: Sample, columns: dict[str, Sampled]) -> PatternFormat:
    """--field, for the fields of a layout; and the client, where no variable's name tells it."""
    for role, name in sample.hints.fields:
        if (name if name in found.provides else dimension_name(name)) in found.provides - {"page", "pv"}:
            found = found.with_role(
                "url" if role == "page" else role, name if name in found.provides else dimension_name(name)
            )
    if "ip" not in found.provides and found.name != "inferred":
        names = [
            name
            for name, column in columns.items()
            if column.kind is ValueKind.ADDRESS and not re.match("upstream|server", name)
        ]
        found = found.with_role("ip", names[0]) if len(names) == 1 else found
    return found


def is_proxied(found: Format, text: bytes, share: float = _NEARLY_ALL) -> bool:
    """Whether nearly all of these requests come from private addresses, and carry X-Forwarded-For."""
    fields = found.split(text, lambda name: name in ("ip", "forwarded", "agent")).fields
    if "ip" not in fields or "forwarded" not in fields:
        return False
    is_forwarded = surely(without(fields["forwarded"], found.blanks).str.contains("[0-9][.:]|::"))
    is_private = surely(addresses(fields["ip"]).str.contains(PRIVATE))
    agents = fields.get("agent", pl.Series([], dtype=pl.String).clear(len(is_private)))
    checks = int((is_private & ~is_forwarded & surely(agents.str.contains(_HEALTH_CHECKS))).sum())
    return bool(0 < (is_private & is_forwarded).sum() >= share * (len(is_private) - checks))
