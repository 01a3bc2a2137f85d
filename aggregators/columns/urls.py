"""Keys that are parts of a URL."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote_plus

import polars as pl

from aggregators.columns.series import patch

_ID = r"(?:[0-9]+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{16,})"
STATIC = (
    r"(?i)\.(?:css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|tiff?|woff2?|ttf|otf|eot"
    r"|mp[34]|webm|og[gv]|wav|flv|swf|wasm|webmanifest)$"
)
SCHEME = "[A-Za-z][A-Za-z0-9+.-]*://"


def routes(pages: pl.Series) -> pl.Series:
    """Replaces each numeric, UUID or long hexadecimal segment of a path with `:id`."""

    def without_ids(pages: pl.Series) -> pl.Series:
        return pages.str.split("/").list.eval(pl.element().str.replace(f"^{_ID}$", ":id")).list.join("/")

    return patch(pages, pages.str.contains(f"(?:^|/){_ID}(?:/|$)"), without_ids)


def without_site(urls: pl.Series) -> pl.Series:
    """Drops the scheme and the host from whole URLs, which leaves their paths."""
    return urls.str.replace(f"^{SCHEME}[^/]*/?", "/")


def sections(pages: pl.Series) -> pl.Series:
    """Gives the first segment of each path, such as `/blog`."""
    return without_site(pages).str.extract("^[^/]*(/[^/]*)")


def are_static(pages: pl.Series) -> pl.Series:
    """Gives "true" for the paths of styles, scripts, images, fonts and media, and "false" for others."""
    return pages.str.contains(STATIC).cast(pl.String)


def sites(urls: pl.Series) -> pl.Series:
    """Extracts the host of each URL, in lower case and without its port."""
    return urls.str.extract(rf"^(?:{SCHEME})?(?:[^/@]*@)?(\[[^\]]+\]|[^/:#?]+)").str.to_lowercase()


def decoded(value: str, encoding: str = "utf-8", errors: str = "backslashreplace") -> str:
    """Decodes the value of a parameter, including nginx's and Apache's own escapes of non-ASCII bytes."""
    return unquote_plus(re.sub(r"\\x(?=[89A-Fa-f][0-9A-Fa-f])", "%", value), encoding, errors)


def parameter(name: str, queries: pl.Series, decode: Callable[[str], str] = decoded) -> pl.Series:
    """Extracts and decodes the first value of a parameter from each query string. An empty value is null."""
    spellings = "|".join(re.escape(each) for each in dict.fromkeys([name, quote(name)]))
    values = queries.str.extract(f"(?:^|&(?:amp;)?)(?:{spellings})(?:=([^&]*))?(?:&|$)").replace("", None)
    escaped = values.filter(values.str.contains(r"[%+\\]")).unique()
    return values.replace(escaped, pl.Series(map(decode, escaped), dtype=pl.String)) if len(escaped) else values
