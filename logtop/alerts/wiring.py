"""Connects a dataset's rules to their destinations, and words the command and the link that each event carries."""

import os
import re
import shlex
import socket
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from aggregators.columns.moments import spell
from aggregators.query.conditions import Condition
from aggregators.query.measures import measure_named
from aggregators.query.query import Table
from logtop.alerts.alerter import Alerter
from logtop.alerts.destinations import Destination
from logtop.alerts.events import Event, Transition, escape_markup, escaped_parameter
from logtop.alerts.monitor import AlertMonitor
from logtop.api.command import batch_command, spelled_out
from logtop.api.dataset import Dataset
from logtop.errors import UsageError
from logtop.sources.locations import Location
from logtop.sources.paths import absolute
from logtop.store.annotations import Annotations

if TYPE_CHECKING:
    from logtop.api.watch import Watch

_TOP = 20
#: A command of --run is sent to a chat only if it is one of these, whose options are known, and has none of those.
_KNOWN_PROGRAMS = ("docker", "podman", "kubectl", "stern", "journalctl", "heroku", "kcat", "tail", "cat")
_MAY_HOLD_A_SECRET = r"(?i)pass|token|secret|key|auth|cred|://\S*[@?]|[\w+]{32}|\s(?:exec|run)\s"


def monitor_for(watch: "Watch", dataset: Dataset, destinations: Sequence[Destination]) -> AlertMonitor:
    """Makes the monitor that keeps a dataset's rules evaluated on its watch."""
    is_stored = bool(dataset.arguments.store)

    def paths() -> list[Location]:
        return watch.service.submit(lambda engine: watch.inputs.to_read_again(is_stored=is_stored)[0]).result()

    alerter = alerter_for(dataset, destinations, paths, watch.engine.explainer.annotations)
    alerter.has_missed_lines = is_stored and any(each.is_stream for each in watch.inputs.locations)
    return AlertMonitor(watch.service, alerter)


def alerter_for(
    dataset: Dataset,
    destinations: Sequence[Destination],
    paths: Callable[[], Sequence[Location]],
    annotations: Annotations,
    *,
    is_once: bool = False,
) -> Alerter:
    """Makes the alerter for a dataset's rules. `paths` returns the files that its requests can be read from."""
    arguments = dataset.arguments
    source = arguments.name if arguments.anonymize else f"{socket.gethostname()}, {arguments.name}"
    page = arguments.public_url
    if page and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", page):
        raise UsageError("--public-url is the page's plain address, such as https://logs.example.com/, with no token.")

    def pointers(transition: Transition) -> Event:
        link = {"link": _link(transition, page, dataset)} if page else {}
        return {"command": _command(transition, paths(), dataset), **link}

    return Alerter(dataset.options, destinations, source, pointers, annotations, arguments.store, is_once=is_once)


def _link(transition: Transition, page: str, dataset: Dataset) -> str:
    """It has no end while the alert fires, so that whoever opens it sees how things stand."""
    selection, measure = transition.selection, transition.measure
    conditions = (*dataset.options.selection.conditions, *selection.conditions)
    bounds = {"since": selection.since, "until": None if transition.state == "firing" else selection.until}
    pairs = [
        *(("where", str(each)) for each in conditions if each.keys is None),  # a page does not open files of keys
        *((name, spell(moment)) for name, moment in bounds.items() if moment),
        *([("by", transition.per)] if transition.per else []),
        *([("measures", f"pv,{measure}")] if measure and not measure_named(measure).is_standard else []),
        *([("sort", measure)] if measure and transition.per else []),
    ]
    query = "&".join(f"{name}={escaped_parameter(value)}" for name, value in pairs)
    return f"{page.rstrip('/')}/?{query}".removesuffix("?")


def _command(transition: Transition, paths: Sequence[Location], dataset: Dataset) -> str:
    """It will be pasted from a chat, which may change some characters, and run in another folder."""
    if not all(_may_be_sent(each.command) for each in paths if each.command):
        return ""
    arguments, measure, selection = dataset.arguments, transition.measure, transition.selection
    own = (each if escape_markup(each.value) == each.value else spelled_out(each) for each in selection.conditions)
    labels = (each.partition("=") for each in arguments.names)
    arguments = replace(
        arguments,
        store=arguments.store and absolute(arguments.store),
        server_config=arguments.server_config and absolute(arguments.server_config),
        geoip=tuple(map(absolute, arguments.geoip)),
        names=tuple(f"{name}={absolute(path)}" for name, _, path in labels),
        lookup=tuple(
            f"{name}:{absolute(path)}" for name, _, path in (each.partition(":") for each in arguments.lookup)
        ),
        measures=f"pv,{measure}" if measure and not measure_named(measure).is_standard else None,
    )
    return batch_command(
        map(_from_any_folder, paths),
        arguments,
        replace(selection, conditions=tuple(map(_with_whole_path, (*dataset.options.selection.conditions, *own)))),
        Table(transition.per, (), measure, _TOP) if transition.per and measure else None,
    )


def _with_whole_path(condition: Condition) -> Condition:
    path = absolute(os.path.expanduser(condition.value[1:]))
    return condition if condition.keys is None else replace(condition, value=f"@{path}")


def _may_be_sent(command: str) -> bool:
    return os.path.basename(command.split()[0]) in _KNOWN_PROGRAMS and not re.search(_MAY_HOLD_A_SECRET, command)


def _from_any_folder(location: Location) -> Location:
    if not location.command:
        return replace(location, path=absolute(location.path))
    words = (absolute(word) if os.path.isfile(word) else word for word in shlex.split(location.command))
    return replace(location, command=shlex.join(words))
