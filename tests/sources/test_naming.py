"""Every request's `source`."""

from uuid import uuid4

import pytest
from support import batch, hit, table, traffic

from logtop.sources.naming import SourceNames


@pytest.mark.parametrize(
    "names",
    [
        {"/l/web1.log": "web1", "/l/web1.log.2.gz": "web1", "/l/web2.log-20240305": "web2"},
        {"/mnt/a/nginx/access.log": "a", "/mnt/b/nginx/access.log": "b", "/mnt/b/nginx/old/access.log.1": "b"},
        {"/l/shop.example.access.log": "shop.example", "/l/access-api.log": "api", "/l/error.log": ""},
        {"/l/10.0.0.1.log": "10.0.0.1", "/l/10.0.0.2.log.1": "10.0.0.2"},
        {"/l/access.log": "access", "/l/shop.access.log": "shop"},
        {"/l/host=a/dt=2024-03-05/access.log": "a", "/l/host=b/dt=2024-03-06/access.log": "b"},
        {"/l/2024-03-05-07-web1.log": "web1", "/l/2024-03-05-08-web1.log.gz": "web1", "/l/2024-03-05-07-db.log": "db"},
        {
            f"/123456789012_elasticloadbalancing_us-east-2_app.{n}.50dc6c495c0c9188_20240305T1200Z_x.gz": f"app.{n}"
            for n in "ab"
        },
        {f"/l/date=2024-03-05/170964000{n}-{uuid4()}.log.gz": "" for n in range(3)},
        {f"/l/2024/03/05/07/50/2{n}-objectAb{n}dEfGh": "" for n in range(3)},
        {f"/l/ls.s3.{uuid4()}.2024-03-05T12.0{n}.part0.txt": "" for n in range(3)},
        {f"/l/partition={n}/access+{n}+000000{n}000.log": "" for n in range(3)},
        {f"/l/2024-03-05-12-00-0{n}-A1B2C3D4E5F6071{n}": "" for n in range(3)},
        {"/l/1/access.log": "1", "/l/2/access.log": "2"},
        {
            "/l/web1/2024/03/05/access.log": "web1",
            "/l/web1/2024/03/06/access.log": "web1",
            "/l/web2/access.log": "web2",
        },
        {"/l/access.log": "", "/l/access.log.1": "", "/l/access-2024-03-05.log": "", "/l/error.log.1": ""},
        {"/l/2024-03-05.log": "", "/l/2024-03-06.log.gz": ""},
        {"/l/E2QW.2024-03-05-12.ab12.gz": "", "/l/E2QW.2024-03-05-13.ffee.gz": ""},
        {"/l/dt=1/part-00000": "", "/l/dt=2/part-00001": "", "/l/a.parquet": "", "/l/b.parquet": ""},
        {"ssh://me@web1/a.log": "web1", "ssh://web1/b.log": "web1", "ssh://web1:2222/a.log": "web1:2222"},
    ],
)
def test_a_source_is_what_tells_a_log_from_the_others(names):
    (sources := SourceNames()).add(names)
    assert {path: sources.of(path) for path in names} == names


def test_a_given_name_comes_before_an_envelopes_and_that_before_the_path(save):
    wrapped, plain = save(f"[pod/a/nginx] {hit()}" * 3, "one.log"), save(hit() * 2, "two.log")
    assert table(batch(wrapped, plain, "--by", "source"), "source") == [("a/nginx", 3), ("two", 2)]
    assert table(batch("--source", f"edge={wrapped}", plain, "--by", "source"), "source") == [("edge", 3), ("two", 2)]


def test_a_single_log_has_a_source_only_when_asked(save):
    assert "source" not in batch(save(hit()))["tables"]
    assert batch(save(hit()), "--where", "source=access")["totals"]["pv"] == 1


def test_a_store_has_the_sources_of_a_batch_run(save, tmp_path):
    save(traffic(0, 30, 1), "logs/web1.log.1"), save(traffic(30, 30, 1), "logs/web1.log")
    save(traffic(0, 40, 2), "logs/web2.log")
    inputs = tmp_path / "logs", "--source", f"edge={save(traffic(0, 5, 3))}", "--by", "source"
    for report in (batch(*inputs), batch(*inputs, "--store", tmp_path / "store")):
        assert table(report, "source") == [("web1", 60), ("web2", 40), ("edge", 5)]


def test_inputs_in_the_settings_give_way_to_those_that_are_typed(save):
    config = save(f"[source]\nedge = '{save(hit() * 3, 'a.log')}'", "config.toml")
    assert table(batch("--config", config, "--by", "source"), "source") == [("edge", 3)]
    assert batch(save(hit()), "--config", config)["totals"]["pv"] == 1
