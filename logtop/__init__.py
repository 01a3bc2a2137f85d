"""The application: the command line, inputs, formats, runners and reports."""

__version__ = "0.1.0"
