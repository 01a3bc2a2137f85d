"""Measurements. `python -m benchmarks` runs them all."""

from logtop.cores import limit_library_threads

limit_library_threads()
