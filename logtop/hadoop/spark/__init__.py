"""`--engine spark`. Spark schedules, shuffles and retries; executors run the same formats and aggregators."""
