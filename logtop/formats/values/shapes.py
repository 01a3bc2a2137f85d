"""What the values in a log look like, as regexes that suit both Python and Polars. None has a capturing group."""

from aggregators.columns.timestamps import ZONES

METHOD = (
    "(?:GET|POST|HEAD|PUT|DELETE|OPTIONS|PATCH|CONNECT|TRACE|PROPFIND|PROPPATCH|MKCOL|REPORT|COPY|MOVE|LOCK|UNLOCK|PRI)"
)
IPV4 = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
IPV6 = r"[0-9A-Fa-f:]*(?:::|(?::[0-9A-Fa-f]{1,4}){6}:)[0-9A-Fa-f:.]*(?:%[0-9A-Za-z]+)?"
#: Perhaps with a port.
ADDRESS = rf"(?:{IPV4}|\[{IPV6}\])(?::[0-9]+)?|{IPV6}"
#: A host name by its last part, which the dotted names of loggers and of users do not share.
KNOWN_DOMAIN = (
    r"(?:^localhost|^www\..*|\.(?:com|net|org|edu|gov|mil|int|info|biz|app|dev|xyz|top|site|shop|store|online|cloud"
    r"|tech|blog|club|vip|pro|example|test|local|localhost|internal|lan|corp|home|[a-z]{2}))\.?(?::[0-9]+)?$"
)
#: nginx's separators between the upstreams that one request was tried on.
LIST_SEPARATOR = "(?:, ?| : )"

CLOCK = r"[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?"
#: Names that several zones go by.
UNCLEAR_ZONE = "(?:CST|IST|AST|GST|SST|AMT)"
_OFFSET = "(?:GMT|UTC)?[+-][0-9]{2}:?[0-9]{2}"
_ZONE = rf"(?: ?(?:{_OFFSET}(?: [A-Z0-9+-]{{3,5}} m=[+-][0-9.]+)?|{'|'.join(ZONES)}|{UNCLEAR_ZONE}))?"
#: A date and a time of day, as servers write them.
TIME = (
    r"(?:(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
    r"(?:[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[A-Z][a-z]{2})[-/. ][0-9]{1,4}|[A-Z][a-z]{2} [0-9]{1,2},? [0-9]{4})"
    r"(?:[T:_]|,? (?:- )?)"
    rf"{CLOCK}(?: [AP]M)?{_ZONE}|[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} +[0-9]{{1,2}} {CLOCK}(?: [A-Z]{{3,4}})? [0-9]{{4}})"
)
#: syslog's, which has no year.
BSD_TIME = r"[A-Z][a-z]{2} +[0-9]{1,2} [0-9:.]{8,}"

#: A cheap sign that a line may be a request: a method, or a status after its key, a quoted request or a path.
LIKE_A_REQUEST = (
    rf'(?:\b|\[0m){METHOD}\b|"(?i:[a-z_.-]*(?:status|code)[a-z_]*)\\?": ?\\?"?[0-9]{{3}}\b'
    r'|(?:\] "[^"]*"| /[^ ]*) [0-9]{3}(?: |$)'
)
#: nginx's and Apache's own messages, which quote requests that the access log has too.
ERROR_LINE = (
    r"[0-9]{4}/[0-9]{2}/[0-9]{2} [0-9:]{8} \[(?:debug|info|notice|warn|error|crit|alert|emerg)\] [0-9]+#"
    r"|\[[A-Z][a-z]{2} [A-Z][a-z]{2} +[0-9]+ [0-9:.]+ [0-9]{4}\] \[[a-z_0-9]*:?[a-z0-9]+\] "
)
