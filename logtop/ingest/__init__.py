"""From paths to commits of raw rows: sources, formats, and the one pipeline that joins them."""
