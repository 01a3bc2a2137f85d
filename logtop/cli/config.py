"""Defaults for options, from a TOML file."""

import os
from typing import Any

import click

from logtop.errors import UsageError

#: How --help shows an option whose one value is a list.
LIST = "A,B"


def load_config(context: click.Context, _: click.Parameter, given: str | None) -> None:
    """Reads the defaults. Top-level keys serve every command that has the option, and `[batch]` serves that one."""
    from logtop.folders import config_file

    path = given or config_file()
    if context.resilient_parsing or not (given or os.path.exists(path)):
        return
    import tomllib
    from urllib.parse import urlencode

    try:
        with open(path, "rb") as file:
            settings = tomllib.loads(file.read().decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {(error.strerror or '').lower()}. Check the path given to --config.") from None
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML ({error}).") from None
    root = context.find_root().command
    commands = root.commands if isinstance(root, click.Group) else {}
    options = {
        param.name: param
        for command in commands.values()
        for param in command.params
        if isinstance(param, click.Option)
    }
    own = settings.get(context.command.name or "", {})
    shared = {key: value for key, value in settings.items() if key not in commands or not isinstance(value, dict)}
    defaults: dict[str, Any] = {}
    for key, value in (shared | (own if isinstance(own, dict) else {})).items():
        if not (option := options.get(key.replace("-", "_"))):
            raise UsageError(f"{path}: '{key}' is not an option. See `logtop batch --help` for their names.")
        if isinstance(value, dict):
            value = [
                f"{name}={urlencode(inner, doseq=True) if isinstance(inner, dict) else inner}"
                for name, inner in value.items()
            ]
        values = [str(item) for item in (value if isinstance(value, list) else [value])]
        if not option.multiple and option.metavar != LIST and len(values) > 1:
            raise UsageError(f"{path}: '{key}' takes one value, and is given {len(values)}.")
        if isinstance(option.type, click.Path):  # no shell has seen it
            values = list(map(os.path.expanduser, values))
        defaults[key.replace("-", "_")] = values if option.multiple else ",".join(values)
    context.default_map = defaults
