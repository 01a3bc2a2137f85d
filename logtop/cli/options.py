"""The options that several commands share, in the groups that --help shows."""

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from logtop.cli.config import LIST, load_config

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Option(click.Option):
    """An option that knows its heading in --help."""

    heading = "Options"


class Command(click.Command):
    """Refuses two values for an option that takes one. Its help lists its own options first, and then each group."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parses the arguments, once no option has proved to be given twice."""
        options = [each for each in self.params if isinstance(each, click.Option) and not each.is_flag]
        # Click keeps only the last value, so the arguments are first read as if every option were repeatable.
        repeatable: list[click.Parameter] = [click.Option(each.opts, multiple=True) for each in options]
        lenient = click.Context(command := click.Command(None, params=repeatable), ignore_unknown_options=True)
        lenient.resilient_parsing = True
        given = command.make_parser(lenient).parse_args(list(args))[0]
        for each in options:
            if not each.multiple and not ctx.resilient_parsing and len(set(given.get(str(each.name), ()))) > 1:
                way_out = " Put commas between the names" if each.metavar == LIST else ""
                raise click.UsageError(f"{each.opts[0]} is given more than once, and takes one value.{way_out}", ctx)
        rest = super().parse_args(ctx, args)
        # Inputs from the settings are defaults, which those on the command line replace.
        inputs = [name for name in ("paths", "source", "run") if ctx.params.get(name)]
        if typed := [name for name in inputs if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE]:
            ctx.params |= {name: () for name in inputs if name not in typed}
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Writes the options under their headings."""
        groups: dict[str, list[tuple[str, str]]] = {_Option.heading: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups.setdefault(getattr(parameter, "heading", _Option.heading), []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


class Group(click.Group):
    """A group whose commands are each a `Command`."""

    command_class = Command


class _Text(click.types.StringParamType):
    """The type of an option that is text."""

    #: A repeatable option takes one value per line of its variable, since values may hold spaces.
    envvar_list_splitter = "\n"


def option(usage: str, text: str, **more: Any) -> Decorator:
    """Declares an option and its environment variable. `usage` is as --help shows it, such as `--top N`."""
    flag, _, metavar = usage.partition(" ")
    variable = "LOGTOP_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(
        flag, cls=_Option, metavar=metavar or None, help=text, envvar=variable, **{"type": _Text(), **more}
    )


def _flag(flag: str, text: str, **more: Any) -> Decorator:
    return option(flag, text, type=bool, is_flag=True, flag_value=True, **more)  # or Click 8.2.0 ignores the flag


def _show_logging(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        from logtop.cli import verbose

        context.with_resource(verbose.shown())


def choice(flag: str, text: str, default: str, *others: str) -> Decorator:
    """Declares an option that takes one of a few words."""
    return option(flag, text, type=click.Choice([default, *others]), default=default)


def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Completes the last name in a list of dimensions, measures or formats."""
    from aggregators.columns.fields import DIMENSIONS
    from aggregators.query.measures import SUGGESTED_MEASURES

    names = {
        "measures": list(SUGGESTED_MEASURES),
        "sort": ["key", *SUGGESTED_MEASURES],
    }
    if parameter.name == "format":  # slower to import than the others
        from logtop.formats.detection.detect import FORMATS

        names["format"] = list(FORMATS)
    done, comma, last = typed.rpartition(",")
    return [done + comma + name for name in names.get(str(parameter.name), DIMENSIONS) if name.startswith(last)]


def _group(heading: str, *decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
            vars(command)["__click_params__"][-1].heading = heading
        return command

    return decorate


_COUNT = click.IntRange(0)
FILE = click.Path(readable=False)
_PATH = click.Path(readable=False, allow_dash=True)
paths = click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]...")
theme = choice("--theme", "The dashboard's colours.", "dark", "light")
question = _group(
    "Tables",
    option(
        "--by A,B",
        "One table per dimension (page, ip, hour…) or pair (route+status).",
        multiple=True,
        shell_complete=complete,
    ),
    option("--per D", "Every table once for each key of this dimension.", shell_complete=complete),
    option("--top N", "Rows per table; 0 is all. Default: 10, or all in csv, tsv and tables by time.", type=_COUNT),
    option("--sort M", "A measure (pv, uv, bytes, p95_ms…) or key.", shell_complete=complete),
    option(
        "--measures A,B", "The measures to report, in this order: pv,uv,error_pct,avg(bytes)…", shell_complete=complete
    ),
    option("--having EXPR", "Only rows whose measure passes, as in pv>=100. Repeatable.", multiple=True),
    option("--names DIM=FILE", "Labels for keys, from key<TAB>label lines. Repeatable.", multiple=True),
)
compare = _group("Tables", _flag("--compare", "Also count the span before --since: whole months against whole months."))
_where = _group(
    "Which requests",
    option("--where EXPR", "Only these requests: status=5xx, page~^/api, ip=@FILE. Repeatable.", multiple=True),
)
period = _group(
    "Which requests",
    option("--since T", "From a date, a time, today, yesterday, or a span back from now (15m)."),
    option("--until T", "Up to, and not including, this time."),
)
_anonymize = _flag("--anonymize", "Mask IP and mail addresses and phones, and leave out folders and raw lines.")
_define = option("--define NAME=FIELD~REGEX", "A new dimension: the regex's first group. Repeatable.", multiple=True)
_lookup = option(
    "--lookup NAME=FIELD:FILE", "A new dimension, from the first two columns of a CSV. Repeatable.", multiple=True
)
_geoip = option("--geoip FILE", "An .mmdb database. Repeatable.", multiple=True, type=FILE)
_trust_proxy = option(
    "--trust-proxy CIDR",
    "Believe X-Forwarded-For from these: a network, private, cloudflare, fastly, cloudfront or none.",
    multiple=True,
)
_keys = _group(
    "Visitors and keys",
    option("--visitor F", "What identifies a visitor: ip (default), ip+agent, or any field."),
    option("--visit-gap SPAN", "The longest pause within a visit. Default: 30m."),
    option("--pageview FILTER", "What a page view is, in place of the usual rule. Repeatable.", multiple=True),
    _define,
    _lookup,
    option("--site HOST", "The site's own host, whose links are internal. Repeatable.", multiple=True),
    _anonymize,
    option("--lang L", "The language of place names, such as zh-CN. Default: en."),
    _geoip,
    _trust_proxy,
)
engine = _group(
    _Option.heading,
    choice("--engine", "Where to count.", "local", "spark"),
    option("--master URL", "Spark's master, such as yarn or spark://host:7077. Default: local[*]."),
)


def filters(command: Callable[..., Any]) -> Callable[..., Any]:
    """Declares the options that choose requests, and those that say how keys are worked out."""
    return _where(period(_keys(command)))


error_logs = _group(
    "Reading the logs",
    option(
        "--error-log PATH",
        "nginx's or Apache's error log, to say why. Default: those in the server's configuration. Repeatable.",
        multiple=True,
        type=_PATH,
    ),
)
storing = _group(
    "The store",
    option("--store DIR", "Add what is new to this store, and answer from all that it holds.", type=FILE),
    option("--retain SPAN", "Remove stored requests older than this, such as 90d."),
)
alerts = _group(
    "Alerts",
    option("--alert RULE", "As in 'error_pct>5 over 5m per route', or changes. Repeatable.", multiple=True),
    option(
        "--notify URL", "Where events go: a webhook, or a chat or mail URL of Apprise's. Repeatable.", multiple=True
    ),
    option(
        "--exec COMMAND", "Is run for each event, which it gets as JSON on standard input. Repeatable.", multiple=True
    ),
    option("--public-url URL", "Where people reach the page of logtop serve. Each event then links to its view."),
)
views = option(
    "--view NAME=PARAMETERS", "A named view, as in 'Errors=where=status=5xx&by=route'. Repeatable.", multiple=True
)
following = _group(
    "What is kept",
    option("--tail N", "Start N lines from the end; 0 counts new lines only.", type=_COUNT),
    option("--memory SIZE", "Memory for kept rows before they spill to disk. Default: 512MiB.", default="512MiB"),
    option("--spill SIZE", "Disk for spilled rows before the oldest go. Default: 4GiB.", default="4GiB"),
    option("--keep SPAN", "Forget requests older than this, such as 24h."),
)
zone = option("--tz ZONE", "Show times in this zone. Default: the zone that the log has.")
_logged_zone = option("--log-tz ZONE", "The zone of logged times that name none. Default: --tz, or this machine's.")
_encoding = option("--encoding E", "The files' encoding, such as gbk or utf-16. Default: utf-8.", default="utf-8")
config = option(
    "--config FILE",
    "Defaults for these options, in TOML.",
    type=FILE,
    is_eager=True,
    expose_value=False,
    callback=load_config,
)
of_keys = _group("Visitors and keys", _define, _lookup, _geoip, _trust_proxy, zone, _logged_zone, config)
reading_errors = _group("Reading the logs", zone, _encoding, _anonymize, config)
reading = _group(
    "Reading the logs",
    option("--source NAME=PATH", "A path or URL to read, and the source of its requests. Repeatable.", multiple=True),
    option(
        "--run NAME=COMMAND",
        "A command to read the output of, as in 'web=docker logs -f web'. Repeatable.",
        multiple=True,
    ),
    option("--format F", "A name from `logtop formats`, or a pasted log_format or LogFormat.", shell_complete=complete),
    option("--field ROLE=NAME", "The column or JSON key that holds page, ip, time… Repeatable.", multiple=True),
    option(
        "--server-config FILE",
        "nginx's or Apache's configuration, which names logs and formats. Default: the usual ones.",
        type=FILE,
    ),
    option("--columns A,B", "Names for the columns of a table with no header."),
    option("--date-order", "How to read 01/02/2024.", type=click.Choice(["dmy", "mdy"])),
    zone,
    _logged_zone,
    _encoding,
    _flag("--verbose", "Say on stderr what is being read, and how.", expose_value=False, callback=_show_logging),
    config,
)
