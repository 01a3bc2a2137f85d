"""Roles that only a vendor's documentation explains. A cloud's log keeps its names in JSON, CSV or a query's result."""

import re

from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.column import ValueKind

_REASON = "by the vendor's definition"
#: The time that AWS's balancers took to pass a request on, waited for its answer, and took to pass that back.
_STAGES = (
    ("requestprocessingtime",),
    ("targetprocessingtime", "backendprocessingtime"),
    ("responseprocessingtime", "clientresponsetime"),
)
#: Azure's Application Gateway v2 and Front Door give `timeTaken` in seconds.
_IN_SECONDS = {"listenername", "serverresponselatency", "trackingreference", "socketip"}
#: Its Application Gateway v1 and App Service give whole milliseconds, as IIS does. CloudFront's has a fraction.
_IN_WHOLE_MILLISECONDS = {"sslenabled", "instanceid", "csuristem"}


def give_vendors(assignment: RoleAssignment) -> None:
    """Assigns the host and the duration in the logs of AWS and Azure, which are known by their column names."""
    # Log Analytics ends each name with its type, and leaves the columns of other logs empty.
    columns = {
        re.sub(r"^.*\.|_[sd]$|[\W_]", "", column.label.lower()): column
        for column in assignment.columns
        if column.filled
    }
    if (asked := columns.get("originalhost")) and "listenername" in columns:
        assignment.settle("host", asked, _REASON)
    if (taken := columns.get("timetaken")) and columns.keys() & (_IN_SECONDS | _IN_WHOLE_MILLISECONDS):
        is_in_seconds = taken.kind is ValueKind.DECIMAL or columns.keys() & _IN_SECONDS
        if taken.kind in (ValueKind.INTEGER, ValueKind.DECIMAL):
            assignment.settle("duration_s" if is_in_seconds else "duration_ms", taken, _REASON)
    stages = [columns[name] for names in _STAGES for name in names if name in columns]
    if len(stages) == len(_STAGES) and assignment.settle("duration_s", stages[0], "it and the two other stages add up"):
        assignment.stages = stages
