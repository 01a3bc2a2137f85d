"""Asks nginx's or Apache's configuration which logs the server writes, and in what formats."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from logtop.errors import InputError, UsageError
from logtop.formats.base import Explanation, Format
from logtop.formats.servers.apache import apache_error_logs, apache_logs
from logtop.formats.servers.nginx import nginx_error_logs, nginx_logs
from logtop.formats.splitting.pasted import apache_format, nginx_format
from logtop.sources.follow.names import earlier_names
from logtop.sources.paths import unreadable

_HTTPD_FOLDERS = ("/etc/httpd/conf", "/etc/apache2", "/usr/local/apache2/conf", "/opt/homebrew/etc/httpd")
_USUAL_FILES = (
    *(f"{root}/nginx/nginx.conf" for root in ("/etc", "/usr/local/etc", "/opt/homebrew/etc")),
    *(f"/usr/local/{root}/conf/nginx.conf" for root in ("nginx", "openresty/nginx")),
    "/etc/apache2/apache2.conf",
    *(f"{root}/httpd.conf" for root in _HTTPD_FOLDERS),
)
#: A log's real path, or a glob where the server makes the name from variables; and its format.
_ConfiguredLog = tuple[str, Format]


def configured_logs(named: str | None, *, asks_nginx: bool = False) -> tuple[_ConfiguredLog, ...]:
    """Lists the logs in the `named` configuration, or else in the usual ones, whose errors are ignored."""
    if named:
        try:
            return tuple(_logs_in(named))
        except OSError as error:
            raise unreadable(named, error) from None
    logs: list[_ConfiguredLog] = []
    for path in dict.fromkeys([*(_nginxs_own() if asks_nginx else ()), *_USUAL_FILES]):
        with suppress(OSError, InputError):
            logs += _logs_in(path)
    return tuple(dict.fromkeys(logs))


def configured_error_logs(named: str | None, inputs: Sequence[str], *, asks_nginx: bool = False) -> list[str]:
    """Lists the error logs that can be read: of the `named` configuration, or else of those that name an input."""
    paths = []
    for config in [named] if named else dict.fromkeys([*(_nginxs_own() if asks_nginx else ()), *_USUAL_FILES]):
        with suppress(OSError, InputError):
            if named or any(_takes_in(path, log) for log, _ in _logs_in(config) for path in inputs):
                paths += (nginx_error_logs if _is_nginx(config) else apache_error_logs)(config)
    readable = (
        path for path in paths if any(os.path.isfile(each) and os.access(each, os.R_OK) for each in glob.glob(path))
    )
    return list(dict.fromkeys(map(os.path.realpath, readable)))


def is_log_at(name: str, configured: str) -> bool:
    """Whether a file is the one at a configured path or glob, or a rotation of that."""
    folder, file = os.path.split(os.path.realpath(name))
    return any(fnmatchcase(os.path.join(folder, earlier), configured) for earlier in (file, *earlier_names(file)))


def _takes_in(path: str, configured: str) -> bool:
    """Whether a file, a folder or a glob has a configured log in it."""
    real = os.path.realpath(path)
    return is_log_at(path, configured) or fnmatchcase(configured, real) or configured.startswith(f"{real}/")


def _nginxs_own() -> list[str]:
    """Asks this machine's nginx which configuration file it was built to read."""
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        return []
    try:
        built_with = subprocess.run([nginx, "-V"], capture_output=True, text=True, timeout=5).stderr
    except (OSError, subprocess.SubprocessError):
        return []
    return re.findall(r"--conf-path=(\S+)", built_with)


def _is_nginx(config: str) -> bool:
    with open(config, encoding="utf-8", errors="replace") as file:
        return bool(re.search(r"(?m)^\s*(?:[a-z_]+\s[^#\n]*|[a-z_]+)[;{]\s*(?:#.*|\}.*|[a-z].*)?$", file.read()))


def _logs_in(config: str) -> list[_ConfiguredLog]:
    logs, is_nginx = [], _is_nginx(config)
    for path, template in (nginx_logs if is_nginx else apache_logs)(config):
        with suppress(UsageError):  # a format with a field that is unknown here is left to detection
            format = (nginx_format if is_nginx else apache_format)(template)
            pasted = template.replace("\\", "\\\\").replace("\t", "\\t")
            explanation = Explanation(("--format", pasted), (("every field", "its variable", f"by {config}"),))
            logs.append((os.path.realpath(path), replace(format, explanation=explanation)))
    return logs
