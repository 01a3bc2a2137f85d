"""The manual says what the code does."""

import doctest
import re
import shlex

import pytest
from support import ROOT, printed

import logtop
from aggregators.columns.fields import DIMENSIONS
from aggregators.measures.catalog import MEASURES
from logtop.api.arguments import ReadOptions, ReportOptions, RowOptions
from logtop.cli.commands import batch, changes, rows, serve, watch
from logtop.formats.detection.detect import FORMATS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
#: Each command that is shown after a `$`, with the output below it.
TRANSCRIPTS = dict(re.findall(r"(?s)```console\n\$ logtop ([^\n]+)\n(.*?)```", MANUAL))
#: The other commands on the samples, except the dashboard, which never ends by itself.
EXAMPLES = sorted(set(re.findall(r"logtop ((?!watch)\w+ sample_logs/[^`#\n]+)", MANUAL)) - set(TRANSCRIPTS))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A working folder that has the samples, and takes whatever an example writes."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sample_logs").symlink_to(ROOT / "sample_logs")
    return tmp_path


def first_column(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [
        name for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE) for name in re.findall(r"`([\w-]+)", cell)
    ]


def test_the_tables_follow_the_catalog():
    assert first_column("formats.md", "Known formats") == list(FORMATS)
    assert first_column("fields.md", "Dimensions") == list(DIMENSIONS)
    assert first_column("fields.md", "Measures") == list(MEASURES)


def test_every_option_is_listed():
    options = {param.opts[0] for command in (batch, changes, rows, serve, watch) for param in command.params} - {
        "paths"
    }
    assert set(first_column("commands.md", "Options")) == options


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("example", EXAMPLES)
def test_examples_run(example, checkout):
    text = printed(*shlex.split(example.partition(" > ")[0]))
    assert len(text.splitlines()) > 5 or list(checkout.glob("*/**/part-r-00000"))
    assert "No request passes" not in text


@pytest.mark.parametrize("example", TRANSCRIPTS)
def test_examples_print_what_the_manual_shows(example, checkout):
    shown = TRANSCRIPTS[example].split("…\n")  # such a line stands for any lines
    text = printed(*shlex.split(example))
    assert re.fullmatch("(?:.*\n)*".join(map(re.escape, shown)), text), text


def test_the_python_examples_give_what_the_manual_shows(checkout):
    examples = "\n".join(re.findall(r"(?s)```pycon\n(.*?)```", MANUAL))
    test = doctest.DocTestParser().get_doctest(examples, {}, "python.md", None, None)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (failed, tried > 10) == (0, True)


def test_the_python_page_has_every_name_and_keyword():
    page = (ROOT / "docs" / "python.md").read_text()
    assert set(re.findall(r"`logtop\.(\w+)", page)) == set(logtop.__all__)
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"\| (`[^|]*`) \|\n", page)))
    assert set(listed) == {name for kind in (ReadOptions, ReportOptions, RowOptions) for name in kind.__annotations__}


def test_the_pages_for_contributors_name_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text() + (ROOT / "CONTRIBUTING.md").read_text()
    paths = re.findall(r"`((?:logtop|aggregators|tui|tests)/[\w/.]*)`", text)
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_the_changelog_begins_with_this_version():
    assert re.search(r"(?m)^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text())[1] == logtop.__version__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        assert (path := page.parent / target if target else page).exists()
        assert not anchor or re.search(f"(?im)^#+ {anchor.replace('-', '[ -]')}$", path.read_text()), (target, anchor)
