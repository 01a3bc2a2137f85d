"""The report as one HTML page that fetches nothing from elsewhere."""

CHART_BUCKETS = 160
