"""Makes a format from an nginx `log_format` or an Apache `LogFormat`, as it stands in the configuration."""

import json
import re
from dataclasses import replace

from logtop.errors import UsageError
from logtop.formats.base import Format
from logtop.formats.objects import leaves
from logtop.formats.splitting.jsonlines import JsonFormat
from logtop.formats.splitting.layout import Layout, Slot, Token, escape
from logtop.formats.splitting.patterns import PatternFormat
from logtop.formats.values.names import binding_of, dimension_name, provided_by, roles_by_name, stand_ins
from logtop.formats.values.secrets import is_credential
from logtop.formats.values.shapes import TIME

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NGINX_DIRECTIVE = re.compile(
    rf"(log_format\s+\S+\s+)?(?:escape=\w+\s+)?((?:(?:{_STRING})\s*(?:#.*\n\s*)*)+)(?:;(?s:.*))?"
)
_APACHE_DIRECTIVE = re.compile(
    r'(?:LogFormat\s+|CustomLog\s+\S+\s+)?"((?:[^"\\]|\\.)*)"(?:\s+[\w=!-]+)*', re.IGNORECASE
)
_APACHE_FIELD = re.compile(r"%[<>]?(?:!?\d{3}(?:,\d{3})*)?[<>]?(?:\{([^}]*)\})?(\^[A-Za-z]{2}|[A-Za-z%])")
_ONE_VARIABLE = r"\$\{?(\w+)\}?(?:\$(?:is_args|args|query_string))*"
#: Apache's letters as nginx's variables.
_APACHE_LETTERS = {
    "a": "client_ip", "h": "remote_addr", "A": "server_addr", "l": "remote_logname", "u": "remote_user",
    "r": "request", "m": "request_method", "U": "uri", "q": "query_string", "H": "server_protocol", "s": "status",
    "b": "body_bytes_sent", "B": "body_bytes_sent", "O": "bytes_sent", "I": "request_length", "S": "bytes_transferred",
    "D": "duration_us", "T": "duration_s", "v": "server_name", "V": "host", "p": "server_port", "P": "pid",
    "f": "request_filename", "k": "keepalive_requests", "L": "log_id", "R": "handler", "X": "connection_status",
}  # fmt: skip
_APACHE_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": "", "x": "", "c": "ssl_"}
_STRFTIME = {
    **dict.fromkeys("aAbBhpZ", "[A-Za-z]+"),
    **dict.fromkeys("FDTR", "[0-9:/-]+"),
    "z": "[+-][0-9]{4}",
    "e": " ?[0-9]+",
    "c": TIME,
}


def is_pasted(text: str) -> bool:
    """Whether the value of --format looks like a server's own format, and not like a name."""
    return "$" in text or "%" in text


def pasted_format(text: str) -> Format:
    """Makes the format for an nginx or Apache format given to --format. Raises UsageError if it cannot be read."""
    text = text.strip()
    is_nginx = text.startswith("log_format") or (re.search(r"\$\{?[a-z]", text) and not text.startswith("LogFormat"))
    if is_nginx:
        format = nginx_format(_nginx_template(text))
    else:
        text = re.sub(r"\\\r?\n\s*", "", text)
        directive = _APACHE_DIRECTIVE.fullmatch(text)
        format = apache_format(unescaped(directive[1] if directive else text))
    if format.provides == {"pv"}:
        raise UsageError("--format names no field. Paste the whole log_format or LogFormat, in single quotes.")
    return format


def nginx_format(template: str) -> Format:
    """Makes the format for a log_format, whose quotes and escapes from the configuration have been taken off."""
    return _json_template(template) or PatternFormat.of("nginx log_format", Layout.parse(template))


def apache_format(template: str) -> Format:
    """Makes the format for a LogFormat, whose quotes and escapes from the configuration have been taken off."""
    tokens, date_order = _apache_tokens(template)
    as_nginx = "".join(token if isinstance(token, str) else f"${token.variable}" for token in tokens)
    format = _json_template(as_nginx.replace("[$time_local]", "$time_local")) or PatternFormat.of("", Layout.of(tokens))
    return replace(format, name="Apache LogFormat", date_order=date_order)


def unescaped(text: str) -> str:
    """Undoes the backslash escapes of a server's configuration. An escaped newline is dropped."""
    return re.sub(r"""\\(["'\\tn])""", lambda match: {"t": "\t", "n": ""}.get(match[1], match[1]), text)


def _nginx_template(text: str) -> str:
    directive = _NGINX_DIRECTIVE.fullmatch(text)
    # Without its keyword, `"$a" "$b"` is a layout with quotes in it and not two strings.
    if directive and (directive[1] or text.startswith(("'", "escape=")) or text.endswith(";")):
        strings = re.findall(rf"{_STRING}|#.*\n", directive[2])
        return "".join(unescaped(string[1:-1]) for string in strings if not string.startswith("#"))
    if text.startswith("log_format"):
        if not (bare := re.fullmatch(r"log_format\s+\S+\s+([^\s'\"]+);", text)):
            raise UsageError("--format: this log_format has a quote that is not closed. Paste it up to its semicolon.")
        return bare[1]
    return unescaped(text)


def _json_template(template: str) -> JsonFormat | None:
    """Makes a JSON format if the log_format writes JSON, with each key in the role of its variable."""
    try:
        shape = json.loads(re.sub(r'("(?:[^"\\]|\\.)*")|(\$\w+)', lambda match: match[1] or f'"{match[2]}"', template))
    except ValueError:
        return None
    if not isinstance(shape, dict):
        return None
    paths = {".".join(path): path for path, _ in leaves(shape)}
    variables = {".".join(path): re.fullmatch(_ONE_VARIABLE, value) for path, value in leaves(shape)}
    keys = {variable[1]: key for key, variable in variables.items() if variable}
    roles = roles_by_name(key for key in paths if key not in keys.values())
    roles |= {role: [keys[name] for name in names] for role, names in roles_by_name(keys).items()}
    binding = dict(binding_of(roles, paths))
    for field, variable in stand_ins(keys):
        binding.setdefault(field, (keys[variable],))
    for variable, key in keys.items():
        if dimension_name(key) in binding and is_credential(variable):
            binding[variable] = binding.pop(dimension_name(key))  # keeps it known as a credential
    return JsonFormat(
        name="nginx log_format",
        binding=tuple(binding.items()),
        paths=tuple(paths.items()),
        provides=provided_by(binding),
        proof=(),
    )


def _apache_tokens(text: str) -> tuple[list[Token], str | None]:
    if "%>s" in text:  # the status that was sent, where %s is the one before a redirect
        text = re.sub(r"%<?s", "%{first_status}n", text)
    chunks = _APACHE_FIELD.split(text)
    tokens: list[Token] = [chunks[0]]
    date_order = None
    for argument, letter, literal in zip(chunks[1::3], chunks[2::3], chunks[3::3], strict=True):
        if letter == "t" and argument:
            pattern = _time_pattern(argument)
            if order := re.search(r"%D|%m.%[de]|%[de].%m", argument):
                date_order = "mdy" if order[0][1] in "Dm" else "dmy"
            match tokens[-2:]:
                case [Slot(variable="time", pattern=str(earlier)), str(between)] if len(between) <= 1:
                    tokens[-2:] = [Slot("time", earlier + escape(between) + pattern)]
                case _:
                    tokens.append(Slot("time", pattern))
        else:
            tokens += _apache_field(argument, letter)
        tokens.append(literal)
    return tokens, date_order


def _apache_field(argument: str | None, letter: str) -> list[Token]:
    if letter == "%":
        return ["%"]
    if letter == "t":
        return ["[", Slot("time_local"), "]"]
    if argument and letter == "T":
        return [Slot(f"duration_{argument}")]
    if argument and letter in ("a", "h"):
        return [Slot("peer_addr" if argument == "c" else _APACHE_LETTERS[letter])]
    if argument and letter in _APACHE_PREFIXES:
        return [Slot(_APACHE_PREFIXES[letter] + re.sub(r"\W", "_", argument.lower()))]
    if letter.startswith("^"):
        return [Slot("_")]
    if letter not in _APACHE_LETTERS:
        raise UsageError(f"--format: %{letter} is not a LogFormat field. Paste the line as it stands in the config.")
    return [Slot(_APACHE_LETTERS[letter])]


def _time_pattern(argument: str) -> str:
    argument = re.sub(r"^(?:begin|end):?", "", argument)
    if "%" not in argument:
        return "[0-9]+"
    parts = re.split(r"%(.)", argument)
    return "".join(f"(?:{_STRFTIME.get(part, '[0-9]+')})" if n % 2 else escape(part) for n, part in enumerate(parts))
