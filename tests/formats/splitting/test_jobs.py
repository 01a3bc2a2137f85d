"""The classic MapReduce jobs, with their known answers."""

import pytest
from support import SAMPLES, batch, hit, printed, table

from logtop.errors import InputError, UsageError


def test_pv_and_uv(save):
    visits = [(1, "aa"), (2, "bb"), (3, "cc"), (1, "dd"), (1, "ee")]
    assert batch(save("".join(f"192.168.1.{host} {page}\n" for host, page in visits)))["totals"] == {"pv": 5, "uv": 3}


def test_top_five_pages():
    expected = [
        ("163.com/sport", 8),
        ("baidu.com/music", 7),
        ("sina.com/news/socail", 7),
        ("baidu.com/movie", 6),
        ("qq.com/by3", 6),
    ]
    assert table(batch(SAMPLES / "request.dat", "--top", "5"), "page") == expected
    shown = [
        line.split()[:2]
        for line in printed("batch", SAMPLES / "request.dat", "--top", "5").splitlines()
        if ".com/" in line
    ]
    assert shown == [[page, str(pv)] for page, pv in expected]


def test_flow_is_read_from_both_ends(save):
    lines = [
        "1363157985066 \t13800138001\t00-00-5E-00-53-01:X\t203.0.113.1\tv.example\t视频\t2\t3\t3000000000\t7\t200",
        "7\t13800138001\t203.0.113.2\tm.example\t3000000000\t5\t404",
        "8\t13800138002\t203.0.113.2\t\t\t1\t999\t",
        "9\t13800138002\t203.0.113.2\t\t1\t2\t200\t\t\t\t",
        "10\t13800138003\t203.0.113.2\t\tmany\t2\t200",
    ]
    report = batch(save("\n".join(lines)), "--by", "phone,host,ip")
    assert table(report, "phone", "up", "down", "total") == [
        ("13800138001", 6 * 10**9, 12, 6 * 10**9 + 12),
        ("13800138002", 2, 1001, 1003),
    ]
    assert table(report, "host") == [("v.example", 1), ("m.example", 1), (None, 2)]
    assert (report["lines"]["rejected"], report["totals"]["first"], "uv" in report["totals"]) == (
        1,
        "2013-03-13T06:59:45Z",
        False,
    )


@pytest.mark.parametrize("separator", ["\t", "\x01"])
def test_provinces_of_a_track_log(save, separator):
    def track(province, guid="G1", url="http://shop.example/a?b", width=30):
        cells = [""] * width
        cells[1], cells[5], cells[23] = url, guid, province
        return separator.join(cells) + "\n"

    counted = track("2") + track("2", "G2") + track("10", "") + track("") + track("x") + track("2147483647", width=80)
    names = save("2\tBeijing\n", "names.tsv")
    report = batch(
        save(counted + track("2", url=" ") + track("2", width=29)), "--sort", "key", "--names", f"province={names}"
    )
    assert report["tables"]["province"] == [
        {"key": "2", "label": "Beijing", "pv": 2, "uv": 2},
        {"key": "10", "pv": 1, "uv": 0},
        {"key": None, "pv": 3, "uv": 1},
    ]
    assert (report["lines"]["rejected"], table(report, "page")) == (2, [("http://shop.example/a", 6)])


def test_word_count(save):
    path = save("to be\tor - not\n\n To be\n")
    assert table(batch(path, "--format", "words", "--top", "3"), "word", "count") == [("be", 2), ("-", 1), ("To", 1)]
    assert batch(path, "--format", "words", "--where", "word=or")["lines"] == {
        "read": 2,
        "counted": 1,
        "filtered": 1,
        "rejected": 0,
    }


def test_an_output_folder_can_be_read_again_but_not_written_again(save, tmp_path):
    log, out = save(hit("/t\tab") * 2 + hit("/back\\slash") + hit().replace("GET /a HTTP/1.1", "-")), tmp_path / "out"
    batch(log, "--by", "page", "--output-dir", out)
    assert (out / "page/part-r-00000").read_text() == "/t\\\tab\t2\t1\t20\n/back\\\\slash\t1\t1\t10\n\\N\t1\t1\t10\n"
    assert sorted(path.name for path in out.iterdir()) == ["_SUCCESS", "page", "totals"]
    assert table(batch(out / "page"), "key", "count") == [("/t\tab", 2), ("/back\\slash", 1), (None, 1)]
    with pytest.raises(UsageError, match="not an empty folder"):
        batch(log, "--output-dir", out)


@pytest.mark.parametrize("page", ["/a\tb", "/a\\\t5", "/a\\"])
def test_a_key_with_tabs_and_backslashes_is_read_back(save, tmp_path, page):
    batch(save(f"page,status\n{page},200\n"), "--by", "page", "--output-dir", tmp_path / "out")
    assert table(batch(tmp_path / "out"), "key", "count") == [(page, 1)]


def test_another_jobs_key_may_end_in_a_backslash(save):
    assert table(batch(save("C:\\\t5\nb\t2\n")), "key", "count") == [("C:\\", 5), ("b", 2)]


@pytest.mark.parametrize(
    ("measures", "totals"),
    [("pv,uv,bytes,p95_ms,max_ms", {"count": 4, "count_3": 40}), ("uv,errors,pv", {"count": 0, "count_3": 4})],
)
def test_what_does_not_add_up_is_not_read_back(save, tmp_path, measures, totals):
    log, out = save((hit("/a", more=" rt=0.100") + hit("/b", more=" rt=0.200")) * 2), tmp_path / "out"
    batch(log, "--by", "page", "--per", "status", "--measures", measures, "--output-dir", out)
    again = batch(out)
    assert again["totals"] == totals and "left out: uv" in again["notes"][0]


def test_a_folder_of_visitors_alone_is_refused(save, tmp_path):
    batch(save(hit("/a") + hit("/b")), "--by", "page", "--measures", "uv", "--output-dir", tmp_path / "out")
    with pytest.raises(InputError, match="uv would not add up"):
        batch(tmp_path / "out")


def test_of_a_folder_that_names_no_columns_only_the_first_is_summed(save, tmp_path):
    batch(save(hit("/a") + hit("/b")), "--by", "page", "--output-dir", tmp_path / "out")
    (tmp_path / "out" / "_SUCCESS").write_text("")
    again = batch(tmp_path / "out")
    assert again["totals"] == {"count": 2} and "only the first" in again["notes"][0]


def test_a_csv_report_is_read_back_without_its_uv(save):
    report = printed("batch", save(hit("/a") + hit("/b")), "--by", "page", "--output", "csv")
    assert batch(save(report, "pages.csv"))["totals"] == {"count": 2, "count_3": 20}
