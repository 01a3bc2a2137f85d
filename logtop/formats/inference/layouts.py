"""Infers a log_format for lines in no known format, or the names of a table's columns."""

import re
from collections import Counter
from dataclasses import replace

import polars as pl

from logtop.formats.base import Format
from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.clients import usual_place
from logtop.formats.inference.column import SampledColumn, ValueKind
from logtop.formats.inference.roles import Chosen, give_roles
from logtop.formats.inference.tokenizer import LayoutPart, columns_in, tokenize
from logtop.formats.splitting.cells import Cells, cells_of
from logtop.formats.splitting.layout import CLF_TIME, Layout
from logtop.formats.splitting.patterns import PatternFormat
from logtop.formats.splitting.tables import TableFormat
from logtop.formats.values.names import binding_of, role_of, roles_by_name
from logtop.formats.values.shapes import METHOD

COMMON = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
COMBINED = COMMON + ' "$http_referer" "$http_user_agent"'
#: nginx's variable for each role, where that is not the role's own name.
_VARIABLES = {
    "ip": "remote_addr",
    "url": "request_uri",
    "method": "request_method",
    "bytes": "body_bytes_sent",
    "referrer": "http_referer",
    "agent": "http_user_agent",
    "forwarded": "http_x_forwarded_for",
    "duration_s": "request_time",
    "duration": "duration_with_unit",
}
#: Columns with no role that are known by all their values.
_TELLTALES = {
    "server_protocol": r"^HTTP/[0-9.]+$",
    "scheme": r"^https?$",
    "ssl_protocol": r"^(?:TLS|SSL)v[0-9.]+$",
    "upstream_cache_status": r"^(?:HIT|MISS|BYPASS|EXPIRED|STALE|UPDATING|REVALIDATED)$",
    "request_id": r"^[0-9a-f]{32}$",
    "content_type": r"^(?:text|image|font|audio|video|application(?!/x-www-form))/[\w.+-]+(?:;.*)?$",
}
_SURELY_A_PORT = r"^[0-9.]+:[0-9]+$|:[0-9]{5}$"
_BARE_TARGET = rf"(?:{METHOD} )?/[^ ]*(?: HTTP/[0-9.]+)?|\w+://[^ ]+"
_ONLY_IN_TABLES = ",;\x01"
#: No log has more columns. Lines that seem to are broken ones, and a pattern for them would take minutes to match.
_MAX_COLUMNS = 200


def infer(lines: list[str], chosen: Chosen) -> tuple[Format | None, RoleAssignment]:
    """Gives a format for the lines, or None unless they prove to be requests, and the roles that their columns got."""
    if (separator := _table_separator(lines)) and (table := _table(lines, separator, chosen))[0]:
        return table
    parts = _with_whole_user(tokenize(lines))
    columns = columns_in(parts)
    assignment = _assign_roles(columns[:_MAX_COLUMNS], chosen)
    if len(columns) > _MAX_COLUMNS or not _is_about_requests(assignment):
        return None, assignment
    identity = assignment.beside(usual_place(assignment), 1)
    template = ""
    for part, following in zip(parts, [*parts[1:], ""], strict=True):
        if isinstance(part, str):
            template += part
        elif part is identity and part.kind is ValueKind.BLANK:
            template += "-"
        elif part is assignment["ip"] and part.share(":[0-9]+$") == 1 and part.share(_SURELY_A_PORT):
            template += "$remote_addr:$remote_port"  # or a port would pass for the end of an IPv6 address
        elif isinstance(following, str) and re.match(r"\w", following):
            template += f"${{{part.name}}}"
        else:
            template += f"${part.name}"
    bare = template.removeprefix("$host ")
    name = "combined" if bare.startswith(COMBINED) else "common" if bare == COMMON else "inferred"
    stock = next((template[: -len(bare)] + stock for stock in (COMBINED, COMMON) if bare.startswith(stock)), None)
    format = replace(PatternFormat.of(name, Layout.parse(template)), beginning=Layout.parse(stock) if stock else None)
    if format.layout and 10 * sum(line.count("|") > template.count("|") > 3 for line in lines) > len(lines):
        longer = PatternFormat.of(format.name, format.layout, may_go_on=True)
        format = replace(format, patterns=longer.patterns, plain_pattern=longer.plain_pattern)
    unseen = {column.name for column in assignment.columns if column.name.startswith("text_") and not column.filled}
    explanation = assignment.explanation("--format", template.replace("\\", "\\\\").replace("\t", "\\t"))
    return replace(format, provides=format.provides - unseen, explanation=explanation), assignment


def _assign_roles(columns: list[SampledColumn], chosen: Chosen) -> RoleAssignment:
    """Gives each column its role, and the name of a variable that says the same."""
    for place, column in enumerate(columns, 1):
        label = re.sub(r"\W", "_", column.label.lower()).strip("_")
        is_free_text = column.kind in (ValueKind.BLANK, ValueKind.TEXT) and not column.is_quoted
        column.name = f"{label}_field" if role_of(label) else label or f"{'text' if is_free_text else 'column'}_{place}"
    assignment = give_roles(columns, chosen, is_a_line=True)
    variables = dict(assignment.variables)
    for step, name in ((1, "remote_logname"), (2, "remote_user")):
        neighbour = assignment.beside(usual_place(assignment), step)
        if neighbour and not neighbour.label and neighbour.kind is not ValueKind.ADDRESS:
            variables[neighbour] = name
    after_agent = assignment.beside(assignment["agent"], 1)
    is_open = after_agent in assignment.free(ValueKind.BLANK) and assignment.lacks("forwarded") and assignment["ip"]
    if after_agent and is_open and after_agent.is_quoted and not after_agent.label:
        assignment.give("forwarded", after_agent, "it stands where nginx's main format has X-Forwarded-For")
    with_roles = {sources[0]: _variable_for(role, sources[0]) for role, sources in assignment.roles.items()}
    used = set(with_roles.values())
    for place, column in enumerate(columns, 1):
        if column in with_roles:
            column.name = with_roles[column]
            continue
        telltales = (name for name, pattern in _TELLTALES.items() if not column.label and column.share(pattern) == 1)
        variable = "http_cookie" if column.kind is ValueKind.COOKIES else variables.get(column)
        name = variable or next(telltales, column.name)
        column.name = f"{name}_{place}" if name in used else name
        used.add(column.name)
    return assignment


def _variable_for(role: str, column: SampledColumn) -> str:
    if role != "time":
        return _VARIABLES.get(role, role)
    spellings = {"time_local": f"^{CLF_TIME}$", "time_iso8601": "^[0-9-]{10}T", "msec": r"^[0-9]{10}\.[0-9]{3}$"}
    return next((name for name, pattern in spellings.items() if column.share(pattern) > 0.5), "time")


def _is_about_requests(assignment: RoleAssignment) -> bool:
    signs = sum(not assignment.lacks(*roles) for roles in (["time"], ["ip", "forwarded"], ["status"], ["method"]))
    if assignment["request"]:
        bare = [column for column in assignment.free(ValueKind.TEXT) if not column.is_quoted]
        return signs >= 1 and not any(column.share('^[^"]*(?:"[^"]*"[^"]*)*"[^"]*$') for column in bare)
    if assignment["url"]:
        return signs >= 2
    return signs >= 3 and not assignment.free(ValueKind.PATH, ValueKind.URL)


def _with_whole_user(parts: list[LayoutPart]) -> list[LayoutPart]:
    """Joins a user name with spaces into one column. In a line or two, its words look like further columns."""
    places = [place for place, part in enumerate(parts) if isinstance(part, SampledColumn)]
    columns = columns_in(parts)
    time = next((place for place, column in enumerate(columns) if column.kind is ValueKind.TIME), 0)
    kinds = [column.kind for column in columns[:time]]
    if time < 4 or len(columns[0].cells) > 2 or kinds[:3] != [ValueKind.ADDRESS, ValueKind.BLANK, ValueKind.TEXT]:
        return parts
    return [*parts[: places[2] + 1], " [", *parts[places[time] :]] if parts[places[time] - 1] == "[" else parts


def _table_separator(lines: list[str]) -> str | None:
    """Finds the separator of rows whose cells are quoted only where needed, which no log_format can describe."""
    for separator in (*_ONLY_IN_TABLES, "\t", "|"):
        if sum(line.count(separator) >= 2 for line in lines) > 0.8 * len(lines):
            rows = [cells_of(line, separator) for line in lines[:: len(lines) // 8 + 1]]
            has_bare_cells = any(re.fullmatch(_BARE_TARGET, cell.strip()) for row in rows for cell in row)
            is_exported = separator in _ONLY_IN_TABLES or any(
                "\\N" in line or f'""{separator}' in line.replace(f'{separator}""', "") for line in lines
            )
            is_even = sum(len(row) == len(rows[0]) for row in rows) > 0.6 * len(rows)
            is_a_line = any(re.search(r'^ ?\w+=|" |\] ', cell) for cell in rows[0])
            if has_bare_cells and is_exported and is_even and not is_a_line:
                return separator
    return None


def _table(lines: list[str], separator: str, chosen: Chosen) -> tuple[Format | None, RoleAssignment]:
    assignment = _assign_roles(table_columns(lines, separator), chosen)
    if not _is_about_requests(assignment):
        return None, assignment
    names = [column.name for column in assignment.columns]
    format = TableFormat.of(separator, names, binding_of(roles_by_name(names), names))
    return replace(
        format, has_header=False, explanation=assignment.explanation("--columns", ",".join(names))
    ), assignment


def table_columns(lines: list[str], separator: str, width: int = 0) -> list[SampledColumn]:
    """Of the rows that are `width` cells wide or less; by default, of those with the commonest width."""
    cells = Cells.of(pl.Series(lines, dtype=pl.String), separator, range(width or _MAX_COLUMNS))
    counts = cells.counts.tolist()
    commonest = width or Counter(counts).most_common(1)[0][0]
    rows = [row for row, count in enumerate(counts) if width or count == commonest]
    texts = (column.to_list() for column in cells.columns[:commonest])
    return [SampledColumn({row: (column[row] or "").strip() for row in rows}) for column in texts]
