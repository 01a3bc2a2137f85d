"""The alerter for a command line: where its events go, what they call the log, and the command that they carry."""

import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from aggregators.measures.catalog import MEASURES
from aggregators.query.query import Table
from logtop.alerts.alerter import Alerter
from logtop.alerts.destinations import Destination, destinations_of
from logtop.alerts.events import Transition, escape_markup
from logtop.alerts.monitor import AlertMonitor
from logtop.cli.arguments import name_of
from logtop.engine.anonymizer import without_folders
from logtop.engine.inputs import Inputs
from logtop.engine.live.service import Service
from logtop.engine.options import Options
from logtop.outputs.command import batch_command, spelled_out
from logtop.sources.paths import absolute

_TOP = 20


def destinations_in(given: Mapping[str, Any]) -> list[Destination]:
    return destinations_of(given["notify"], given["exec"])


def monitor_for(
    service: Service, inputs: Inputs, options: Options, given: Mapping[str, Any], destinations: Sequence[Destination]
) -> AlertMonitor:
    def paths() -> list[str]:
        return service.submit(lambda engine: inputs.to_read_again(is_stored=bool(given["store"]))[0]).result()

    alerter = alerter_for(options, given, destinations, paths)
    alerter.has_missed_lines = inputs.has_pipes and bool(given["store"])
    return AlertMonitor(service, alerter)


def alerter_for(
    options: Options,
    given: Mapping[str, Any],
    destinations: Sequence[Destination],
    paths: Callable[[], Iterable[str]],
    *,
    is_once: bool = False,
) -> Alerter:
    def command(news: Transition) -> str:
        return _command(news, list(map(absolute, paths())), options, given)

    source = name_of(given, options) if options.is_anonymous else f"{socket.gethostname()}, {name_of(given, options)}"
    return Alerter(options, destinations, source, command, given["store"], is_once=is_once)


def _command(news: Transition, paths: list[str], options: Options, given: Mapping[str, Any]) -> str:
    """It is pasted in another folder, and from a chat."""
    own = (each if escape_markup(each.value) == each.value else spelled_out(each) for each in news.selection.conditions)
    selection = replace(news.selection, conditions=(*options.selection.conditions, *own))
    is_unusual = news.measure and not MEASURES[news.measure].is_standard
    whole: dict[str, Any] = {
        **{name: given[name] and absolute(given[name]) for name in ("store", "server_config")},
        "geoip": list(map(absolute, given["geoip"])),
        "names": [f"{name}={absolute(path)}" for name, _, path in (each.partition("=") for each in given["names"])],
        "measures": f"pv,{news.measure}" if is_unusual else None,
    }
    table = Table(news.per, (), news.measure, _TOP) if news.per and news.measure else None
    command = batch_command(paths, {**given, **whole}, selection, table)
    labels = (each.partition("=")[2] for each in whole["names"])
    files = [*paths, *whole["geoip"], *labels, whole["store"] or "", whole["server_config"] or ""]
    return without_folders(command, files) if options.is_anonymous else command
