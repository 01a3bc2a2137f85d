import json
import subprocess

import pytest
from support import LOGTOP, batch, program, table, wait_until

NGINX_FORMATS = [
    "",
    """log_format custom '$host $remote_addr - $remote_user [$time_local] "$request" '
        '$status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time $upstream_response_time';""",
    """log_format custom '$time_iso8601\\t$remote_addr\\t$request_method\\t$request_uri'
        '\\t$status\\t$http_user_agent';""",
    """log_format custom escape=json '{"ts":$msec,"remote_addr":"$remote_addr","uri":"$request_uri",'
        '"status":$status,"ua":"$http_user_agent"}';""",
]
APACHE_FORMATS = [
    r'LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\" %D" custom',
    r'LogFormat "[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %a \"%m %U%q %H\" %>s %B %{ms}T \"%{User-Agent}i\"" custom',
]


def assert_awkward_requests_are_read(server, *options):
    server.send(b"GET /plain?q=1 HTTP/1.1", b"User-Agent: plain")
    server.send(b"GET /plain HTTP/1.1", b'User-Agent: say "hi" \\ \xff\tthere', b"Authorization: Basic YSBbYl0gYzpk")
    server.send(b"GET /a b c HTTP/1.1")
    server.send(b"\x16\x03\x01\x02")
    assert wait_until(lambda: server.log.read_bytes().count(b"\n") == 4)
    report = batch(server.log, "--by", "page,ip,status,agent,day", *options)
    assert (table(report, "ip"), table(report, "page")[0]) == ([("127.0.0.1", 4)], ("/plain", 2))
    assert ("400", 2) in table(report, "status") and None not in dict(table(report, "day"))
    assert any(agent and agent.startswith("say ") and agent.endswith("there") for agent, _ in table(report, "agent"))


@pytest.mark.parametrize("log_format", NGINX_FORMATS)
def test_what_nginx_writes(server, log_format):
    server.nginx(log_format)
    assert_awkward_requests_are_read(server, *(["--format", log_format] if log_format else []))


@pytest.mark.parametrize("log_format", APACHE_FORMATS)
def test_what_apache_writes(server, log_format):
    server.apache(log_format)
    assert_awkward_requests_are_read(server, "--format", log_format)


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["create", "copytruncate"])
def test_nginx_and_logrotate_under_load(server, tmp_path, method):
    logrotate, rules, out, sent = program("logrotate"), server.folder / "rules", tmp_path / "out", 0
    server.nginx()
    reopen = f"delaycompress\npostrotate\nkill -USR1 {server.process.pid}\nendscript" * (method == "create")
    rules.write_text(f"{server.log} {{\nrotate 20\ncompress\n{method}\n{reopen}\n}}\n")
    rules.chmod(0o644)

    def send():
        nonlocal sent
        server.send(b"GET /%d HTTP/1.1" % sent)
        sent += 1

    def latest():
        return json.loads(["{}", *out.read_text().split("\n")][-2])

    arguments = [LOGTOP, "watch", server.log, "--output", "json", "--interval", "0.2", "--by", "page", "--top", "1"]
    with out.open("w") as file, subprocess.Popen(arguments, stdout=file) as watch:
        try:
            assert wait_until(latest)
            for _ in range(8):
                for _ in range(400):
                    send()
                rotation = subprocess.Popen([logrotate, "--force", "--state", server.folder / "state", rules])
                # copytruncate itself destroys what is written while it runs, so there the load pauses.
                for _ in range(2000 * (method == "create")):
                    if rotation.poll() is None:
                        send()
                assert rotation.wait() == 0
            send()
            wait_until(lambda: latest()["totals"]["pv"] >= sent)
        finally:
            watch.terminate()
    report = latest()
    assert (watch.returncode, report["totals"]["pv"], table(report, "page")) == (0, sent, [("/0", 1)])
    assert "gaps" not in report
