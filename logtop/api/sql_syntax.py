"""Finds out from DuckDB's syntax tree of a query what that query needs of the table `requests`."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from logtop.errors import UsageError

if TYPE_CHECKING:
    import duckdb

TABLE = "requests"
_Node = dict[str, Any]


class Syntax:
    """One query. Raises UsageError if the text is something else, and DuckDB's own error if it is no SQL."""

    def __init__(self, text: str, database: "duckdb.DuckDBPyConnection") -> None:
        [(tree,)] = database.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
        kinds = [each.type.name for each in database.extract_statements(text)]
        if kinds not in (["SELECT"], ["MULTI"]):  # the second is a PIVOT, which has no tree
            raise UsageError(f"sql takes one query, as in: select page, count(*) from {TABLE} group by 1")
        nodes = list(_nodes(json.loads(tree)))
        tables = list(filter(_is_the_table, nodes))
        typed = [name for node in nodes for name in (*node.get("column_names", ()), *node.get("using_columns", ()))]
        #: The names that may be those of columns, as they were typed and in lower case. A parameter keeps its case.
        self.names = [
            *typed,
            *(re.sub(r"(?is)^.*?(?:query\.|$)", lambda start: start[0].lower(), each) for each in typed),
        ]
        parameters = {name[place:] for name in self.names if (place := name.find("query.")) >= 0}
        if len(set(map(str.lower, parameters))) < len(parameters):
            raise UsageError(
                "SQL cannot tell apart two parameters whose names differ only in case. Ask for each alone."
            )
        #: The names that the query gives to things of its own.
        self.aliases = {TABLE, *(node["alias"] for node in nodes if node.get("alias"))}
        own = {TABLE, *(table["alias"] for table in tables)}
        has_whole_rows = any(len(names := node.get("column_names", ())) == 1 and names[0] in own for node in nodes)
        #: It takes columns without naming them, or that cannot be ruled out.
        self.takes_every_column = not tables or has_whole_rows or any(map(_takes_unnamed_columns, nodes))
        #: It is sure to read the table only once.
        self.reads_once = len(tables) == 1 and not any(node.get("cte_map", {}).get("map") for node in nodes)


def _nodes(tree: object) -> Iterator[_Node]:
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)


def _is_the_table(node: _Node) -> bool:
    return node.get("type") == "BASE_TABLE" and node["table_name"].lower() == TABLE


def _sources(node: _Node) -> list[_Node]:
    """Lists what a FROM clause joins, without going into its subqueries."""
    sides = (node[side] for side in ("left", "right", "source") if node.get(side))
    return [node, *(each for side in sides for each in _sources(side))]


def _takes_unnamed_columns(node: _Node) -> bool:
    if node.get("type") != "SELECT_NODE" or not any(map(_is_the_table, sources := _sources(node["from_table"]))):
        return False
    own = _nodes([value for name, value in node.items() if name not in ("from_table", "cte_map")])
    is_odd = (
        each.get("ref_type") == "NATURAL" or each["type"] == "PIVOT" or each.get("column_name_alias")
        for each in sources
    )
    return any(is_odd) or any(each.get("class") in ("STAR", "POSITIONAL_REFERENCE") for each in own)
