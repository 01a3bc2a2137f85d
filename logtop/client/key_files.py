"""Reads the files of `FIELD=@FILE` filters. Only the user's own terminal may name one, and never a web page."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from aggregators.columns.fields import Kind, field_named
from aggregators.query.conditions import BadCondition, Condition

_MOST_BYTES = 32 << 20


def with_their_keys(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Gives each condition that names a file the keys in that file. Raises BadCondition."""
    return tuple(replace(each, keys=_keys_for(each)) if each.names_a_file else each for each in conditions)


def _keys_for(condition: Condition) -> frozenset[str]:
    path, name = condition.value.removeprefix("@"), condition.field
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(_MOST_BYTES + 1)
        text = data.decode("utf-8-sig")
    except OSError as error:
        way_out = f"For a key that begins with @, write {name}=={condition.value}"
        raise BadCondition(f"{path}: {(error.strerror or '').lower()}. {way_out}") from None
    except UnicodeError:
        raise BadCondition(f"{path}: it is not UTF-8. Save the keys as UTF-8") from None
    if len(data) > _MOST_BYTES:
        raise BadCondition(f"{path}: a file of keys may have up to {_MOST_BYTES >> 20} MiB")
    keys = set()
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if key := _key_in(line, has_comments=field_named(name).kind is Kind.WORD):
            if mistake := condition.mistake_in(key):
                raise BadCondition(f"{path}, line {number}: {mistake}")
            keys.add(key)
    return frozenset(keys)


def _key_in(line: str, *, has_comments: bool) -> str:
    """A block list has comments, and a spreadsheet puts quotes around a key that has a comma."""
    line = (re.split("[#;]", line)[0] if has_comments else line).strip()
    return quoted[1].replace('""', '"') if (quoted := re.fullmatch('"(.*)"', line)) else line
