"""The inputs as a user names them: paths, `--source NAME=PATH` and `--run NAME=COMMAND`."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from zlib import crc32

from logtop.errors import UsageError
from logtop.sources.paths import STDIN, STDIN_NAME, is_url, scheme_of

SYSLOG = "syslog"
_NAMED = re.compile(r"([\w.@:-]+)=(.*)", re.DOTALL)
#: The options that say how far back a command goes, and whether it follows. They do not change which log it gives.
_HOW_FAR = (
    r"""\s+(?:--since[\w-]*[= ](?:"[^"]*"|'[^']*'|\S+)"""
    r"|(?:--tail|--num|--lines|-[nos])[= ]?[-+]?[0-9]+[smhd]?|-f|--follow)(?!\S)"
)


@dataclass(frozen=True)
class Location:
    """Where some lines are to be had: at a path or a URL, or from a command."""

    path: str = ""
    #: What the user has named it. That is the `source` of its requests.
    name: str = ""
    command: str = ""

    @property
    def title(self) -> str:
        """What messages call it. The rest of a command is left out, since it may hold a secret."""
        if self.name or self.command:
            return self.name or os.path.basename(self.command.split()[0])
        return STDIN_NAME if self.path == STDIN else "(pipe)" if self.is_unnamed_pipe else self.path

    @property
    def file(self) -> str:
        """The `file` of a command's requests, by which a store knows the command again."""
        checksum = crc32(os.fsencode(re.sub(_HOW_FAR, "", self.command)))
        return f"run:{self.name or f'{self.title}#{checksum:08x}'}"

    @property
    def is_syslog(self) -> bool:
        """Whether it is an address to listen on."""
        return scheme_of(self.path) == SYSLOG

    @property
    def is_unnamed_pipe(self) -> bool:
        """Whether it is what a shell makes of `<(…)`, which means nothing to another process."""
        return self.path.startswith(("/dev/fd/", "/proc/self/fd/"))

    @property
    def is_pipe(self) -> bool:
        """Whether it is standard input, a pipe or a device."""
        if self.path == STDIN or is_url(self.path):
            return self.path == STDIN
        try:
            mode = os.stat(self.path).st_mode
        except (OSError, ValueError):
            return False
        return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)

    @property
    def is_stream(self) -> bool:
        """Whether its lines come as they are written, and not from files that could be read again."""
        return bool(self.command) or self.is_syslog or self.is_pipe


def locations_of(
    paths: Iterable[str | Location], sources: Iterable[str] = (), runs: Iterable[str] = ()
) -> list[Location]:
    """Reads some paths, and the values of --source and --run. Raises UsageError."""
    locations = [Location(path) if isinstance(path, str) else path for path in paths]
    for text in sources:
        if not (match := _NAMED.fullmatch(text)) or not match[2]:
            raise UsageError("--source takes NAME=PATH, as in web1=/mnt/web1/access.log.")
        locations.append(Location(os.path.expanduser(match[2]), match[1]))
    for text in runs:
        name, command = match.groups() if (match := _NAMED.fullmatch(text)) else ("", text)
        if not command.strip():
            raise UsageError("--run takes NAME=COMMAND, as in 'web=docker logs -f web'.")
        if name and any(each.command and each.name == name and each.command != command for each in locations):
            raise UsageError(f"--run: two commands are named '{name}'. Give each a name of its own.")
        locations.append(Location("", name, command))
    return list(dict.fromkeys(locations))
