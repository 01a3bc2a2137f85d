"""The manual says what the code does."""

import re
import shlex

import pytest
from support import ROOT, printed

from aggregators.fields import DIMENSIONS
from aggregators.measures import MEASURES
from logtop.cli.commands import batch, watch
from logtop.ingest.formats.detection.detect import FORMATS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    example for page in PAGES for example in re.findall(r"logtop (batch sample_logs/[^`#\n]+)", page.read_text())
]


def first_column(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [
        name for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE) for name in re.findall(r"`([\w-]+)", cell)
    ]


def test_the_tables_follow_the_catalog():
    assert first_column("formats.md", "Formats") == list(FORMATS)
    assert first_column("formats.md", "Dimensions") == list(DIMENSIONS)
    assert first_column("formats.md", "Measures") == list(MEASURES)


def test_every_option_is_listed():
    options = {param.opts[0] for command in (batch, watch) for param in command.params} - {"paths"}
    assert set(first_column("commands.md", "Options")) == options


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples_run(example, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert len(printed(*shlex.split(example)).splitlines()) > 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
