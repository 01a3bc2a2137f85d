"""What a request asked for: a page, or something that pages and programs load."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.lazy_columns import LazyColumns
from aggregators.columns.series import as_flags, first_match
from aggregators.columns.urls import STATIC

#: Of a path, or of a content type. The last three are weak forms, which the other of the two may overrule.
_UNKNOWN, _PAGE, _ASSET, _API, _DOWNLOAD, _MACHINE, _DATA, _BYTES, _MACHINE_UNLESS_HTML = range(9)
_KEYS = (None, "page", "asset", "api", "download", "machine", "api", "download", "machine")
_AFTER_AN_API = r"^(?:/api)?(?:/v[0-9]+)?/"
#: The first that fits counts.
_PATHS = (
    (
        _MACHINE,
        r"/\.well-known/|/(?:robots|humans|security|ads|app-ads|llms(?:-full)?)\.txt$"
        r"|sitemap[^/]*\.(?:xml|txt|xsl)(?:\.gz)?$|/sitemaps?/.*\.xml(?:\.gz)?$|manifest\.json$|\.(?:webmanifest|rss|atom)$"
        r"|/(?:feed|rss2?|atom|index|browserconfig|crossdomain|opensearch|wlwmanifest)\.xml$|/feed\.json$"
        r"|/(?:apple-app-site-association|wp-cron\.php)$|^/(?:cdn-cgi/(?:rum|trace)|actuator)(?:/|$)"
        r"|/(?:healthz|livez|readyz|liveness|readiness|_+(?:health|ping|status|(?:lb)?heartbeat)_*|-/(?:healthy|ready))/?$"
        r"|/(?:healthcheck(?:\.[a-z]+)?|healthz?/(?:live|ready|startup)|(?:stub|basic)_status)/?$"
        rf"|{_AFTER_AN_API}(?:health[-_]check(?:\.[a-z]+)?|health\.html?|healthz?/check"
        r"|(?:server|nginx|[aen]?lb|fpm)[-_](?:status|health|check))/?$",
    ),
    (
        _MACHINE_UNLESS_HTML,
        rf"{_AFTER_AN_API}(?:health|healthy|heartbeat|ping|ready|(?:is|keep)?[-_]?alive|up|metrics|status)"
        r"(?:\.(?:json|php|txt|html?))?/?$|/(?:feed|rss2?|atom)/?$",
    ),
    (
        _ASSET,
        rf"{STATIC}|\.(?:ts|m4[asv]|m3u8|mpd|aac|flac|opus|mov|vtt|heic|jxl|apng|cur|glb|gltf|cjs|axd)$"
        r"|/_next/(?:image/?$|static/)|^/(?:_vercel/image|_image|\.netlify/images)/?$|^/(?:cdn-cgi/image|_ipx)/",
    ),
    (
        _DOWNLOAD,
        r"\.(?:zip|t?gz|tar|bz2|xz|zst|7z|rar|exe|msi|dmg|pkg|deb|rpm|apk|ipa|appimage|iso|img|bin|jar|whl"
        r"|pdf|epub|mobi|docx?|xlsx?|pptx?|od[tsp]|rtf|csv|tsv|txt|ics|torrent)$",
    ),
    (_API, r"\.(?:json|xml|ashx|asmx|svc)$|\.(?:asmx|svc)/|/(?:admin-ajax|xmlrpc|ajax|api)\.php$"),
    # Pages about an API
    (
        _PAGE,
        r"\.html?$|/(?:docs?|documentation|reference|guides?|manual|help|blog|wiki|tags?|category|topics?)/(?:.*/)?api/",
    ),
    (
        _API,
        r"/(?:_?api|ajax|wp-json|trpc|socket\.io|sockjs(?:-node)?|signalr|_next/data)/"
        r"|^/(?:api|graphql|gql|rpc|jsonrpc|odata|wp-json)(?:/|$)|^(?:/rest)?/v[0-9]/.|^/[^/]*api/v[0-9]|/v[0-9]/graphql/?$"
        r"|^/(?:api[-_]?v?[0-9]|webapi|restapi|rest-api|services/rest)/|^/apis/(?:.*/)?v[0-9]|^/oauth2?/(?:token|userinfo)$",
    ),
    (_PAGE, ""),
)
#: Parameters by which WordPress, WooCommerce, Drupal, Next.js and Remix answer a page's own path with data.
_QUERIES = (
    (_API, "(?:^|[?&])(?:wc-ajax|wc-api|rest_route|ajax_form|_rsc|_data)="),
    (_MACHINE, "(?:^|[?&])feed=(?:rss|atom|rdf)"),
)
_TYPES = (
    (_PAGE, "^(?:text/html|application/xhtml)"),
    (_MACHINE, r"^application/(?:rss|atom|feed|manifest|opensearchdescription)\+"),
    (_ASSET, r"^(?:image|font|audio|video)/|^text/(?:css|vtt)|(?:java|ecma)script|font|wasm|mpegurl|dash\+xml"),
    (_DOWNLOAD, "^application/(?:pdf|msword|vnd.(?:ms-|openxml|oasis))|zip|^text/(?:csv|calendar)"),
    (_DATA, "json|xml|grpc|protobuf|^text/"),
    (_BYTES, "^[a-z]+/."),
)


def page_kinds(rows: LazyColumns, content_types: Iterable[str] = ()) -> Ints:
    """By the first of the fields `content_types` that has a value, and else by the path and the query."""
    per_key = rows.dictionaries.per_key
    kinds = per_key("page", "kind", _by_path)(rows.plain("page"))
    if "query" in rows.names:
        places = np.flatnonzero(kinds == _PAGE)
        by_query = _first_fit(_QUERIES, rows.take(places).plain_text("query"))
        kinds[places] = np.where(by_query == _UNKNOWN, _PAGE, by_query)
    types: Ints | None = None
    for name in content_types:
        found = per_key(name, "kind", lambda texts: _first_fit(_TYPES, texts))(rows.plain(name))
        types = found if types is None else np.where(types == _UNKNOWN, found, types)
    if types is not None:
        # The type of an error or a redirect is that of the server's own message.
        is_sent = per_key("status", "has content", _have_content)(rows.plain("status"))
        kinds = _BY_BOTH[kinds, types * is_sent]
    return rows.dictionaries.dictionary("page_kind").ids_of(_KEYS)[kinds]


def are_served_apart(pages: pl.Series) -> Mask:
    """By the path: assets, which a proxy often sends itself, and what programs ask each server for."""
    return np.isin(_first_fit(_PATHS, pages), (_ASSET, _MACHINE, _MACHINE_UNLESS_HTML))


def _by_path(pages: pl.Series) -> Ints:
    """Most paths fit only the last rule, and one regex of all the others tells that far sooner."""
    kinds = np.where(pages.is_null().to_numpy(), _UNKNOWN, _PAGE)
    others = pages.str.to_lowercase().str.contains("|".join(pattern for _, pattern in _PATHS[:-1])).arg_true()
    kinds[others] = _first_fit(_PATHS, pages.gather(others))
    return kinds


def _first_fit(rules: tuple[tuple[int, str], ...], texts: pl.Series) -> Ints:
    return first_match(texts.str.to_lowercase(), rules, _UNKNOWN)


def _have_content(statuses: pl.Series) -> Ints:
    return as_flags(statuses.str.contains("^(?:2..|304)$"), if_null=True)


def _by_both(of_path: int, of_type: int) -> int:
    if of_type == _UNKNOWN or of_path in (_UNKNOWN, _MACHINE):
        return of_path
    if of_path == _MACHINE_UNLESS_HTML and of_type != _PAGE:
        return of_path
    return of_path if of_type in (_DATA, _BYTES) and of_path != _PAGE else of_type


_BY_BOTH = np.array([[_by_both(of_path, of_type) for of_type in range(len(_KEYS))] for of_path in range(len(_KEYS))])
