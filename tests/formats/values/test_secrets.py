"""Secrets are hidden by name and by shape, and ordinary keys are not. The keys here are made up."""

import json
import zipfile

import polars as pl
import pytest
from examples import line_of
from support import batch, hit, printed, table

from logtop.engine.anonymizer import masked
from logtop.formats.values.secrets import hidden_in

S = "S3CRET" + "a1B2" * 6
JWT = f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{S}"
SHAPES = [JWT, f"eyJhbGciOiJkaXIifQ..{'v' * 16}.{S}.{'t' * 22}", "AKIA" + "S3CRET" + "A" * 10, f"SG.{'a' * 22}.{S}"]
SHAPES += [prefix + S for prefix in ("sk_live_", "sk-", "sk-proj-", "ghp_", "glpat-", "AIza", "xoxb-1234-", "ya29.")]
NAMES = "pw PW userPwd newPass oldpass pass2 SAMLResponse license_key authCode code_verifier reset_code pin"
NAMES += " psw pswd senha Kennwort mot_de_passe"
URLS = [
    *(url.format(shape) for shape in SHAPES for url in ("/a/{}/b", "/a?t={}", "/a?next=%2Fb%2F{}")),
    *(f"/a?x=1&{name}=S3CRET" for name in NAMES.split()),
    *("/a?next=%2Fcb%3Fcode%3DS3CRET", "/a?u=%252Fcb%253Fx%253D1%2526pw%253DS3CRET", "/a?next=/cb?code=S3CRET"),
    *("/cb%3Fcode%3DS3CRET", "/a;pw=S3CRET", "/a/api_key=S3CRET/b", f"/password/reset/{S}", f"/reset/MQ/c1-{S}/"),
    *(f"/bot1234567:{S}/getMe", f"/services/T01/B02/{S}", f"/invite/{S}/token/{S}"),
    *(f"/a?next=%2Freset%2F{S}%3Fx%3D1", f"/a?u=%252Finvite%252F7%252F{S}", f"/api/key/{S}", f"/unsubscribe/{S}"),
    *(f"/a?h=Bearer%20{S}", f"/a?h=Bearer+{S}"),
    *(f"/a?d={{{quote}password{quote}:{quote}S3CRET{quote}}}" for quote in ("%22", r"\x22", r"\"")),
]
ORDINARY = [
    "/blog/sk-telecom-announces-a-new-network-for-2024",
    "/p/550e8400-e29b-41d4-a716-446655440000",
    "/dp/B08N5WRWNW/ref=sr_1",
    "/static/app.5d41402abc4b2a76b9719d911017c592.js",
    "/commit/da39a3ee5e6b4b0d3255bfef95601890afd80709",
    "/reset/how-to-do-it",
    "/img/eyJidWNrZXQiOiJzaG9wIiwia2V5IjoiYSJ9.w300.jpg",
    "/css/reset/5d41402abc4b2a76b9719d911017c592.css",
    "/task_live_1234567890ab",
    "/watch/dQw4w9WgXcQ",
    "/docs/token/internationalization",
    "/sessions/550e8400-e29b-41d4-a716-446655440000",
]


def leaking(url):
    return hit(url).replace('"-"', f'"https://shop.example{url}"')


def test_no_secret_is_shown_or_stored(save, tmp_path):
    path = save("".join(map(leaking, URLS)))
    assert "S3CRET" not in printed("rows", path, "--output", "csv")
    assert batch(path, "--store", tmp_path / "store")["totals"]["pv"] == len(URLS)
    assert "S3CRET" not in pl.read_parquet(tmp_path / "store/requests/*/*.parquet").write_csv()
    assert [url for url in URLS if "S3CRET" in hidden_in(leaking(url))] == []


def test_ordinary_keys_stay(save):
    query = "passenger=2&compass=n&author=mei&country_code=DE&sort_key=a&bypass=1&id=550e8400e29b41d4a716446655440000"
    report = batch(save("".join(hit(f"{page}?{query}") for page in ORDINARY)), "--by", "page,query", "--top", "0")
    assert (sorted(dict(table(report, "page"))), table(report, "query")[0][0]) == (sorted(ORDINARY), query)


def test_pages_that_differ_in_more_than_a_secret_stay_apart(save):
    pages = ["/a/{}", "/a/{}/b", "/a/{}.pdf", "/a/{}.png", "/cb%3Fcode%3D{}%26s%3D1", "/cb%3Fcode%3D{}%26s%3D2"]
    path = save("".join(hit(page.format(JWT + end)) for page in pages for end in "xy"))
    assert dict(table(batch(path, "--by", "page"), "page")) == {page.format("(hidden)"): 2 for page in pages}
    assert batch(path, "--where", f"page=/a/{JWT}")["totals"]["pv"] == 2


def test_users_that_are_keys_stay_apart(save):
    users = ["mei", "mei.lin2024@example.org", f"sk_live_{S}", f"sk_live_{S}x", S, JWT]
    lines = [hit().replace("- -", f"- {user}") for user in users]
    report = batch(save("".join(lines)), "--by", "remote_user", "--visitor", "remote_user")
    assert report["totals"]["uv"] == 6 and set(users[:2]) < set(dict(table(report, "remote_user")))
    assert "S3CRET" not in json.dumps(report) + "".join(map(hidden_in, lines))


def test_a_password_after_a_user_is_hidden(save, tmp_path):
    users = ["bob:S3CRET", "bob:S3:CRET", "mei%3AS3CRET", f"{S}:x", "system:serviceaccount:shop:cart"]
    lines = [hit().replace("- -", f"- {user}") for user in users]
    report = batch(save("".join(lines)), "--by", "remote_user", "--store", tmp_path / "store")
    assert dict(table(report, "remote_user")).items() >= {"bob:(hidden)": 2, "mei%3A(hidden)": 1, users[-1]: 1}.items()
    assert "CRET" not in json.dumps(report) + "".join(map(hidden_in, lines))


@pytest.mark.parametrize("user", ["bob", "user"])
def test_the_password_of_a_logs_only_user_is_hidden(save, user):
    path = save(hit().replace("- -", f"- {user}:S3CRET") * 30 + hit())
    assert table(batch(path, "--by", "remote_user"), "remote_user") == [(f"{user}:(hidden)", 30), (None, 1)]
    assert "S3CRET" not in printed("rows", path, "--output", "csv")


def test_a_parameter_that_is_named_is_shown(save):
    assert table(batch(save(hit(f"/?key=AIza{S}")), "--by", "query.key"), "query.key") == [(f"AIza{S}", 1)]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/u/j.doe+x@example.org/inbox", "/u/***@example.org/inbox"),
        ("to=j.doe%2Bx%40mail.example.co.uk&a=1", "to=***%40mail.example.co.uk&a=1"),
        ("next=%2Fu%3Fto%3Dj.doe%2540example.org", "next=%2Fu%3Fto%3D***%2540example.org"),
        ("张三@163.com,o'neil@a.js.org", "***@163.com,***@a.js.org"),
        *((same, same) for same in ("/logo@2x.png", "/npm/vue@3.4.0/vue.js", "/a@1.0.min.js", "/@mei/1")),
    ],
)
def test_anonymize_masks_mail(text, shown):
    assert masked(text) == shown


def test_anonymize_masks_mail_in_any_field_and_says_what_a_store_keeps(save, tmp_path):
    path = save(hit(agent="tool/1.2.3.4 (j.doe@example.org)").replace("- -", "- j.doe@example.org"))
    report = batch(path, "--anonymize", "--by", "agent,remote_user", "--store", tmp_path / "store")
    assert "j.doe" not in json.dumps(report) and "tool/1.2.3.4" in json.dumps(report)
    assert "store keeps real addresses" in report["notes"][0]


class TestAnOlderStore:
    """Its files have the text that an earlier version took for keys."""

    CLIENTS = ("2001:DB8:0:0:0:0:0:1", "2001:db8::1", "::ffff:c000:201", "192.0.2.1", "unknown")

    @pytest.fixture
    def older(self, save, tmp_path, monkeypatch):
        def request(number, url):
            when, client = f"2024-03-0{1 + number % 3}T12:00:00Z", self.CLIENTS[number % 5]
            own = {"remote_user": S, "newPass": "S3CRET", "location": url, "country": "us"}
            return line_of(time=when, remote_addr=client, uri=url, referer=f"https://a.example{url}", status=200, **own)

        path, store = save("".join(request(*each) for each in enumerate(URLS))), tmp_path / "store"
        monkeypatch.setattr("logtop.engine.summary.LEAST_HEIGHT", 10)
        with monkeypatch.context() as then:
            then.setattr("aggregators.columns.keys.NORMALIZERS", {})
            then.setattr("aggregators.columns.fields.SECRET_NAME", "token")
            for module in ("formats.values", "store"):
                then.setattr(f"logtop.{module}.columns.without_secrets", lambda name, texts: texts)
            then.setattr("logtop.engine.summary._EDITION", 1)
            batch(path, "--store", store, "--by", "page,ip")
        assert pl.read_parquet(store / "requests/*/*.parquet")["page"].str.contains("S3CRET").any()
        return path, store

    def test_it_reads_as_its_log(self, older):
        path, store = older
        fresh, stored = (printed("rows", *source, "--output", "csv") for source in ([path], ["--store", store]))
        assert sorted(stored.splitlines()) == sorted(fresh.splitlines()) and "S3CRET" not in stored

    @pytest.mark.quick_cases(1)
    @pytest.mark.parametrize(
        "where", ["page=/a/(hidden)/b", "ip=192.0.2.1", "ip=2001:db8::1", "country=US", "query=t=(hidden)"]
    )
    def test_filters_find_the_same(self, older, where):
        path, store = older
        assert batch("--store", store, "--where", where)["totals"] == batch(path, "--where", where)["totals"]
        assert batch(path, "--where", where)["totals"]["pv"] > 1

    def test_its_summary_is_passed_over_and_the_new_one_has_no_secret(self, older):
        path, store = older
        (old,) = store.glob("summaries/*")
        for _ in range(2):
            assert batch("--store", store, "--by", "page,ip")["tables"] == batch(path, "--by", "page,ip")["tables"]
        (new,) = set(store.glob("summaries/*")) - {old}
        with zipfile.ZipFile(new) as archive:
            assert "S3CRET" not in pl.read_ipc(archive.read("keys/page")).write_csv()


def test_a_secret_in_an_agent(save):
    report = batch(save(hit(agent="shop/2.1 token=S3CRET (iOS)")), "--by", "agent")
    assert table(report, "agent") == [("shop/2.1 token=(hidden) (iOS)", 1)]
