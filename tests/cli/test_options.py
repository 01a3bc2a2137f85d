"""Options and paths that would mislead are refused."""

import click
import pytest
from support import batch, hit, printed

from logtop.errors import UsageError


@pytest.mark.parametrize(
    "arguments",
    [
        "batch --store a --store b",
        "batch a.log --top 1 --anonymize --top=2",
        "rows a.log --select ip --select page",
        "watch a.log --keep 1h --keep 2h",
        "store prune a --until 1d --until 9d",
    ],
)
def test_two_values_for_an_option_that_takes_one(arguments):
    with pytest.raises(click.UsageError, match="more than once"):
        printed(*arguments.split())


@pytest.mark.parametrize("options", ["--field ip=a --field ip=b", "--names page=a --names page=b"])
def test_two_values_for_one_name(save, options):
    with pytest.raises(UsageError, match="more than once"):
        batch(save(hit()), *options.split())


def test_the_same_value_twice_and_a_flag_over_a_setting(save, monkeypatch):
    monkeypatch.setenv("LOGTOP_TOP", "3")
    config = save("top = 1\nmeasures = ['pv', 'uv']", "config.toml")
    report = batch(save("".join(map(hit, ("/a", "/b", "/c")))), "--config", config, "--top", "2", "--top", "2")
    assert report["tables"]["page"] == [{"key": key, "pv": 1, "uv": 1} for key in ("/a", "/b")]


def test_the_store_as_a_setting(save, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    batch(save(hit()), "--config", save("store = '~/site'", "one.toml"))
    assert batch("--store", tmp_path / "site")["totals"]["pv"] == 1
    with pytest.raises(UsageError, match="takes one value"):
        batch(save(hit()), "--config", save("store = ['~/a', '~/b']", "two.toml"))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("path", ["site", "site/requests", "site/*", "**/*.parquet", ".", "link"])
def test_a_store_is_no_log(save, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    batch(save(hit()), "--store", "site")
    (tmp_path / "link").symlink_to("site")
    with pytest.raises(UsageError, match="site is a store"):
        batch(path)
