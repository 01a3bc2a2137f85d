"""The commands and their options."""

import signal
import sys
from collections.abc import Callable
from contextlib import closing
from threading import Thread
from typing import Any

import click

from logtop import __version__
from logtop.cli.config import load_config

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_DB_IP = "https://download.db-ip.com/free"


class _Text(click.types.StringParamType):
    """The type of an option that is text."""

    #: A repeatable option takes one value per line of its variable, since values may hold spaces.
    envvar_list_splitter = "\n"


def _option(usage: str, text: str, **more: Any) -> Decorator:
    """`usage` is as --help shows it, such as `--top N`."""
    flag, _, metavar = usage.partition(" ")
    variable = "LOGTOP_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, metavar=metavar or None, help=text, envvar=variable, **{"type": _Text(), **more})


def _flag(flag: str, text: str) -> Decorator:
    return _option(flag, text, type=bool, is_flag=True)


def _choice(flag: str, text: str, default: str, *others: str) -> Decorator:
    return _option(flag, text, type=click.Choice([default, *others]), default=default)


def _complete(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    """The last name in a list of dimensions, measures or formats."""
    from aggregators.fields import DIMENSIONS
    from aggregators.measures import MEASURES

    names = {
        "measures": list(MEASURES),
        "sort": ["key", *MEASURES],
    }
    if option.name == "format":  # slower to import than the others
        from logtop.ingest.formats.detection.detect import FORMATS

        names["format"] = list(FORMATS)
    done, comma, last = typed.rpartition(",")
    return [done + comma + name for name in names.get(str(option.name), DIMENSIONS) if name.startswith(last)]


def _all_of(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


_COUNT = click.IntRange(0)
_FILE = click.Path(readable=False)
_PATH = click.Path(readable=False, allow_dash=True)
_paths = click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]...")
_theme = _choice("--theme", "The dashboard's colours.", "dark", "light")
_question = _all_of(
    _option(
        "--by A,B",
        "One table per dimension (page, ip, hour…) or pair (route+status).",
        multiple=True,
        shell_complete=_complete,
    ),
    _option("--per D", "Every table once for each key of this dimension.", shell_complete=_complete),
    _option("--top N", "Rows per table; 0 is all. Default: 10, or all in csv, tsv and time tables.", type=_COUNT),
    _option("--sort M", "A measure (pv, uv, bytes, p95_ms…) or key.", shell_complete=_complete),
    _option("--measures A,B", "The measures to report, in this order: pv,uv,error_pct…", shell_complete=_complete),
    _option("--having EXPR", "Only rows whose measure passes, as in pv>=100. Repeatable.", multiple=True),
    _option("--names DIM=FILE", "Labels for keys, from key<TAB>label lines. Repeatable.", multiple=True),
)
_compare = _flag("--compare", "Also count the equal span just before --since.")
_filters = _all_of(
    _option("--where EXPR", "Only these requests: status=5xx, ip=10.0.0.0/8, page~^/api. Repeatable.", multiple=True),
    _option("--since T", "From a date, a time, today, yesterday, or a span back from now (15m)."),
    _option("--until T", "Up to, and not including, this time."),
    _option("--visitor F", "What identifies a visitor: ip (default), ip+agent, or any field."),
    _option("--visit-gap SPAN", "The longest pause within a visit. Default: 30m."),
    _option("--define NAME=FIELD~REGEX", "A new dimension: the regex's first group. Repeatable.", multiple=True),
    _option("--site HOST", "The site's own host, whose links are internal. Repeatable.", multiple=True),
    _flag("--anonymize", "Mask addresses and phones, and leave out folders and raw lines."),
    _option("--lang L", "The language of place names, such as zh-CN. Default: en."),
    _option("--geoip FILE", "An .mmdb database. Repeatable.", multiple=True, type=_FILE),
    _option(
        "--trust-proxy CIDR", "Believe X-Forwarded-For from these addresses, or from none. Repeatable.", multiple=True
    ),
)
_storing = _all_of(
    _option("--store DIR", "Add what is new to this store, and answer from all that it holds.", type=_FILE),
    _option("--retain SPAN", "Remove stored requests older than this, such as 90d."),
)
_alerts = _all_of(
    _option("--alert RULE", "As in 'error_pct>5 over 5m per route', or changes. Repeatable.", multiple=True),
    _option(
        "--notify URL", "Where events go: a webhook, or a chat or mail URL of Apprise's. Repeatable.", multiple=True
    ),
    _option(
        "--exec COMMAND", "Is run for each event, which it gets as JSON on standard input. Repeatable.", multiple=True
    ),
)
_following = _all_of(
    _option("--tail N", "Start N lines from the end; 0 counts new lines only.", type=_COUNT),
    _option("--memory SIZE", "Memory for kept rows before they spill to disk. Default: 512MiB.", default="512MiB"),
    _option("--spill SIZE", "Disk for spilled rows before the oldest go. Default: 4GiB.", default="4GiB"),
    _option("--keep SPAN", "Forget requests older than this, such as 24h."),
)
_reading = _all_of(
    _option(
        "--format F", "A name from `logtop formats`, or a pasted log_format or LogFormat.", shell_complete=_complete
    ),
    _option("--field ROLE=NAME", "The column or JSON key that holds page, ip, time… Repeatable.", multiple=True),
    _option(
        "--server-config FILE",
        "nginx's or Apache's configuration, which names logs and formats. Default: the usual ones.",
        type=_FILE,
    ),
    _option("--columns A,B", "Names for the columns of a table with no header."),
    _option("--date-order", "How to read 01/02/2024.", type=click.Choice(["dmy", "mdy"])),
    _option("--tz ZONE", "Show times in this zone. Default: the clock as written in the log."),
    _option("--encoding E", "The files' encoding, such as gbk or utf-16. Default: utf-8.", default="utf-8"),
    _option(
        "--config FILE",
        "Defaults for these options, in TOML.",
        type=_FILE,
        is_eager=True,
        expose_value=False,
        callback=load_config,
    ),
)


@click.group(
    invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, "-V", "--version", message="logtop %(version)s")
@click.pass_context
def logtop(context: click.Context) -> None:
    """Exact answers from access logs, live or in batch.

    \b
    Examples:
      logtop                                      the dashboard, on this machine's nginx or Apache
      logtop demo                                 the dashboard, on made-up traffic
      logtop watch /var/log/nginx/access.log      the dashboard, on your log
      logtop batch request.dat --top 5            one report, then exit
    """
    if context.invoked_subcommand:
        return
    if not sys.stdout.isatty():
        raise click.exceptions.NoArgsIsHelpError(context)
    with watch.make_context("watch", [], context) as watching:
        _watch(watching.params, context)


@logtop.command()
@_paths
@_question
@_compare
@_filters
@_choice("--output", "The form of the report.", "table", "json", "csv", "tsv", "html", "parquet", "keys")
@_option("--title TEXT", "The heading of the HTML report.")
@_option("--output-dir D", "Write D/<dimension>/part-r-00000, as Hadoop does. May be hdfs://…", type=_FILE)
@_choice("--engine", "Where to count.", "local", "spark")
@_option("--master URL", "Spark's master, such as yarn or spark://host:7077. Default: local[*].")
@_alerts
@_storing
@_reading
def batch(**given: Any) -> int:
    """Count files once, and print a report.

    A PATH is a file, a folder, a glob, - for standard input, or an hdfs:// URL.

    \b
    Examples:
      logtop batch request.dat --top 5
      logtop batch 'access.log*' --where status=5xx --by route,ip --since 1h
      logtop batch access.log --by route+status --sort p95_ms --having 'pv>=100'
      logtop batch access.log --by page --per day --top 3 --measures views,visits,bounce_pct
      logtop batch export/ --by province --sort key --output tsv
      logtop batch 'access.log*' --store ~/site --by month
      logtop batch access.log --output html > report.html
    """
    from logtop.cli.run_batch import run_batch

    return run_batch(_with_input(given))


@logtop.command()
@_paths
@_filters
@_option("--select A,B", "The columns. Default: time, and all that the log has.", shell_complete=_complete)
@_option(
    "--output",
    "The form of the rows. Default: lines, as they were logged.",
    type=click.Choice(["lines", "csv", "tsv", "json", "parquet"]),
)
@_storing
@_reading
def rows(**given: Any) -> None:
    """Write the requests that pass the filters.

    \b
    Examples:
      logtop rows access.log --where status=5xx
      logtop rows access.log --select time,ip,route,visit --output csv
      logtop rows 'access.log*' --output parquet > requests.parquet
    """
    from logtop.cli.run_rows import run_rows

    run_rows(_with_input(given))


@logtop.command()
@_paths
@_filters
@_choice("--output", "The form of the findings.", "table", "json")
@_storing
@_reading
def changes(**given: Any) -> None:
    """Say what went wrong, since when, and why.

    Every episode of errors, slowness, or a surge or drop in traffic, as the dashboard's w shows.

    \b
    Examples:
      logtop changes /var/log/nginx/access.log
      logtop changes 'access.log*' --since yesterday --where host=shop.example
    """
    from logtop.cli.run_changes import run_changes

    run_changes(_with_input(given))


@logtop.command()
@_paths
@_question
@_compare
@_filters
@_choice("--output", "json prints reports, one per line, instead of the dashboard.", "table", "json")
@_option("--interval S", "Seconds between JSON reports. Default: 1.", type=click.FloatRange(0.01, 86_400), default=1.0)
@_theme
@_following
@_alerts
@_storing
@_reading
def watch(**given: Any) -> None:
    """Read what is there, then follow it in the dashboard.

    With no PATH, the access logs that nginx's or Apache's configuration names; or only the --store.

    \b
    Examples:
      logtop watch /var/log/nginx/access.log
      logtop watch '/var/log/nginx/*.log' --tail 10000 --where bot=false
      logtop watch access.log --output json --interval 5
      kubectl logs -f deploy/ingress | logtop watch -
    """
    _watch(given, click.get_current_context())


@logtop.command()
@_paths
@_option("--listen HOST:PORT", "Where to listen. Default: 127.0.0.1:7575.", default="127.0.0.1:7575")
@_option("--labels A,B", "Dimensions to label the metrics with, besides status.", shell_complete=_complete)
@_option("--title TEXT", "The heading of the page.")
@_question
@_filters
@_following
@_alerts
@_storing
@_reading
def serve(**given: Any) -> None:
    """Watch with no screen: alerts, a live page and metrics.

    All but /healthz need a token. That is LOGTOP_TOKEN, or a new one, which is shown in a link.

    \b
    Examples:
      logtop serve /var/log/nginx/access.log --keep 24h
      logtop serve access.log --store ~/site --alert changes --notify https://hooks.example/x
    """
    signals = _collect_signals()
    from logtop.cli.run_serve import run_serve
    from logtop.cli.watching import with_the_servers_logs

    run_serve(_with_input(given if given["paths"] or given["store"] else with_the_servers_logs(given)), signals)


def _with_input(given: dict[str, Any]) -> dict[str, Any]:
    if not given["paths"] and not given["store"]:
        raise click.UsageError("Missing argument 'PATH...'", click.get_current_context())
    return given


def _watch(given: dict[str, Any], context: click.Context) -> None:
    """With nothing to watch, shows the help of `context`."""
    signals = _collect_signals()
    from logtop.cli.run_watch import run_watch
    from logtop.cli.watching import with_the_servers_logs

    if not given["paths"] and not given["store"] and not (given := with_the_servers_logs(given))["paths"]:
        raise click.exceptions.NoArgsIsHelpError(context)
    run_watch(given, signals)


@logtop.command()
@_theme
def demo(theme: str) -> None:
    """Open the dashboard on made-up live traffic."""
    signals = _collect_signals()
    from logtop.cli.run_watch import run_demo

    # The user's own defaults, such as a --format, are for the user's own logs.
    defaults = {
        str(param.name): param.default if isinstance(param.default, str) else () if param.multiple else None
        for param in watch.params
    }
    run_demo({**defaults, "theme": theme}, signals)


def _collect_signals() -> list[int]:
    """From the very start, so that even an early SIGTERM ends with a last report."""
    signals: list[int] = []
    # Polars raises KeyboardInterrupt whatever handler is set, so no thread may be sent the signal at all.
    signal.pthread_sigmask(signal.SIG_BLOCK, stops := {signal.SIGINT, signal.SIGTERM})
    Thread(target=lambda: signals.append(signal.sigwait(stops)), daemon=True).start()
    return signals


@logtop.command()
@_paths
@_reading
def formats(**given: Any) -> None:
    """List the formats, or show how a file is read.

    \b
    Examples:
      logtop formats
      logtop formats access.log
    """
    from logtop.cli.run_formats import run_formats

    run_formats(given)


@logtop.group()
def store() -> None:
    """Look after a store, the history that --store keeps."""


_folder = click.argument("folder", type=_FILE, metavar="DIR")


@store.command()
@_folder
@click.option("--output", type=click.Choice(["table", "json"]), default="table", help="The form of the answer.")
def info(folder: str, output: str) -> None:
    """Say what it holds."""
    from logtop.cli.run_store import run_info

    run_info(folder, output)


@store.command()
@_folder
@click.option("--until", required=True, metavar="T", help="A date, a time, or a span back from now (90d).")
def prune(folder: str, until: str) -> None:
    """Remove the requests from before a time, for good."""
    from logtop.cli.run_store import run_prune

    run_prune(folder, until)


@store.command()
@_folder
def repair(folder: str) -> None:
    """Give up its damaged files, so that the rest can be read."""
    from logtop.cli.run_store import run_repair

    run_repair(folder)


@logtop.group()
def geoip() -> None:
    """The database behind country, province and city."""


@geoip.command()
@click.option(
    "--url", default=_DB_IP, envvar="LOGTOP_GEOIP_URL", metavar="URL", help="A mirror of DB-IP's free folder."
)
def download(url: str) -> None:
    """Fetch DB-IP City Lite (CC BY 4.0) into your data folder."""
    from datetime import date

    from logtop.cli.output import Progress, tell
    from logtop.folders import data_folder
    from logtop.ingest.enrich import download as db_ip

    with closing(Progress("Downloading", None)) as progress:
        path = db_ip.download(url, data_folder(), date.today(), progress.advance)
    tell(f"saved {path}", db_ip.ATTRIBUTION)


@logtop.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and options.

    \b
    Example, for ~/.bashrc:
      eval "$(logtop completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(logtop, {}, "logtop", "_LOGTOP_COMPLETE", f"{shell}_source")
