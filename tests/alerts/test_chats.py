"""What each chat service is sent, and how its answers are taken. No request leaves 127.0.0.1."""

import json
import subprocess
import time
from email.utils import formatdate
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter
from serving import lately
from support import LOGTOP, batch

from logtop.alerts.chats import chat_at
from logtop.alerts.destinations import destinations_of
from logtop.alerts.failures import DeliveryError, FailureKind

EVENT = {"state": "firing", "rule": "pv>1 over 1m", "text": "words 面", "command": "logtop batch x"}
MESSAGE = "logtop, firing: pv>1 over 1m\nwords 面\nlogtop batch x"
SLACK = "https://hooks.slack.com/services/T0/B0/s3cret"
DISCORD = "https://discord.com/api/webhooks/123/s3cret"
TEAMS = "https://prod-1.westeurope.logic.azure.com:443/workflows/ab/triggers/manual/paths/invoke?sig=s3cret"
FEISHU = "https://open.feishu.cn/open-apis/bot/v2/hook/s3cret"
WECOM = "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=s3cret"
DINGTALK = "https://oapi.dingtalk.com/robot/send?access_token=s3cret"
PASTED = [SLACK, DISCORD, TEAMS, FEISHU, WECOM, DINGTALK]
APPRISES = ["slack://T0/B0/s3cret", "discord://123/s3cret", "workflows://teams.example/ab/s3cret", "feishu://s3cret",
            "lark://s3cret", "wecombot://s3cret", "dingtalk://s3cret"]  # fmt: skip


@pytest.fixture(autouse=True)
def service(hook, monkeypatch):
    """The hook, which gets the requests for every host."""
    plain_send = HTTPAdapter.send

    def send(adapter, request, **options):
        local = request.copy()
        local.url = f"http://127.0.0.1:{hook.server_port}{request.path_url}"
        if "dingtalk" in request.url and hook.answer == "ok":
            hook.answer = '{"errcode":0,"errmsg":"ok"}'
        reply = plain_send(adapter, local, **options | {"proxies": {}})
        reply.url = request.url
        return reply

    monkeypatch.setattr(HTTPAdapter, "send", send)
    hook.answer = "ok"
    return hook


def send(url):
    destinations_of([url], [])[0].send(EVENT)


def strings(body):
    if isinstance(body, dict | list):
        return [text for each in (body.values() if isinstance(body, dict) else body) for text in strings(each)]
    return [body] if isinstance(body, str) else []


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://hooks.slack-gov.com/services/T0/B0/x", "Slack"),
        ("https://discord.com/api/webhooks/123/x/slack", "Slack"),
        ("https://discordapp.com/api/v10/webhooks/123/x?thread_id=7", "Discord"),
        ("https://a.b.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/a", "Teams"),
        ("https://shop.webhook.office.com/webhookb2/a@b/IncomingWebhook/c/d", "Teams"),
        ("https://open.larksuite.com/open-apis/bot/v2/hook/x", "Feishu"),
        ("http://relay.example:8080/wecom/cgi-bin/webhook/send/?key=x", "WeCom"),
        ("HTTPS://ding.example/robot/send?access_token=x", "DingTalk"),
        ("https://hooks.slack.com/triggers/T0/1/x", None),
        ("https://hooks.example/hooks.slack.com/x?next=/robot/send", None),
        ("https://hooks.example/api/webhooks/logtop/x", None),
        ("mailto://me:x@mail.example", None),
    ],
)
def test_a_service_is_known_by_its_url(url, name):
    assert getattr(chat_at(url), "name", None) == name


@pytest.mark.parametrize(
    ("url", "part"),
    [
        (SLACK, {"text": MESSAGE.replace(">", "&gt;"), "mrkdwn": False}),
        (DISCORD, {"content": f"```\n{MESSAGE}\n```", "allowed_mentions": {"parse": []}}),
        (FEISHU, {"msg_type": "text", "content": {"text": MESSAGE}}),
        (WECOM, {"msgtype": "text", "text": {"content": MESSAGE}}),
        (DINGTALK, {"msgtype": "text", "text": {"content": MESSAGE}}),
    ],
)
def test_a_pasted_url_gets_its_own_body(service, url, part):
    send(url)
    assert service.events[0].items() >= part.items()
    assert service.paths[0].startswith(urlsplit(url).path) and urlsplit(url).query in service.paths[0]


def test_teams_gets_an_adaptive_card(service):
    send(TEAMS)
    (attachment,) = service.events[0]["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert [block["inlines"][0]["text"] for block in attachment["content"]["body"]] == MESSAGE.split("\n")


@pytest.mark.parametrize(
    ("url", "answer", "kind"),
    [
        *((url, '{"code": 11232}', FailureKind.UNAVAILABLE) for url in (FEISHU, "feishu://s3cret", "lark://s3cret")),
        *((url, '{"errcode":93000,"errmsg":"s3cret"}', FailureKind.REFUSED) for url in (WECOM, "wecombot://s3cret")),
        *((url, '{"errcode":-1}', FailureKind.UNAVAILABLE) for url in (DINGTALK, "dingtalk://s3cret")),
        (DINGTALK, '{"status":1111,"punish":"deny"}', FailureKind.UNAVAILABLE),
        (TEAMS, "Microsoft Teams endpoint returned HTTP error 429 with ContextId", FailureKind.UNAVAILABLE),
    ],
)
def test_an_error_with_status_200_is_a_failure(service, url, answer, kind):
    service.answer = answer
    with pytest.raises(DeliveryError, match=r"answered with error -?\d+$") as failure:
        send(url)
    assert failure.value.kind == kind

    service.answer = '{"code":0,"errcode":0,"errmsg":"ok"}'
    send(url)


def test_any_other_webhook_may_answer_what_it_likes(service):
    service.answer = '{"code": 200, "errcode": 1}'
    send("https://hooks.example/x")
    assert service.events == [EVENT]


@pytest.mark.parametrize("url", [*PASTED, *APPRISES, "json://hooks.example/x"])
def test_a_429_is_one_request_and_its_wait_is_passed_on(service, url):
    service.statuses, service.headers = [429], {"Retry-After": "7.5"}
    with pytest.raises(DeliveryError) as failure:
        send(url)
    assert (failure.value.kind, failure.value.retry_after, len(service.paths)) == (FailureKind.UNAVAILABLE, 7.5, 1)


@pytest.mark.parametrize(("header", "seconds"), [(None, 600), ("soon", 0), ("nan", 0), ("-5", 0)])
def test_retry_after_may_be_a_date_or_nonsense(service, header, seconds):
    service.statuses, service.headers = [503], {"Retry-After": header or formatdate(time.time() + 600, usegmt=True)}
    with pytest.raises(DeliveryError) as failure:
        send(DISCORD)
    assert failure.value.retry_after == pytest.approx(seconds, rel=0.2)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("url", PASTED + APPRISES)
def test_log_text_stays_text_and_within_the_size(service, save, url):
    pages = ["/<!channel>@everyone<at/id=all>[a](http://evil.com/x)```*b*", "/" + "面" * 3000]
    batch(save("".join(lately(3, page) for page in pages)), "--alert", "pv>2 over 1m per page", "--notify", url)

    assert len(service.events) == 2
    for body in service.events:
        text = max(strings(body), key=len).removeprefix("```").removesuffix("```")
        assert len(text.encode()) < 2000
        assert not any(mark in text for mark in ("<", "@", "[", "`", "*", "http://e", "evil.com"))


def test_a_host_name_is_no_link_and_its_command_still_runs(service, save):
    log = save(lately(3, "/evil.com/index.html") + lately(1))
    batch(log, "--alert", "pv>2 over 1m per page", "--notify", WECOM)

    _, text, command = service.events[0]["text"]["content"].split("\n")
    assert "evil.com" not in text + command and "/evil.com/index.html" in text.replace("\u2060", "")
    shown = subprocess.check_output(command.replace("logtop", LOGTOP, 1) + " --output json", shell=True)
    assert json.loads(shown)["totals"]["pv"] == 3
