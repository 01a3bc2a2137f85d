"""An error line becomes a message: what varies is taken out, and what says why stays."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, hit, printed

from logtop.errors import InputError
from logtop.formats.error_lines import error_lines_in
from logtop.formats.text import lines_of

NGINX = "2024/03/05 11:40:00 [error] 811#0: *6000 {}"
REQUEST = ', client: 10.1.1.7, server: shop.example, request: "GET /p?token=SECRET HTTP/1.1", host: "shop.example"'
APACHE = "[Tue Mar  5 11:40:00.123456 2024] [proxy:error] [pid 81:tid 1402] [client 10.1.1.7:5100] {}"
REFUSED = "connect() failed (111: Connection refused) while connecting to upstream"


def messages(*arguments):
    return json.loads(printed("errors", *arguments, "--output", "json"))["messages"]


@pytest.mark.parametrize(
    ("layout", "logged", "message"),
    [
        (NGINX + REQUEST, REFUSED, REFUSED),
        (NGINX + REQUEST, 'open() "/srv/a b" failed (2: No such file)', 'open() "…" failed (2: No such file)'),
        (NGINX + REQUEST, "connect() to [2001:db8::9]:443 failed (101: Down)", "connect() to … failed (101: Down)"),
        (NGINX + REQUEST, "connect() to unix:/run/php8.1.sock failed (2: No)", "connect() to … failed (2: No)"),
        (NGINX + REQUEST, 'client sent invalid header: "Cookie is a secret"', 'client sent invalid header: "…"'),
        (NGINX + REQUEST, 'open() "/x, client: 9.9.9.9 secret" failed', 'open() "…"'),
        (NGINX + REQUEST, 'open() "/a"secret"b" failed (2: No)', 'open() "…" failed (2: No)'),
        (NGINX + REQUEST, 'user "a"secret"b" was not found in "/etc/users"', "user … not found"),
        (APACHE, "AH01617: user bob smith: authentication failure", "AH01617: user …: authentication failure"),
        (APACHE, "bob:secret may not have: /a secret file", "… may not have: …"),
        (NGINX, "worker process 2314 exited on signal 9", "worker process … exited on signal 9"),
        (NGINX, "accept4() failed (24: Too many open files)", "accept4() failed (24: Too many open files)"),
        (
            NGINX + REQUEST,
            'FastCGI sent in stderr: "PHP message: PHP Warning:  No row for bob@example.com in /srv/v2/cart2.php on'
            ' line 3" while reading response header from upstream',
            "PHP Warning: No row for … in cart2.php on line 3",
        ),
        (
            APACHE,
            "(111)Connection refused: AH00957: attempt to connect to 10.0.0.9:80 failed, referer: http://a/?key=b",
            "(111)Connection refused: AH00957: attempt to connect to … failed",
        ),
        (APACHE, "AH01618: user hunter not found: /admin", "AH01618: user … not found: …"),
        (APACHE, "AH01071: Got error 'Primary script unknown'", "AH01071: Primary script unknown"),
        (APACHE, "order 5f3a9c-77 failed with password=hunter", "order … failed with …"),
        (
            "[Tue Mar 05 11:40:00 2024] [error] [client 10.1.1.7] {}",
            "File does not exist: /a",
            "File does not exist: …",
        ),
    ],
)
def test_what_varies_is_taken_out(layout, logged, message):
    found = error_lines_in(lines_of(f"{layout.format(logged)}\n".encode()))
    assert found.select("time", "level", "text").rows() == [(1_709_638_800, "error", message)]


def test_of_a_traceback_only_the_exception_counts(save):
    lines = (
        "Traceback (most recent call last):",
        '  File "/srv/a.py", line 3, in f',
        "    save()",
        "OSError: disk full",
    )
    found = messages(save("".join(APACHE.format(line) + "\n" for line in lines)))
    assert [each["text"] for each in found] == ["OSError: disk full"]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0")), st.sampled_from([NGINX, APACHE]))
def test_any_text_gives_one_short_message(text, layout):
    [message] = error_lines_in(lines_of(f"{layout.format('x' + text)}\n".encode()))["text"]
    assert len(message) < 250


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    "wrapped",
    [
        lambda line: line + "\r",
        lambda line: json.dumps({"log": line + "\n", "stream": "stderr", "time": "2024-03-05T11:40:00.1Z"}),
        lambda line: f"Mar  5 11:40:00 web1 nginx: {line}",
        lambda line: f"2024-03-05T11:40:00.123456789Z stderr F {line}",
        lambda line: f"2024-03-05T11:40:00.123456789Z {line}",
    ],
)
def test_envelopes_are_taken_off(save, wrapped):
    lines = [NGINX.format(REFUSED) + REQUEST] * 3 + [NGINX.format("signal process started")]
    found = messages(save("".join(f"{wrapped(line)}\n" for line in lines), "error.log"), "--tz", "+08:00")
    assert [(each["text"], each["count"]) for each in found] == [(REFUSED, 3), ("signal process started", 1)]
    assert found[0]["first"] == found[0]["last"] == "2024-03-05T03:40:00Z"


def test_an_access_log_is_refused_and_the_reverse(save):
    with pytest.raises(InputError, match="For an access log, use"):
        printed("errors", save(hit()))
    with pytest.raises(InputError, match="Give it to --error-log"):
        printed("batch", save(NGINX.format(REFUSED) + "\n"))
    assert printed("errors", save("")) == "There are no messages.\n"


def test_a_message_stays_text(save):
    shown = command("errors", save(NGINX.format("bad \x07\u202e thing") + "\n")).stdout
    assert r"bad \x07\u202e thing" in shown
