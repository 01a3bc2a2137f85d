"""The logs in an nginx configuration."""

import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from logtop.errors import InputError
from logtop.formats.inference.layouts import COMBINED
from logtop.formats.splitting.pasted import unescaped


def nginx_logs(config: str) -> Iterator[tuple[str, str]]:
    """Yields the path and the log_format of each access log that a configuration names."""
    directives = _directives_in(config)
    formats = {"combined": COMBINED}
    for name, *strings in (words for directive, words in directives if directive == "log_format"):
        formats[name] = unescaped("".join(text for text in strings if not text.startswith("escape=")))
    logs = [words for directive, words in directives if directive == "access_log"]
    if not logs and any(directive == "http" for directive, _ in directives):
        logs = [["logs/access.log"], ["/var/log/nginx/access.log"]]  # as nginx is built, by its makers and by others
    for path, *more in logs:
        name = more[0] if more and "=" not in more[0] else "combined"
        if path != "off" and not path.startswith(("syslog:", "memory:")) and name in formats:
            yield _located(path, config), formats[name]


def nginx_error_logs(config: str) -> list[str]:
    """Lists the path of each error log that a configuration names, or else the paths that nginx is built with."""
    paths = [words[0] for directive, words in _directives_in(config) if directive == "error_log" and words]
    return [_located(path, config) for path in paths or ("logs/error.log", "/var/log/nginx/error.log")]


def _located(path: str, config: str) -> str:
    """A relative path starts at nginx's prefix, which is not in the configuration."""
    roots = (folder := os.path.dirname(os.path.abspath(config))), os.path.dirname(folder), "/usr/share/nginx"
    paths = [os.path.join(root, re.sub(r"\$\{?\w+\}?", "*", path)) for root in roots]
    return next(filter(glob.glob, paths), paths[0])


def _directives_in(config: str) -> list[tuple[str, list[str]]]:
    import crossplane

    parsed = crossplane.parse(os.path.abspath(config), check_ctx=False, check_args=False)
    if parsed["errors"] and not parsed["config"][0]["parsed"]:
        raise InputError(f"{config}: {parsed['errors'][0]['error']}")
    return list(_directives(parsed["config"], parsed["config"][0]["parsed"], (0,)))


def _directives(files: list[Any], block: list[Any], open_files: tuple[int, ...]) -> Iterator[tuple[str, list[str]]]:
    """Yields the directives, following includes. It skips `stream` and `mail`, which log no HTTP requests."""
    for directive in block:
        name, words = directive["directive"], directive["args"]
        if name in ("stream", "mail") or (name in ("log_format", "access_log") and not words):
            continue
        yield name, words
        yield from _directives(files, directive.get("block", []), open_files)
        for included in directive.get("includes", ()):
            if included not in open_files:
                yield from _directives(files, files[included]["parsed"], (*open_files, included))
