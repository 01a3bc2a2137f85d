"""The commands."""

import signal
import sys
from collections.abc import Callable
from threading import Thread
from typing import TYPE_CHECKING, Any

import click

from logtop.cli import options
from logtop.cli.tuning import tune_for_one_pass
from logtop.cores import give_polars_every_core
from logtop.version import __version__

if TYPE_CHECKING:
    from logtop.api.dataset import Dataset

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
        _watch(context, **watching.params)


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
@options.engine
@options.alerts
@options.storing
@options.error_logs
@options.reading
def batch(output: str, title: str | None, output_dir: str | None, **arguments: Any) -> int:
    """Count files once, and print a report.

    A PATH is a file, a folder, a glob, - for standard input, or an ssh://, s3:// or hdfs:// URL.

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
    if arguments["store"]:  # much of the work is to write or to decode Parquet
        give_polars_every_core()
    from logtop.cli.batch import ONE_TABLE, print_report

    if arguments["top"] is None and (output in ONE_TABLE or output_dir):
        arguments["top"] = 0
    return print_report(_dataset(arguments), output, title, output_dir)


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
def rows(output: str | None, **arguments: Any) -> None:
    """Write the requests that pass the filters.

    \b
    Examples:
      logtop rows access.log --where status=5xx
      logtop rows access.log --select time,ip,route,visit --output csv
      logtop rows 'access.log*' --output parquet > requests.parquet
    """
    from logtop.cli.batch import print_rows

    print_rows(_dataset(arguments), output)


@logtop.command(cls=options.Command)
@options.paths
@options.option(
    "--step FILTER", "A step, as in 'page=/pay method=POST'. Give two or more, in order.", multiple=True, required=True
)
@click.option("--by", "split_by", metavar="D", help="A funnel for each key of this dimension, such as entry.channel.")
@click.option("--top", "most", metavar="N", type=click.IntRange(0), help="Only so many keys. Default: 10 for a person.")
@options.filters
@options.choice("--output", "The form of the funnel.", "table", "json", "csv", "tsv", "html", "parquet")
@options.option("--title TEXT", "The heading of the HTML report.")
@options.engine
@options.storing
@options.reading
def funnel(output: str, title: str | None, split_by: str | None, most: int | None, **arguments: Any) -> None:
    """Count the visits that went through some steps, in order.

    \b
    Example:
      logtop funnel access.log --step route=/product/:id --step page=/cart --step 'page=/pay method=POST'
    """
    tune_for_one_pass()
    from logtop.cli.batch import print_funnel

    top = most if most is not None or output in ("table", "html") else 0
    print_funnel(_dataset(arguments | {"by": (split_by,) if split_by else (), "top": top}), output, title)


@logtop.command(cls=options.Command)
@click.argument("query")
@options.paths
@options.filters
@options.choice("--output", "The form of the result.", "table", "json", "csv", "tsv", "parquet")
@options.storing
@options.reading
def sql(query: str, output: str, **arguments: Any) -> None:
    """Run a query of DuckDB's over the table `requests`.

    The table has every field, logged or derived. It needs the extra `sql`.

    \b
    Examples:
      logtop sql 'select route, count(*) from requests where status >= 500 group by 1' access.log
      logtop sql 'describe requests' --store ~/site
    """
    from logtop.cli.batch import print_result

    print_result(_dataset(arguments), query, output)


@logtop.command(cls=options.Command)
@options.paths
@options.filters
@options.choice("--output", "The form of the findings. markdown is for a ticket.", "table", "json", "markdown")
@options.storing
@options.error_logs
@options.reading
def changes(output: str, **arguments: Any) -> None:
    """Say what went wrong, since when, and why.

    Every episode of errors, slowness, or a surge or drop in traffic, as the dashboard's w shows.

    \b
    Examples:
      logtop changes /var/log/nginx/access.log --error-log /var/log/nginx/error.log
      logtop changes 'access.log*' --since yesterday --where host=shop.example
    """
    from logtop.cli.batch import print_changes

    print_changes(_dataset(arguments), output)


@logtop.command(cls=options.Command)
@options.paths
@options.choice("--output", "The form of the list.", "table", "json")
@options.period
@options.option("--store DIR", "List the messages that this store has, in place of a PATH's.", type=options.FILE)
@options.reading_errors
def errors(output: str, **arguments: Any) -> None:
    """List the messages in nginx's or Apache's error log.

    A message is an error line without what varies, such as its time, its client and its paths.

    \b
    Examples:
      logtop errors /var/log/nginx/error.log --since 1h
      logtop errors --store ~/site --output json
    """
    from logtop.cli.annotations import print_messages

    print_messages(_dataset(arguments), output)


_store = options.option("--store DIR", "The store.", type=options.FILE, required=True)


@logtop.command(cls=options.Command)
@click.argument("text")
@_store
@options.option("--at T", "A date and time, a time of today, or a span back from now (5m). Default: now.")
@options.zone
@options.config
def mark(text: str, store: str, at: str | None, tz: str | None) -> None:
    """Note a moment, such as a deploy, on the charts.

    An incident that begins within 15 minutes names the mark.

    \b
    Example:
      logtop mark 'deploy v42' --store ~/site
    """
    from logtop.cli.annotations import run_mark

    run_mark(store, text, at, tz)


@logtop.command(cls=options.Command)
@click.argument("rule")
@_store
@click.option("--for", "span", required=True, metavar="SPAN", help="How long, such as 30m. 0 lifts the silence.")
@options.config
def silence(rule: str, store: str, span: str) -> None:
    """Hold back a rule's alerts for a while.

    RULE is as it was given to --alert, or all. An alert that still holds afterwards is sent then.

    \b
    Examples:
      logtop silence changes --for 30m --store ~/site
      logtop silence all --for 0 --store ~/site
    """
    from logtop.cli.annotations import run_silence

    run_silence(store, rule, span)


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
@options.views
@options.following
@options.alerts
@options.storing
@options.error_logs
@options.reading
def watch(**arguments: Any) -> None:
    """Read what is there, then follow it in the dashboard.

    With no PATH, the access logs that nginx's or Apache's configuration names; or only the --store.

    \b
    Examples:
      logtop watch /var/log/nginx/access.log
      logtop watch '/var/log/nginx/*.log' --tail 10000 --where bot=false
      logtop watch access.log --output json --interval 5
      logtop watch ssh://web{1,2,3}/var/log/nginx/access.log
      logtop watch --run 'edge=kubectl logs -f deploy/edge'
    """
    _watch(click.get_current_context(), **arguments)


@logtop.command(cls=options.Command)
@options.paths
@options.option("--listen HOST:PORT", "Where to listen. Default: 127.0.0.1:7575.", default="127.0.0.1:7575")
@options.option(
    "--labels A,B", "Dimensions to label the metrics with, besides status.", shell_complete=options.complete
)
@options.option("--title TEXT", "The heading of the page.")
@options.views
@options.question
@options.filters
@options.following
@options.alerts
@options.storing
@options.error_logs
@options.reading
def serve(listen: str, title: str | None, **arguments: Any) -> None:
    """Watch with no screen: alerts, a live page and metrics.

    All but /healthz need a token. That is LOGTOP_TOKEN, or a new one, which is shown in a link.

    \b
    Examples:
      logtop serve /var/log/nginx/access.log --keep 24h
      logtop serve syslog://0.0.0.0:5514 --store ~/site
      logtop serve access.log --store ~/site --alert changes --notify https://hooks.example/x
    """
    should_stop = _catch_signals()
    from logtop.cli.serve import run_server

    _warn_of_idle_destinations(dataset := _dataset(arguments, finds_logs=True))
    run_server(dataset, listen, title, should_stop)


def _dataset(arguments: dict[str, Any], *, finds_logs: bool = False) -> "Dataset":
    from logtop.cli.datasets import dataset_of

    dataset = dataset_of(arguments, finds_logs=finds_logs)
    if not dataset.arguments.inputs and not dataset.arguments.store:
        raise click.UsageError("Missing argument 'PATH...'", click.get_current_context())
    return dataset


def _warn_of_idle_destinations(dataset: "Dataset") -> None:
    from logtop.cli.output import tell

    if (dataset.arguments.notify or dataset.arguments.exec) and not dataset.arguments.alert:
        tell("there is no --alert, so nothing will be sent")


def _watch(context: click.Context, output: str, interval: float, theme: str, **arguments: Any) -> None:
    """With nothing to watch, shows the help of `context`."""
    should_stop = _catch_signals()
    from logtop.cli.datasets import dataset_of
    from logtop.cli.watch import print_reports, show_dashboard

    dataset = dataset_of(arguments, finds_logs=True)
    if not dataset.arguments.inputs and not dataset.arguments.store:
        raise click.exceptions.NoArgsIsHelpError(context)
    if output == "json":
        _warn_of_idle_destinations(dataset)
        print_reports(dataset, interval, should_stop)
    else:
        show_dashboard(dataset, theme, should_stop)


@logtop.command(cls=options.Command)
@options.theme
def demo(theme: str) -> None:
    """Open the dashboard on made-up live traffic."""
    should_stop = _catch_signals()
    from logtop.cli.watch import show_demo

    show_demo(theme, should_stop)


def _catch_signals() -> Callable[[], bool]:
    """Returns a test for whether SIGINT or SIGTERM has come. Called first, so that even an early one gets a report."""
    signals: list[int] = []
    # Polars raises KeyboardInterrupt whatever handler is set, so no thread may be sent the signal at all.
    signal.pthread_sigmask(signal.SIG_BLOCK, stops := {signal.SIGINT, signal.SIGTERM})
    Thread(target=lambda: signals.append(signal.sigwait(stops)), daemon=True).start()
    return lambda: bool(signals)


@logtop.command(cls=options.Command)
@options.paths
@options.reading
def formats(**arguments: Any) -> None:
    """List the formats, or show how a file is read.

    \b
    Examples:
      logtop formats
      logtop formats access.log
    """
    from logtop.cli.output import emit
    from logtop.client.display import visible
    from logtop.formats.detection.detect import FORMATS

    if arguments["paths"] or arguments["source"] or arguments["run"]:
        emit("\n".join("".join(f"{visible(line)}\n" for line in lines) for lines in _dataset(arguments).describe()))
    else:
        emit("".join(f"{name:15}{text}\n" for name, text in FORMATS.items()))
        emit("\nAll but words are detected. --format also takes an nginx log_format or an Apache LogFormat, pasted.\n")


@logtop.group(cls=options.Group)
def store() -> None:
    """Look after a store, the history that --store keeps."""


_folder = click.argument("folder", type=options.FILE, metavar="DIR")
_dry_run = click.option("--dry-run", is_flag=True, help="Say how many requests would go, and change nothing.")


@store.command()
@_folder
@click.option("--output", type=click.Choice(["table", "json"]), default="table", help="The form of the answer.")
def info(folder: str, output: str) -> None:
    """Say what it holds."""
    from logtop.cli.store import print_info

    print_info(folder, output)


@store.command()
@_folder
@click.option("--until", required=True, metavar="T", help="A date, a time, or a span back from now (90d).")
@_dry_run
def prune(folder: str, until: str, dry_run: bool) -> None:
    """Remove the requests from before a time, for good."""
    from logtop.cli.store import run_prune

    run_prune(folder, until, is_dry_run=dry_run)


# What is erased must be typed, so these three have names that no setting has.
@store.command(cls=options.Command)
@_folder
@click.option("--where", "erased", metavar="EXPR", multiple=True, help="The requests to erase. Repeatable.")
@click.option("--since", "erased_since", metavar="T", help="Only those from this time on.")
@click.option("--until", "erased_until", metavar="T", help="Only those from before this time.")
@_dry_run
@options.of_keys
def erase(
    folder: str,
    erased: tuple[str, ...],
    erased_since: str | None,
    erased_until: str | None,
    dry_run: bool,
    **arguments: Any,
) -> None:
    """Remove some requests from every file, for good.

    \b
    Example:
      logtop store erase ~/site --where ip=203.0.113.7 --dry-run
    """
    from logtop.cli.datasets import dataset_of
    from logtop.cli.store import run_erase

    filters = {"where": erased, "since": erased_since, "until": erased_until}
    run_erase(dataset_of(arguments | filters | {"store": folder}), is_dry_run=dry_run)


@store.command()
@_folder
@click.argument("other", type=options.FILE)
def merge(folder: str, other: str) -> None:
    """Add the requests of the store OTHER, each once."""
    from logtop.cli.store import run_merge

    run_merge(folder, other)


@store.command(cls=options.Command)
@_folder
@options.paths
@options.reading
def repair(folder: str, **arguments: Any) -> None:
    """Add what it lacks from the logs, and drop its damaged files.

    With no PATH, it reads the logs that it knows.

    \b
    Examples:
      logtop store repair ~/site
      logtop store repair ~/site access.log --format '$remote_addr [$time_local] "$request" $status'
    """
    from logtop.cli.datasets import dataset_of
    from logtop.cli.store import run_repair

    run_repair(folder, dataset_of(arguments))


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

    from logtop.cli.output import progress_bar, tell
    from logtop.enrich import download as db_ip
    from logtop.folders import data_folder

    with progress_bar("Downloading", None) as on_read:
        path = db_ip.download(url, data_folder(), date.today(), on_read)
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
