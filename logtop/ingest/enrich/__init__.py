"""Dimensions that need outside data, worked out once per distinct agent or address."""

from collections.abc import Sequence

from aggregators.dictionary import Derivation
from aggregators.fields import DERIVATIONS
from logtop.ingest.enrich.agents import AGENT_DERIVATIONS
from logtop.ingest.enrich.geo import geo_derivations


def derivations_for(geoip: Sequence[str], *, is_found: bool = False) -> dict[str, Derivation]:
    return DERIVATIONS | AGENT_DERIVATIONS | geo_derivations(geoip, is_found=is_found)
