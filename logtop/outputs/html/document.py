"""Renders the templates, with the styles, the script, and a content security policy that allows nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from logtop.client.display import visible

if TYPE_CHECKING:
    from jinja2 import Environment


#: A table with more columns than this gets no more room.
MOST_MEASURES = 20


def render(template: str, *, is_live: bool, **values: object) -> str:
    """Fills in a template. Each value is escaped, and its control characters are spelled out."""
    script = _file("live.js") if is_live else ""
    page = _environment().get_template(template)
    return page.render(values, policy=policy(is_live=is_live), styles=_styles(is_live=is_live), script=script)


@cache
def policy(*, is_live: bool) -> str:
    """Returns the content security policy. A live page may also run its own script, and fetch itself again."""
    more = f"; script-src {_hash(_file('live.js'))}; connect-src 'self'; img-src data:" if is_live else ""
    return f"default-src 'none'; base-uri 'none'; form-action 'self'; style-src {_hash(_styles(is_live=is_live))}{more}"


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to import

    def spelled_out(value: object) -> object:
        # Text that has `__html__` is escaped already, as a macro's result is.
        return visible(value) if isinstance(value, str) and not hasattr(value, "__html__") else value

    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=spelled_out,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


@cache
def _styles(*, is_live: bool) -> str:
    """Returns the style sheet. It has a class for each length, since the policy allows no style attribute."""
    lengths = "".join(f".bar{share}{{--bar:{share}%}}" for share in range(101))
    widths = "".join(f".wide{count}{{--measures:{count}}}" for count in range(MOST_MEASURES + 1))
    return _file("page.css") + (_file("live.css") if is_live else "") + lengths + widths


@cache
def _file(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
