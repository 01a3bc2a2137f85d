"""The access logs in an nginx configuration."""

import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from logtop.errors import InputError
from logtop.ingest.formats.inference.layouts import COMBINED


def nginx_logs(config: str) -> Iterator[tuple[str, str]]:
    """Each log's path and log_format."""
    import crossplane

    parsed = crossplane.parse(os.path.abspath(config), check_ctx=False, check_args=False)
    if parsed["errors"] and not parsed["config"][0]["parsed"]:
        raise InputError(f"{config}: {parsed['errors'][0]['error']}")
    directives = list(_directives(parsed["config"], 0, ()))
    formats = {"combined": COMBINED}
    for name, *strings in (words for directive, words in directives if directive == "log_format"):
        template = "".join(text for text in strings if not text.startswith("escape="))
        formats[name] = re.sub(
            r"""\\(["'\\tn])""", lambda match: {"t": "\t", "n": ""}.get(match[1], match[1]), template
        )
    logs = [words for directive, words in directives if directive == "access_log"]
    if not logs and any(directive == "http" for directive, _ in directives):
        logs = [["logs/access.log"], ["/var/log/nginx/access.log"]]  # as nginx is built, by its makers and by others
    folder = os.path.dirname(os.path.abspath(config))
    for path, *more in logs:
        name = more[0] if more and "=" not in more[0] else "combined"
        if path != "off" and not path.startswith(("syslog:", "memory:")) and name in formats:
            # A relative path starts at nginx's prefix, which is not in the configuration.
            paths = [
                os.path.join(root, re.sub(r"\$\{?\w+\}?", "*", path))
                for root in (folder, os.path.dirname(folder), "/usr/share/nginx")
            ]
            yield next(filter(glob.glob, paths), paths[0]), formats[name]


def _directives(
    files: list[Any], number: int, including: tuple[int, ...], block: Any = None
) -> Iterator[tuple[str, list[str]]]:
    """Through includes, and not into `stream`, whose logs are of connections."""
    for directive in files[number]["parsed"] if block is None else block:
        if directive["directive"] in ("stream", "mail") or (
            directive["directive"] in ("log_format", "access_log") and not directive["args"]
        ):
            continue
        yield directive["directive"], directive["args"]
        yield from _directives(files, number, including, directive.get("block", []))
        for included in directive.get("includes", ()):
            if included not in (number, *including):
                yield from _directives(files, included, (number, *including))
