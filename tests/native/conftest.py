import numpy as np
import numpy.ma  # it reads the docstrings of the functions that are replaced below
import pytest
from guarded import guarded_array


@pytest.fixture
def guards(monkeypatch):
    """Sets every array that a kernel is given against an unreadable page, and scans small columns too."""
    monkeypatch.setattr(np, "empty", guarded_array)
    monkeypatch.setattr(np, "zeros", guarded_array)
    monkeypatch.setattr("logtop.native.regexes.LEAST_FOR_SCANNER", 0)
