"""The access logs in an Apache configuration."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress

_COMMON = '%h %l %u %t "%r" %>s %b'
_WORD = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(\S+)""")


class _Configuration:
    """Its directives in order, through includes, with variables filled in."""

    def __init__(self, path: str) -> None:
        folder = os.path.dirname(os.path.abspath(path))
        self.root = os.path.dirname(folder) if os.path.basename(folder) == "conf" else folder
        self._variables = dict(os.environ)
        self._open: set[str] = set()
        # Debian keeps the folder of the logs in a shell script.
        with suppress(OSError), open(os.path.join(folder, "envvars"), errors="replace") as script:
            for name, value in re.findall(r"(?m)^\s*export (\w+)=(\S+)", script.read()):
                self._variables[name] = re.sub(r"\$\{?\w+\}?", "", value).strip("\"'")

    def directives(self, path: str) -> Iterator[list[str]]:
        if (real := os.path.realpath(path)) in self._open:
            return
        self._open.add(real)
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = re.sub(r"\\\n", "", file.read()).splitlines()
        for line in lines:
            line = re.sub(r"\$\{(\w+)\}", lambda match: self._variables.get(match[1], match[0]), line)
            words = ["".join(parts).replace('\\"', '"').replace("\\t", "\t") for parts in _WORD.findall(line)]
            match [words[0].lower(), *words[1:]] if words else []:
                case ["serverroot", folder]:
                    self.root = folder
                case ["define", name, value]:
                    self._variables[name] = value
                case ["include" | "includeoptional", pattern]:
                    pattern = os.path.join(self.root, pattern)
                    for included in sorted(
                        glob.glob(os.path.join(pattern, "*") if os.path.isdir(pattern) else pattern)
                    ):
                        with suppress(OSError):
                            yield from self.directives(included)
                case directive:
                    yield directive
        self._open.remove(real)


def apache_logs(config: str) -> Iterator[tuple[str, str]]:
    """Each log's path and LogFormat."""
    configuration = _Configuration(config)
    formats, default = {"common": _COMMON}, _COMMON
    #: Each with the format that its name had at that point, since a virtual host may give the name another.
    logs: list[tuple[str, str, str | None]] = []
    for directive in configuration.directives(config):
        match directive:
            case ["logformat", template, name]:
                formats[name] = template
            case ["logformat", template]:
                default = formats.get(template, template)
            case ["customlog" | "globallog", path, name, *_]:
                logs.append((path, name, formats.get(name)))
            case ["transferlog", path]:
                logs.append((path, default, None))
    for path, name, then in logs:
        if piped := re.match(r"\|.*(?:rotatelogs|cronolog)\S* +(?:-\S+ +(?:(?<=-[Lnp] )\S+ +)?)*([^ ]+)", path):
            path = re.sub("%.", "*", piped[1]) if "%" in piped[1] else f"{piped[1]}.*"
        if not path.startswith(("|", "syslog:")) and "%" in (template := then or formats.get(name, name)):
            yield os.path.join(configuration.root, path), template
