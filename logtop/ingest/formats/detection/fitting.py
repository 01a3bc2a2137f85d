"""What the values of a sample add to a format, however that was found: a pasted one and an inferred one alike."""

import re
import time
from dataclasses import replace
from datetime import UTC

import polars as pl

from logtop.ingest.formats.base import Format, everything
from logtop.ingest.formats.detection.sample import Sample
from logtop.ingest.formats.inference.column import Sampled, ValueKind
from logtop.ingest.formats.splitting.patterns import PatternFormat
from logtop.ingest.formats.text import surely, without
from logtop.ingest.formats.values.names import dimension_name
from logtop.ingest.formats.values.shapes import SCHEME, UNCLEAR_ZONE
from logtop.ingest.formats.values.texts import PRIVATE, addresses

#: The share of requests that is nearly all.
_NEARLY_ALL = 0.9
#: A balancer's own requests are forwarded for nobody.
_HEALTH_CHECKS = r"(?i)health.?check|kube-probe|GoogleHC|Load Balancer Agent"
#: A field, and a role that gives it to the only variable with values of this kind.
_TOLD_BY_VALUES = (
    ("ip", "ip", ValueKind.ADDRESS),
    ("page", "request", ValueKind.REQUEST),
    ("page", "url", ValueKind.PATH),
)


def fitted(found: Format, sample: Sample) -> Format:
    if not found.holds_requests or "phone" in found.provides or found.name in ("track", "ip-page", "date-url"):
        return found
    columns = _columns(found, sample)
    if isinstance(found, PatternFormat):
        found = _with_roles(found, sample, columns)
    target = columns.get("url") or columns.get("request")
    if target and target.share(rf"^(?:[A-Z]+ )?(?:{SCHEME}|[\w.-]+:[0-9]+(?: |$))") > 0.5:
        found = replace(found, provides=found.provides | {"host"})
    agent = columns.get("agent")
    if agent and not found.agent_space and not agent.share(" ") and (agent.share(r"\+\(") or agent.share("%20")):
        # The way of W3C logs, which are in UTC.
        found = replace(found, agent_space=r"\+" if agent.share(r"\+\(") else "%2520|%20", zone=found.zone or UTC)
    zone = re.search(f"[0-9] ({UNCLEAR_ZONE})", columns["time"].example) if "time" in columns else None
    if zone and zone[1] not in time.tzname and not re.search(" [+-][0-9]", zone.string):
        doubt = f"Several zones are called {zone[1]}, so its times are taken as this machine's, unless --tz names one"
        found = replace(found, explanation=replace(found.explanation, doubts=(*found.explanation.doubts, doubt)))
    return found


def is_outdated(configured: Format, sample: Sample) -> bool:
    """Apache's microseconds are whole, so lines with a fraction there were written in another format."""
    micros = _columns(configured, sample).get("duration_us") if configured.name == "Apache LogFormat" else None
    return micros is not None and micros.kind is ValueKind.DECIMAL


def _columns(found: Format, sample: Sample) -> dict[str, Sampled]:
    fields = found.split(sample.text, everything).fields
    return {name: Sampled(dict(enumerate(texts.fill_null("").to_list()))) for name, texts in fields.items()}


def _with_roles(found: PatternFormat, sample: Sample, columns: dict[str, Sampled]) -> PatternFormat:
    """--field, for the fields of a layout; and the client and the page, where no variable's name tells them."""
    for role, name in sample.hints.fields:
        if (name if name in found.provides else dimension_name(name)) in found.provides - {"page", "pv"}:
            found = found.with_role(
                "url" if role == "page" else role, name if name in found.provides else dimension_name(name)
            )
    others = {
        name: column
        for name, column in columns.items()
        if not re.search("^upstream|^server|^sent_|^referrer|file|root", name) and found.name != "inferred"
    }
    for field, role, kind in _TOLD_BY_VALUES:
        if field not in found.provides and len(names := [name for name in others if others[name].kind is kind]) == 1:
            found = found.with_role(role, names[0])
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
