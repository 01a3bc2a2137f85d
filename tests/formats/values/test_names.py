"""Fields that logs have under many names: the content type, the country, and the client behind a CDN."""

import pytest
from examples import line_of
from support import batch, hit, table

from logtop.formats.values.names import dimension_name, is_content_type

REQUEST = {"time": "2024-03-05T10:00:00Z", "remote_addr": "192.0.2.1", "uri": "/a", "status": 200}
COMBINED = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$agent"'


def keys(path, name, *options):
    return [key for key, _ in table(batch(path, "--by", name, *options), name)]


def test_only_the_responses_content_type_is_one():
    own = "content_type sent_http_content_type sc-content-type resp_headers.Content-Type EdgeResponseContentType"
    others = "http_content_type request.headers.Content-Type cs(Content-Type) request_Content-Type type"
    assert all(is_content_type(dimension_name(name)) for name in own.split())
    assert not any(is_content_type(dimension_name(name)) for name in others.split())


def test_a_column_of_content_types_is_named_so(save):
    assert keys(save(hit(more=' "text/html; charset=utf-8"')), "content_type") == ["text/html; charset=utf-8"]


@pytest.mark.parametrize("key", ["ClientCountry", "CF-IPCountry", "c-country", "geoip_country_code"])
def test_a_logs_own_country_has_both_names(save, key):
    path = save(line_of(**REQUEST, **{key: "DE", "billing_country": "FR"}))
    assert keys(path, "country") == keys(path, dimension_name(key)) == ["DE"]


def test_the_country_and_the_cdns_client_in_a_layout(save):
    path = save(hit(more=" DE 203.0.113.9"))
    pasted = "--format", f"{COMBINED} $http_cf_ipcountry $http_cf_connecting_ip"
    assert keys(path, "country", *pasted) == keys(path, "http_cf_ipcountry", *pasted) == ["DE"]
    assert keys(path, "forwarded", *pasted) == ["203.0.113.9"]


def test_x_forwarded_for_goes_before_the_cdns_header(save):
    lines = (line_of(**REQUEST, xff=xff, true_client_ip="203.0.113.9") for xff in ("198.51.100.1", "-"))
    assert keys(save("".join(lines)), "forwarded") == ["198.51.100.1", "203.0.113.9"]
