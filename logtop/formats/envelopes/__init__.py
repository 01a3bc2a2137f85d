"""What syslog, a container runtime or a tool has put around the lines of a log."""
