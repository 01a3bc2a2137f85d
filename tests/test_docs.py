"""The manual says what the code does."""

import re
import shlex

import pytest
from support import ROOT, printed

from aggregators.columns.fields import DIMENSIONS
from aggregators.measures.catalog import MEASURES
from logtop.cli.commands import batch, changes, rows, serve, watch
from logtop.formats.detection.detect import FORMATS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [each for page in PAGES for each in re.findall(r"logtop (\w+ sample_logs/[^`#\n]+)", page.read_text())]


def first_column(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [
        name for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE) for name in re.findall(r"`([\w-]+)", cell)
    ]


def test_the_tables_follow_the_catalog():
    assert first_column("formats.md", "Formats") == list(FORMATS)
    assert first_column("fields.md", "Dimensions") == list(DIMENSIONS)
    assert first_column("fields.md", "Measures") == list(MEASURES)


def test_every_option_is_listed():
    options = {param.opts[0] for command in (batch, changes, rows, serve, watch) for param in command.params} - {
        "paths"
    }
    assert set(first_column("commands.md", "Options")) == options


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples_run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sample_logs").symlink_to(ROOT / "sample_logs")
    text = printed(*shlex.split(example.partition(" > ")[0]))
    assert len(text.splitlines()) > 5 or "/24\n" in text or list(tmp_path.glob("*/*/prefix=*/part-r-00000"))
    assert "No request passes" not in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        assert (path := page.parent / target if target else page).exists()
        assert not anchor or re.search(f"(?im)^#+ {anchor.replace('-', '[ -]')}$", path.read_text()), (target, anchor)
