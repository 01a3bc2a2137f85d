"""The commands."""

import signal
import sys
from contextlib import closing
from threading import Thread
from typing import Any

import click

from logtop import __version__
from logtop.cli import options
from logtop.cli.tuning import tune_for_one_pass
from logtop.cores import give_polars_every_core

_DB_IP = "https://download.db-ip.com/free"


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
      logtop serve access.log --alert changes     alerts, a live page and metrics
      logtop batch access.log --top 5             one report, then exit
    """
    if context.invoked_subcommand:
        return
    if not sys.stdout.isatty():
        raise click.exceptions.NoArgsIsHelpError(context)
    with watch.make_context("watch", [], context) as watching:
        _watch(watching.params, context)


@logtop.command(cls=options.Command)
@options.paths
@options.question
@options.compare
@options.filters
@options.choice(
    "--output",
    "The form of the report. keys is one table's keys alone, as for a block list.",
    "table",
    "json",
    "csv",
    "tsv",
    "html",
    "parquet",
    "keys",
)
@options.option("--title TEXT", "The heading of the HTML report.")
@options.option(
    "--output-dir D", "Write D/<dimension>/part-r-00000, as Hadoop does. May be hdfs://…", type=options.FILE
)
@options.choice("--engine", "Where to count.", "local", "spark")
@options.option("--master URL", "Spark's master, such as yarn or spark://host:7077. Default: local[*].")
@options.alerts
@options.storing
@options.reading
def batch(**given: Any) -> int:
    """Count files once, and print a report.

    A PATH is a file, a folder, a glob, - for standard input, or an hdfs:// URL.

    pv counts requests, uv distinct visitors, and views the requests that are page views. `logtop formats FILE` lists
    the fields that a log has.

    \b
    Examples:
      logtop batch access.log --top 5
      logtop batch 'access.log*' --where status=5xx --by route,ip --since 1h
      logtop batch access.log --by route+status --sort p95_ms --having 'pv>=100'
      logtop batch access.log --by page --per day --top 3 --measures views,visits,bounce_pct
      logtop batch export/ --by province --sort key --output tsv
      logtop batch 'access.log*' --store ~/site --by month
      logtop batch access.log --output html > report.html
    """
    tune_for_one_pass()
    if given["store"] and given["where"]:  # little is left to do but decode Parquet
        give_polars_every_core()
    from logtop.cli.run_batch import run_batch

    return run_batch(_with_input(given))


@logtop.command(cls=options.Command)
@options.paths
@options.filters
@options.option(
    "--select A,B", "The columns. Default: time, and all that the log has.", shell_complete=options.complete
)
@options.option(
    "--output",
    "The form of the rows. Default: lines, as they were logged.",
    type=click.Choice(["lines", "csv", "tsv", "json", "parquet"]),
)
@options.storing
@options.reading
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


@logtop.command(cls=options.Command)
@options.paths
@options.filters
@options.choice("--output", "The form of the findings.", "table", "json")
@options.storing
@options.reading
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


@logtop.command(cls=options.Command)
@options.paths
@options.question
@options.compare
@options.filters
@options.choice("--output", "json prints reports, one per line, instead of the dashboard.", "table", "json")
@options.option(
    "--interval S", "Seconds between JSON reports. Default: 1.", type=click.FloatRange(0.01, 86_400), default=1.0
)
@options.theme
@options.following
@options.alerts
@options.storing
@options.reading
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


@logtop.command(cls=options.Command)
@options.paths
@options.option("--listen HOST:PORT", "Where to listen. Default: 127.0.0.1:7575.", default="127.0.0.1:7575")
@options.option(
    "--labels A,B", "Dimensions to label the metrics with, besides status.", shell_complete=options.complete
)
@options.option("--title TEXT", "The heading of the page.")
@options.question
@options.filters
@options.following
@options.alerts
@options.storing
@options.reading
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


@logtop.command(cls=options.Command)
@options.theme
def demo(theme: str) -> None:
    """Open the dashboard on made-up live traffic."""
    signals = _collect_signals()
    from logtop.cli.run_watch import run_demo

    # The user's own defaults, such as a --format, are for the user's own logs.
    run_demo({**unset_options(), "theme": theme}, signals)


def unset_options() -> dict[str, Any]:
    """Those of `watch`, with no settings or variables."""
    return {
        str(param.name): param.default if isinstance(param.default, str) else () if param.multiple else None
        for param in watch.params
    }


def _collect_signals() -> list[int]:
    """From the very start, so that even an early SIGTERM ends with a last report."""
    signals: list[int] = []
    # Polars raises KeyboardInterrupt whatever handler is set, so no thread may be sent the signal at all.
    signal.pthread_sigmask(signal.SIG_BLOCK, stops := {signal.SIGINT, signal.SIGTERM})
    Thread(target=lambda: signals.append(signal.sigwait(stops)), daemon=True).start()
    return signals


@logtop.command(cls=options.Command)
@options.paths
@options.reading
def formats(**given: Any) -> None:
    """List the formats, or show how a file is read.

    \b
    Examples:
      logtop formats
      logtop formats access.log
    """
    from logtop.cli.run_formats import run_formats

    run_formats(given)


@logtop.group(cls=options.Group)
def store() -> None:
    """Look after a store, the history that --store keeps."""


_folder = click.argument("folder", type=options.FILE, metavar="DIR")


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


@store.command(cls=options.Command)
@_folder
@options.paths
@options.reading
def repair(folder: str, **given: Any) -> None:
    """Add what it lacks from the logs, and give up its damaged files.

    With no PATH, it reads the logs that it knows.

    \b
    Examples:
      logtop store repair ~/site
      logtop store repair ~/site access.log --format '$remote_addr [$time_local] "$request" $status'
    """
    from logtop.cli.run_store import run_repair

    run_repair(folder, given)


@logtop.group(cls=options.Group)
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
    from logtop.enrich import download as db_ip
    from logtop.folders import data_folder

    with closing(Progress("Downloading", None)) as progress:
        path = db_ip.download(url, data_folder(), date.today(), progress.advance)
    tell(f"saved {path}", db_ip.ATTRIBUTION)


@logtop.command(cls=options.Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and options.

    \b
    Example, for ~/.bashrc:
      eval "$(logtop completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(logtop, {}, "logtop", "_LOGTOP_COMPLETE", f"{shell}_source")
