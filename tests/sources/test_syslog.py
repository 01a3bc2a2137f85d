"""Lines that come as syslog messages: from real nginx and rsyslog, and from senders that misbehave."""

import json
import os
import signal
import socket
import subprocess
from collections import Counter

import pytest
from fleet import is_listening
from hypothesis import given
from hypothesis import strategies as st
from support import batch, free_ports, hit, installed, program, table, traffic, wait_until

from logtop.errors import UsageError
from logtop.sources.syslog import listener


@pytest.fixture
def port():
    return free_ports(1)[0]


@pytest.fixture
def listening(watch, port):
    def start(*arguments):
        watched = watch(f"syslog://:{port}", "--by", "source", *arguments)
        assert wait_until(lambda: is_listening(port), 60)
        return watched

    return start


def send(port, data):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(data)


def counted(message):
    return b"%d %s" % (len(message), message)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1, 40, 200]))), st.lists(st.integers(1, 300), min_size=1))
def test_messages_are_cut_alike_however_they_arrive(messages, sizes):
    texts = [b"<1>%d " % number + b"x" * size + b"\n" for number, (_, size) in enumerate(messages)]
    data = b"".join(
        counted(text) if is_counted else text for text, (is_counted, _) in zip(texts, messages, strict=True)
    )
    stream, losses, found = listener._Stream(b""), Counter(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listener, "MOST_BYTES", 100)
        while data:
            sizes.append(size := sizes.pop(0))
            found, data = found + stream.cut(data[:size], losses), data[size:]
    assert found == [text for text in texts if len(text) <= 100] and losses["long"] == len(texts) - len(found)


def test_each_kind_of_header_gives_its_host(listening, port):
    headers = {
        "<190>Mar  5 12:00:00 web1 nginx: ": "web1",
        "<190>Mar 15 12:00:00 web2 nginx-access ": "web2",
        "<190>Mar  5 12:00:00 nginx[7]: ": "127.0.0.1",
        "<190>2024-03-05T12:00:00.1+01:00 web3.example nginx[7]:  ": "web3.example",
        '<190>1 2024-03-05T12:00:00Z web4 nginx 7 - [a@1 b="\\"]"][c] \ufeff': "web4",
        "<190>1 - - - - - - ": "127.0.0.1",
        "": "127.0.0.1",
    }
    watched = listening()
    send(port, "".join(header + hit() for header in headers).encode())
    record = json.dumps({"remote_addr": "192.0.2.1", "request": "GET /b HTTP/1.1", "status": 200})
    send(port, counted(f"<190>1 2024-03-05T12:00:00Z web5 api - - - {record}".encode()))
    send(port, b"<78>Mar  5 12:00:00 web1 CRON[9]: (root) CMD (true)\n")
    report = watched.shows(lambda report: report["totals"].get("pv") == 8 and report.get("skipped"))
    assert dict(table(report, "source")) == Counter([*headers.values(), "web5"]) and not report["lines"]["rejected"]


def test_a_message_that_rsyslog_says_was_repeated_counts_so_often(listening, port):
    watched, header = listening(), "<190>Mar  5 12:00:00 web1 nginx: "
    send(port, f"{header}{hit()}{header}message repeated 9 times: [ {hit().strip()}]\n".encode())
    assert table(watched.reaches(10), "source") == [("web1", 10)]


def test_it_needs_a_watch_and_a_free_port(port):
    with pytest.raises(UsageError, match="`watch` or `serve`"):
        batch("syslog://:5514")
    with socket.create_server(("127.0.0.1", port)):
        done = installed("watch", f"syslog://:{port}", "--output", "json")
    assert done.returncode == 1 and "address already in use" in done.stderr


@pytest.mark.thorough
def test_nginx_sends_to_it_and_through_rsyslog(listening, port, server, tmp_path):
    watched, [relay] = listening(), free_ports(1)
    (tmp_path / "rsyslog.conf").write_text(
        f'module(load="imudp")\ninput(type="imudp" address="127.0.0.1" port="{relay}")\n'
        f'module(load="imtcp")\ninput(type="imtcp" address="127.0.0.1" port="{relay}")\n'
        f"local7.* @@127.0.0.1:{port}\nlocal7.* @@(o)127.0.0.1:{port};RSYSLOG_SyslogProtocol23Format\n"
    )
    words = [program("rsyslogd"), "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid"]
    with subprocess.Popen(words) as rsyslog:
        try:
            assert wait_until(lambda: is_listening(relay))
            server.nginx(
                "log_format custom '$remote_addr';"
                + "".join(f"access_log syslog:server=127.0.0.1:{each};" for each in (port, relay))
            )
            for number in range(100):
                server.send(b"GET /%d HTTP/1.1" % number)
            report = watched.reaches(300)
        finally:
            rsyslog.kill()
    assert len(table(report, "source")) == 1 and "gaps" not in report and not report["lines"]["rejected"]


@pytest.mark.thorough
def test_every_datagram_is_counted_or_in_the_gap(listening, port):
    watched = listening()
    children = subprocess.run(["pgrep", "-P", str(watched.process.pid)], capture_output=True, check=True).stdout
    os.kill(int(children), signal.SIGSTOP)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for line in traffic(0, 120_000).splitlines():
            sender.sendto(f"<190>Mar  5 12:00:00 web1 nginx: {line}".encode(), ("127.0.0.1", port))
    os.kill(int(children), signal.SIGCONT)
    [gap] = watched.shows(lambda report: report.get("gaps"))["gaps"]
    watched.reaches(120_000 - int(gap["reason"].split()[3].replace(",", "")))


@pytest.mark.thorough
def test_long_and_cut_messages_are_gaps_and_senders_past_the_limit_wait(listening, port):
    watched, message = listening(), f"<190>Mar  5 12:00:00 web1 nginx: {hit()}".encode()
    send(port, counted(b"<1>" + b"x" * 1_000_000) + message + counted(message)[:-9])
    assert (
        len(watched.shows(lambda report: len(report.get("gaps", ())) == 2 and report["totals"].get("pv"))["gaps"]) == 2
    )
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(listener.MOST_CONNECTIONS)]
    watched.notes("must wait")
    send(port, message)
    for connection in idle:
        connection.close()
    watched.reaches(2)


@pytest.mark.thorough
def test_a_restart_is_a_gap_in_a_store_and_frees_the_port(listening, port, tmp_path):
    watched = listening("--store", tmp_path / "store")
    send(port, traffic(0, 5).encode())
    assert "gaps" not in watched.reaches(5)
    watched.stop()
    assert wait_until(lambda: not is_listening(port))
    assert "not listening" in listening("--store", tmp_path / "store").reaches(5)["gaps"][0]["reason"]
