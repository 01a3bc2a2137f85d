"""The logs in an Apache configuration."""

import glob
import os
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress

_COMMON = '%h %l %u %t "%r" %>s %b'
_WORD = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(\S+)""")


class _Configuration:
    """Reads the directives of a configuration in order, following includes and filling in variables."""

    def __init__(self, path: str) -> None:
        folder = os.path.dirname(os.path.abspath(path))
        self.root = os.path.dirname(folder) if os.path.basename(folder) == "conf" else folder
        self._variables = dict(os.environ)
        self._open: set[str] = set()
        self._defined: set[str] = set()
        #: Whether each <IfDefine> around the last directive holds.
        self.conditions: list[bool] = []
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
                case ["define", name, *values] if all(self.conditions):
                    self._defined.add(name)
                    self._variables |= {name: values[0]} if values else {}
                case ["undefine", name] if all(self.conditions):
                    self._defined.discard(name)
                case ["<ifdefine", name, *_]:
                    self.conditions.append((name.strip('!>"') in self._defined) != name.startswith("!"))
                case ["</ifdefine>"]:
                    del self.conditions[-1:]
                case ["include" | "includeoptional", pattern]:
                    pattern = os.path.join(self.root, pattern)
                    if os.path.isdir(pattern):
                        pattern = os.path.join(pattern, "*")
                    for included in sorted(glob.glob(pattern)):
                        with suppress(OSError):
                            yield from self.directives(included)
                case directive:
                    yield directive
        self._open.remove(real)


def apache_logs(config: str) -> Iterator[tuple[str, str]]:
    """Yields the path and the LogFormat of each access log that a configuration names."""
    configuration = _Configuration(config)
    # By name; the default's is "". A virtual host has its own over the server's, and the last of a name is in force.
    server = formats = ChainMap({"": _COMMON, "common": _COMMON})
    logs: list[tuple[str, str, ChainMap[str, str]]] = []
    for directive in configuration.directives(config):
        match directive:
            case ["<virtualhost", *_]:
                formats = server.new_child()
            case ["</virtualhost>"]:
                formats = server
            case ["logformat", template, *names] if all(configuration.conditions):
                formats["".join(names)] = template
            case ["customlog" | "globallog", path, name, *_]:
                logs.append((path, name, formats))
            case ["transferlog", path]:
                logs.append((path, "", formats))
    for path, name, formats in logs:
        name = name or formats[""]
        if not (path := _file_of(path)).startswith(("|", "syslog:")) and "%" in (template := formats.get(name, name)):
            yield os.path.join(configuration.root, path), template


def apache_error_logs(config: str) -> list[str]:
    """Lists the path of each error log that a configuration names."""
    configuration = _Configuration(config)
    paths = [words[1] for words in configuration.directives(config) if words[:1] == ["errorlog"] and words[1:]]
    return [os.path.join(configuration.root, _file_of(path)) for path in paths]


def _file_of(destination: str) -> str:
    """For a log that is piped to a program that rotates it, gives a glob for that program's files."""
    if piped := re.match(r"\|.*(?:rotatelogs|cronolog)\S* +(?:-\S+ +(?:(?<=-[Lnp] )\S+ +)?)*([^ ]+)", destination):
        return re.sub("%.", "*", piped[1]) if "%" in piped[1] else f"{piped[1]}.*"
    return destination
