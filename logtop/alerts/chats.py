"""The chat services that logtop knows: each one's URLs, body, errors and rate."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from html import escape
from urllib.parse import urlsplit

from logtop.alerts.events import Event, title_of

#: At most so many messages in so many seconds.
Rate = tuple[int, float]
#: Discord takes 2,000 characters and WeCom 2,048 bytes. The others take more.
_MOST_BYTES = 1900
#: A dot that may make a host name, which chats turn into a link. These file endings are no top-level domains.
_HOST_DOT = re.compile(
    r"(?<=\w)\.(?=[^\W\d_]{2})(?!(?:log|gz|html?|php|aspx?|jsp|js|json|css|xml|txt|png|jpe?g|gif|svg|ico|pdf)\b)"
)
_WORD_JOINER = "\u2060"


@dataclass(frozen=True)
class Chat:
    """Describes how to post to one chat service.

    `pattern` is searched for in the host and path of a webhook URL. `schemes` are Apprise's URL schemes for it.
    """

    name: str
    pattern: str
    schemes: tuple[str, ...]
    #: Makes the JSON body that shows a text without any formatting.
    body: Callable[[str], object]
    rates: tuple[Rate, ...]
    #: A regex for the error code in the body of a 2xx response.
    error: str | None = None
    #: The error codes that mean "try again later".
    busy_codes: tuple[int, ...] = ()
    parameters: Mapping[str, str] = field(default_factory=dict)


def _slack_body(text: str) -> object:
    return {"text": escape(text, quote=False), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _discord_body(text: str) -> object:
    return {"content": f"```\n{text}\n```", "allowed_mentions": {"parse": []}}


def _teams_body(text: str) -> object:
    # Unlike a TextBlock, a TextRun is not read as Markdown.
    lines = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in text.split("\n")]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": lines, "msteams": {"width": "Full"}}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _feishu_body(text: str) -> object:
    return {"msg_type": "text", "content": {"text": text}}


def _msgtype_body(text: str) -> object:
    return {"msgtype": "text", "text": {"content": text}}


# Slack's own workflows take any JSON, and so get the event. Discord also takes Slack's body, at a path of its own.
_DISCORD = r"/api(/v\d+)?/webhooks/\d+/[^/]+"
_SLACK = rf"^hooks\.slack(-gov)?\.com/(?!triggers/|workflows/)|{_DISCORD}/slack$"
_TEAMS = (
    r"^[^/]+\.(webhook\.office(365)?\.(com|us)|logic\.azure\.\w+|(power|apps)platform(\.[\w-]+)+)/"
    r"|^outlook\.office(365)?\.com/webhook"
)
#: To an address that sends too often, DingTalk answers with a `status` and no `errcode`.
_CODE, _ERRCODE = (rf'"{name}"\s*:\s*"?(-?[1-9]\d*)' for name in ("code", "(?:errcode|status)"))
_CHATS = (
    Chat("Slack", _SLACK, ("slack",), _slack_body, ((1, 1),)),
    # Unless it is asked to wait, Discord reports success before it has saved the message.
    Chat("Discord", f"{_DISCORD}$", ("discord",), _discord_body, ((5, 2), (30, 60)), parameters={"wait": "true"}),
    Chat("Teams", _TEAMS, ("workflow", "workflows"), _teams_body, ((4, 1), (60, 30)), r"HTTP error (\d+)", (429,)),
    Chat("Feishu", "/open-apis/bot/v2/hook/", ("feishu", "lark"), _feishu_body, ((5, 1), (100, 60)), _CODE, (11232,)),
    Chat("WeCom", "/cgi-bin/webhook/send$", ("wecombot",), _msgtype_body, ((20, 60),), _ERRCODE, (-1, 45009, 45033)),
    Chat("DingTalk", "/robot/send$", ("dingtalk",), _msgtype_body, ((20, 60),), _ERRCODE, (-1, 1111, 130101, 410100)),
)


def chat_at(url: str) -> Chat | None:
    """Returns the chat service that a webhook URL or an Apprise URL belongs to, if any. Raises ValueError."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        return next((chat for chat in _CHATS if parts.scheme in chat.schemes), None)
    return next((chat for chat in _CHATS if re.search(chat.pattern, f"{parts.hostname}{parts.path.rstrip('/')}")), None)


def chat_message(event: Event) -> str:
    """Returns an event's title, text, link and command, short enough for every chat. No log text is clickable."""
    words = _HOST_DOT.sub(f".{_WORD_JOINER}", f"{title_of(event)}\n{event['text']}")
    # Log text comes only in a command's filters. A shell drops the empty quotes, inside other quotes too.
    start, where, filters = event["command"].partition(" --where")
    command = start + where + _HOST_DOT.sub(".''", filters)
    message = words.encode(errors="replace")[:_MOST_BYTES]
    # A link or a command that was cut would show other requests, so it is left out whole.
    for line in filter(None, (event.get("link"), command)):
        if len(longer := message + f"\n{line}".encode(errors="replace")) <= _MOST_BYTES:
            message = longer
    return message.decode(errors="ignore").rstrip()
