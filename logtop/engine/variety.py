"""Which dimensions tell some requests from others, and so are worth a place on the screen."""

from aggregators.columns.rows import Rows
from aggregators.query.schema import Schema

_BUILT_IN = ("route", "host", "source", "referrer_site", "province", "browser", "agent", "method")
_SAMPLE = 500


def candidates(schema: Schema) -> list[str]:
    """The dimensions that get a panel if they vary."""
    return [name for name in (*_BUILT_IN, *schema.upstreams) if name in schema.dimensions]


class Variety:
    """Looks at a sample of each batch, in the dimensions that have not yet shown two keys."""

    def __init__(self) -> None:
        self.varied: frozenset[str] = frozenset()
        self._first_keys: dict[str, str] = {}

    def add(self, rows: Rows, schema: Schema) -> None:
        """Notes the dimensions that have several keys in a sample of these rows."""
        sample = rows.take(slice(None, None, 1 + rows.height // _SAMPLE * 2))  # an odd step, since upstreams take turns
        unseen = set(candidates(schema)) - self.varied
        self.varied |= {name for name in unseen if self._varies(sample, name)}

    def _varies(self, sample: Rows, name: str) -> bool:
        if name == "route":  # it must say more than the pages do
            return bool((sample.text("route") != sample.text("page")).any())
        if not sample[name].any():
            return False
        keys = sample.text(name).drop_nulls()
        return bool((keys != self._first_keys.setdefault(name, keys[0])).any())
