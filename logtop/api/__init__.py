"""`Dataset` and its results: the one way in, for Python programs, the command line, the dashboard and the page."""

import logging
import os

os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")  # or such a Parquet column makes Polars panic
logging.getLogger("logtop").addHandler(logging.NullHandler())  # or Python would print our warnings
