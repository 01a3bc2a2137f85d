"""Rules that are judged as a log is read, and the events that they send."""
