"""Receives log lines as syslog messages."""
