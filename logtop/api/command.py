"""The `logtop batch` command that gives a view's numbers."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from aggregators.columns.moments import spell
from aggregators.query.conditions import Condition
from aggregators.query.query import Table
from aggregators.query.selection import Selection
from logtop.api.arguments import Arguments
from logtop.client.display import visible
from logtop.engine.anonymizer import without_folders
from logtop.sources.locations import Location
from logtop.sources.paths import STDIN

_CARRIED_OVER = (
    "store",
    "format",
    "field",
    "columns",
    "date_order",
    "tz",
    "log_tz",
    "visitor",
    "measures",
    "names",
    "geoip",
    "trust_proxy",
    "server_config",
    "define",
    "lookup",
    "visit_gap",
    "pageview",
    "site",
    "lang",
)


def batch_command(inputs: Iterable[Location], arguments: Arguments, selection: Selection, table: Table | None) -> str:
    """Returns the command that counts these requests, quoted for a shell. Folders are left out under --anonymize.

    It is a watch if an input is a command, since that may never end. It is "" if the requests cannot be had again.
    """
    inputs = [each for each in inputs if not each.is_syslog]
    if not inputs and not arguments.store:
        return ""
    pipes = [each for each in inputs if each.is_unnamed_pipe or each.path == STDIN]
    inputs = [each for each in inputs if each not in pipes]
    inputs += [Location(STDIN, pipes[0].name if len(pipes) == 1 else "")] if pipes else []
    paths = [each.path for each in inputs]
    words = ["logtop", "watch" if any(each.command for each in inputs) else "batch"]
    words += (word for each in inputs for word in _words_for(each))
    for flag, value in _options(arguments, selection, table):
        words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    command = " ".join(map(_quoted, words))
    return without_folders(f"{command} --anonymize", [*paths, *arguments.files]) if arguments.anonymize else command


def _words_for(location: Location) -> list[str]:
    name, path = f"{location.name}=" if location.name else "", location.path
    if location.command:
        return ["--run", name + location.command]
    return ["--source", name + path] if name else [f"./{path}" if path.startswith("-") and path != STDIN else path]


def _options(arguments: Arguments, selection: Selection, table: Table | None) -> Iterator[tuple[str, str]]:
    for name in _CARRIED_OVER:
        values = getattr(arguments, name) or ()
        yield from (
            ("--" + name.replace("_", "-"), value) for value in ([values] if isinstance(values, str) else values)
        )
    if arguments.encoding != "utf-8":
        yield "--encoding", arguments.encoding
    yield from (("--where", _printable(condition)) for condition in selection.conditions)
    for flag, moment in (("--since", selection.since), ("--until", selection.until)):
        if moment:
            yield flag, spell(moment)
    if not table:
        return
    yield from (("--having", str(test)) for test in table.having)
    yield from [("--per", table.per)] if table.per else []
    yield from (("--by", table.name), ("--sort", table.sort), ("--top", str(table.top)))


def _printable(condition: Condition) -> str:
    return str(condition if visible(condition.value) == condition.value else spelled_out(condition))


def spelled_out(condition: Condition) -> Condition:
    """Turns a test for one key into a regex that gives odd characters by number, so that it is safe to paste."""
    if condition.op.lstrip("!") not in ("=", "==") or condition.keys is not None:
        return condition
    if len(condition.parts) > 1:
        return replace(condition, value=json.dumps(json.loads(condition.value), separators=(",", ":")))
    spelled = re.sub(r"[^A-Za-z0-9/]", lambda match: f"\\x{{{ord(match[0]):x}}}", condition.value)
    return Condition(condition.field, "!~" if condition.op.startswith("!") else "~", f"^{spelled}$")


def _quoted(word: str) -> str:
    if visible(word) == word:
        return shlex.quote(word)
    # Only a file name or a pasted format can get here.
    octal = "".join(f"\\{byte:03o}" for byte in word.encode(errors="surrogateescape"))
    return f"\"$(printf '{octal}')\""
