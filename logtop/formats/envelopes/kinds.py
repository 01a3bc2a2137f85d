"""The envelopes, as data. Their regexes suit both Python and Polars."""

from dataclasses import dataclass

from logtop.formats.text import COLOUR_CODE
from logtop.formats.values.shapes import BSD_TIME, IPV4


@dataclass(frozen=True)
class Prefix:
    """Text before each line. Its pattern may have the groups `source`, `container`, `time`, `stream` and `partial`."""

    name: str
    pattern: str
    #: No layout begins like this, so one such line proves the envelope. Any other prefix must be on nearly every line.
    is_sure: bool = True


@dataclass(frozen=True)
class Wrapper:
    """A JSON object around each line. Keys within keys are joined by dots."""

    name: str
    line: str
    #: The source is the first of these that a line has, and then its container, if any.
    sources: tuple[str, ...]
    times: tuple[str, ...]
    container: str = "container_name"
    #: It cuts long lines into several objects.
    splits: bool = False


@dataclass(frozen=True)
class Quotes:
    """Double quotes around the whole line, as some servers and all spreadsheets put them."""

    name: str = "quotes"
    #: The second quote opens a field, is doubled, or ends the line. If it closed a field, the first opened that.
    pattern: str = r'^"[^"]+(?:[ =\t|]"[^ ].*|"".*)?"[,;\t]*$'


@dataclass(frozen=True)
class SeveralRequests:
    """Several requests on one line."""

    name: str = "several requests to a line"


@dataclass(frozen=True)
class Indented:
    """JSON whose records take many lines. Nothing stands around it."""

    #: How far each record's braces are indented.
    indent: int
    name: str = "indented JSON"


Layer = Prefix | Wrapper | Quotes | SeveralRequests | Indented

_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.,]{8,}(?:Z|[+-][0-9:]{4,5})"
_COLOUR = f"{COLOUR_CODE}*"
_TAG = r'[A-Za-z0-9_][^ :"]*: +'
_HOST = r"(?P<source>[A-Za-z0-9][A-Za-z0-9_.:-]*)"
_POD = r"[a-z][a-z0-9]*(?:[-.][a-z0-9]+)*"
_FILE = r'(?:[^ \t:"=|]*[._-](?:log|txt|out|json|gz)(?:[._-][0-9][0-9._-]*)?(?:\.gz)?|\.{0,2}/[^ \t:"=|]+)'

#: In the order that they are tried, again after each one is found.
PREFIXES = (
    Prefix(
        "syslog",
        r'<[0-9]{1,3}>1 (?P<time>[^ ]+) (?P<source>[^ ]+) (?:[^ ]+ ){3}(?:-|(?:\[(?:[^\]"]|"[^"]*")*\])+) ',
    ),
    Prefix("priority", r"<[0-9]{1,3}>"),
    Prefix("CRI", rf"(?P<time>{_ISO}) (?P<stream>std(?:out|err)) (?:F|(?P<partial>P))(?: |$)"),
    Prefix("syslog", rf"{BSD_TIME} (?:{_TAG}|{_HOST} {_TAG})"),
    Prefix("syslog", rf"(?P<time>{_ISO}) {_HOST} [A-Za-z0-9_./-]+\[[0-9]+\]: +"),
    Prefix("Heroku", rf"(?P<time>{_ISO}) (?:heroku|app)\[(?P<source>[\w.-]+)\]: "),
    Prefix("syslog", rf"(?P<time>{_ISO}) (?P<source>[A-Za-z][A-Za-z0-9_.-]*) [a-z][\w./-]*: ", is_sure=False),
    Prefix("syslog", r"[a-z][\w.-]*\[[0-9]+\]: "),
    Prefix("kubectl", r"\[pod/(?P<source>[^\] ]+)\] "),
    Prefix("grep", rf"(?P<source>{_FILE}):", is_sure=False),
    Prefix("grep -n", r"[0-9]{1,9}:", is_sure=False),
    Prefix("Compose", rf"{_COLOUR}(?P<source>[A-Za-z][A-Za-z0-9_.@-]*) +\|{_COLOUR} {_COLOUR}", is_sure=False),
    Prefix("timestamps", rf"(?P<time>{_ISO}) ", is_sure=False),
    Prefix("pdsh", f"(?P<source>[a-z][a-z0-9_.-]*|{IPV4}): ", is_sure=False),
    Prefix(
        "stern",
        rf"(?:{_COLOUR}{_POD}{_COLOUR} )?{_COLOUR}(?P<source>{_POD}){_COLOUR} "
        rf"{_COLOUR}(?P<container>[a-z][a-z0-9-]*){_COLOUR} ",
        is_sure=False,
    ),
)
#: What `grep -n` puts after a file's name.
LINE_NUMBER = Prefix("line numbers", r"[0-9]+:", is_sure=False)

WRAPPERS = (
    Wrapper("Docker", "log", ("kubernetes.pod_name", "attrs.tag", "attrs.name"), ("time",), splits=True),
    Wrapper("journald", "MESSAGE", ("_HOSTNAME",), ("__REALTIME_TIMESTAMP",), "CONTAINER_NAME", splits=True),
    Wrapper("Cloud Logging", "textPayload", ("resource.labels.pod_name",), ("timestamp",)),
    Wrapper("Loki", "line", ("labels.pod", "labels.instance", "labels.host"), ("timestamp",)),
    Wrapper(
        "log shipper",
        "message",
        ("kubernetes.pod.name", "kubernetes.pod_name", "logStreamName", "host.name", "hostname", "host"),
        ("@timestamp", "timestamp"),
    ),
)
