"""Detects changes in traffic in two steps.

Running counts by time suggest candidates. Only the requests of those stretches are then read, to find when each episode
began and ended, and its causes.
"""
