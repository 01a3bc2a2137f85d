"""Starts a watch together with its alerts."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from logtop.api.dataset import Dataset
from logtop.api.watch import Watch

if TYPE_CHECKING:
    from logtop.alerts.monitor import AlertMonitor


def watch_with_alerts(dataset: Dataset, new_watch: Callable[[], Watch]) -> tuple[Watch, "AlertMonitor | None"]:
    """Makes a watch, and the monitor for the dataset's rules if it has any."""
    if not dataset.options.rules:  # the modules below are slow to import
        return new_watch(), None
    from logtop.alerts.destinations import destinations_of
    from logtop.alerts.wiring import monitor_for

    # A mistake in these must be told before any store is opened or any pipe is read.
    destinations = destinations_of(dataset.arguments.notify, dataset.arguments.exec)
    watch = new_watch()
    return watch, monitor_for(watch, dataset, destinations)
