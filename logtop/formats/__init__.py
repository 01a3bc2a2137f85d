"""Turns blocks of text into columns, in stages.

`envelopes` takes off what surrounds each line, `detection` and `inference` find the format, `splitting` cuts lines into
fields, and `values` turns their text into what is counted.
"""
