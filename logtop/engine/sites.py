"""Which site a log is of, when its lines do not say. Only then can the site's own links be told from others'."""

import polars as pl

from aggregators.columns.channels import are_search_or_social, bare_sites
from aggregators.columns.rows import Rows

_LEAST_REQUESTS, _LEAST_SHARE = 3, 0.2


def own_sites(sample: Rows) -> tuple[str, ...]:
    """The referring hosts that load the log's styles and scripts, or whose referring pages are pages of the log."""
    pages, sites = sample.plain_text("page"), bare_sites(sample.plain_text("referrer_site"))
    served = pages.filter(~sample.plain_text("status").str.contains("^[45]").fill_null(False)).unique()
    linking = sample.plain_text("referrer").str.extract("^[^/]*//[^/]*(/.+)")
    # A search engine's /search is a page of many sites, and others' pages show a site's images.
    is_own = (linking.is_in(served.implode()) & ~linking.str.contains("^/(?:search|url|s|link)/?$")).fill_null(False)
    is_own |= pages.str.contains(r"\.(?:css|js)$").fill_null(False)
    evidence = (
        pl.DataFrame({"site": sites.filter(is_own & ~are_search_or_social(sites)).drop_nulls()}).group_by("site").len()
    )
    return tuple(
        sorted(
            evidence.filter(pl.col("len") >= max(_LEAST_REQUESTS, _LEAST_SHARE * int(evidence["len"].sum())))["site"]
        )
    )
