"""What is around any page: its styles, its script if it is live, and the policy that allows nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from aggregators.measures.catalog import MEASURES
from logtop.outputs.html.tables import text


def document(title: str, body: str, *, is_live: bool = False) -> str:
    """`body` is HTML."""
    script = f'<link rel="icon" href="data:,">\n<script>{_file("live.js")}</script>\n' if is_live else ""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy(is_live=is_live)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{text(title)}</title>
<style>{_styles(is_live=is_live)}</style>
{script}</head>
<body>
{body}
</body>
</html>
"""


@cache
def policy(*, is_live: bool) -> str:
    more = f"; script-src {_hash(_file('live.js'))}; connect-src 'self'; img-src data:" if is_live else ""
    return f"default-src 'none'; base-uri 'none'; form-action 'self'; style-src {_hash(_styles(is_live=is_live))}{more}"


@cache
def _styles(*, is_live: bool) -> str:
    """With a class for each length, since the policy allows no style attribute."""
    lengths = "".join(f".bar{share}{{--bar:{share}%}}.at{share}{{left:{share}%}}" for share in range(101))
    widths = "".join(f".wide{count}{{--measures:{count}}}" for count in range(len(MEASURES) + 1))
    return _file("page.css") + (_file("live.css") if is_live else "") + lengths + widths


@cache
def _file(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
