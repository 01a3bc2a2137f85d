"""The roles that the columns of a sample have been given so far, with the reasons and the doubts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import starmap

from logtop.formats.base import Explanation
from logtop.formats.inference.column import SampledColumn, ValueKind
from logtop.formats.values.names import DURATIONS, STAGES, Binding, binding_of, is_someone_elses

#: What the roles are called in messages.
_TITLES = {"utc_offset": "zone", "ip": "client", "url": "page", "bytes": "size", **dict.fromkeys(DURATIONS, "duration")}

#: Keys whose objects are about the request itself. A size under `request` is that of what the client sent.
_OF_THE_RESPONSE = {"res", "resp", "response", "http", "body", "headers"}
_OF_THE_REQUEST = {"req", "request", "url", "event", "timing", "duration", "latency", *_OF_THE_RESPONSE}
_NGINX_NAMES = re.compile(r"(?i)^(?:upstream|http_|remote_(?:addr|user)|body_bytes|time_(?:local|iso))")


@dataclass
class RoleAssignment:
    """Records which column plays which role, and why. `assignment[role]` gives its best column, or None.

    `is_a_line` says that the columns are those of a line of text, where their order is evidence too.
    """

    columns: Sequence[SampledColumn]
    is_a_line: bool
    #: For each role its columns, best first.
    roles: dict[str, list[SampledColumn]] = field(default_factory=dict)
    #: What some columns that have no role are, as nginx would name them.
    variables: dict[SampledColumn, str] = field(default_factory=dict)
    #: The roles that the user or the format's definition has decided. No evidence changes them.
    settled: set[str] = field(default_factory=set)
    #: The columns that add up to the duration, if it is logged in parts.
    stages: list[SampledColumn] = field(default_factory=list)
    _reasons: dict[str, str] = field(default_factory=dict)
    _doubts: dict[str, list[SampledColumn]] = field(default_factory=dict)

    def __getitem__(self, role: str) -> SampledColumn | None:
        return self.roles[role][0] if role in self.roles else None

    @property
    def height(self) -> int:
        """How many lines the sample has."""
        return max((len(column.cells) for column in self.columns), default=0)

    @property
    def has_duration(self) -> bool:
        """Whether the duration has been decided, or given to a column that has values."""
        return "duration" in self.settled or any(self.roles[role][0].filled for role in self.roles.keys() & DURATIONS)

    @property
    def has_nginx_names(self) -> bool:
        """Whether some column is labelled with the name of an nginx variable."""
        return any(_NGINX_NAMES.match(column.label) for column in self.columns if column.cells)

    def is_apart(self, column: SampledColumn, role: str) -> bool:
        """Whether its key is within an object that holds neither the status nor the page, as in `cache.size`."""
        anchors = list(filter(None, [self["status"], self["request"] or self["url"]]))
        own, anchors = (_OF_THE_RESPONSE, anchors[:1]) if role == "bytes" else (_OF_THE_REQUEST, anchors)
        own = own.union(*(anchor.label.lower().split(".") for anchor in anchors))
        return not own.issuperset(column.label.lower().split(".")[:-1])

    def give(self, role: str, column: SampledColumn, reason: str) -> None:
        """Adds a column to those that play a role. Columns with values go before those without."""
        self.roles.setdefault(role, []).append(column)
        self.roles[role].sort(key=lambda source: not source.filled)
        if self.roles[role][0] is column:
            self._reasons[role] = reason

    def settle(self, role: str, column: SampledColumn | None, reason: str) -> bool:
        """Gives a role for good, or with no column leaves it empty. False if it was settled before."""
        if role in self.settled:
            return False
        if column:
            self.give(role, column, reason)
        self.settled |= {*DURATIONS} if role in DURATIONS else {"url", "request"} if role == "request" else {role}
        self.settled |= {"request"} if role == "url" else set()
        return True

    def keep(self, role: str, columns: list[SampledColumn], reason: str = "") -> None:
        """Gives a role to these columns alone, and takes it from all others."""
        reason = reason or self._reasons[role]
        self.roles.pop(role, None)
        for column in columns:
            self.give(role, column, reason)

    def lacks(self, *roles: str) -> bool:
        """Whether these roles are all still open. A key that no line of the sample has does not fill its role."""
        is_filled = any(column.cells for role in roles for column in self.roles.get(role, ()))
        return not is_filled and self.settled.isdisjoint(roles)

    def doubt(self, role: str, candidates: list[SampledColumn]) -> None:
        """Records that a role may belong to one of these columns, so that the user is told."""
        if candidates:
            self._doubts[role] = candidates

    def doubts(self, role: str) -> bool:
        """Whether a doubt has been recorded about this role."""
        return role in self._doubts

    def unused(self, *kinds: ValueKind) -> list[SampledColumn]:
        """Lists the columns of these kinds that have no role yet."""
        taken = {*self.variables, *(column for columns in self.roles.values() for column in columns)}
        return [column for column in self.columns if column.kind in kinds and column not in taken]

    def free(self, *kinds: ValueKind, hint: str = "") -> list[SampledColumn]:
        """Lists the unused columns whose names do not rule a role out. With `hint`, a name must match that regex."""

        def is_open(label: str) -> bool:
            is_hinted = not hint or (self.is_a_line and len(label) <= 2) or re.search(hint, label, re.IGNORECASE)
            return bool(is_hinted) and not is_someone_elses(label)

        return [column for column in self.unused(*kinds) if is_open(column.label)]

    def beside(self, column: SampledColumn | None, step: int) -> SampledColumn | None:
        """Gives the column `step` places to the right, or None. Only a line of text has such an order."""
        if not column or not self.is_a_line:
            return None
        place = self.columns.index(column) + step
        return self.columns[place] if 0 <= place < len(self.columns) else None

    def binding(self) -> Binding:
        """Gives the names of the columns that each role and each dimension is read from."""
        roles = {role: [column.name for column in sources] for role, sources in self.roles.items()}
        if not self.stages:
            return binding_of(roles, (column.name for column in self.columns))
        del roles["duration_s"]
        summed = STAGES, tuple(column.name for column in self.stages)
        return (*binding_of(roles, (column.name for column in self.columns)), summed)

    def explanation(self, *options: str) -> Explanation:
        """Gives the reasons and the doubts for the user, with the options that would name this format."""
        reasons = tuple(
            (_TITLES.get(role, role), self.roles[role][0].name, reason)
            for role, reason in self._reasons.items()
            if self.roles[role][0].cells
        )
        return Explanation(options, reasons, tuple(starmap(self._sentence, self._doubts.items())))

    @staticmethod
    def _sentence(role: str, columns: list[SampledColumn]) -> str:
        candidates = " or ".join(f"{column.name} (as in {column.example.partition('?')[0]})" for column in columns[:4])
        flag = f"--field {'page' if role == 'url' else role}={columns[0].name if len(columns) == 1 else 'NAME'}"
        units = ", or the same with another unit: s, ms, us, ns" if role in DURATIONS else ""
        title = _TITLES.get(role, role)
        return f"The {title} could not be settled, and is left out. If it is {candidates}, give {flag}{units}"
