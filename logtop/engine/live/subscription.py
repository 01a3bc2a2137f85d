"""A question that a watch keeps answering."""

from collections.abc import Callable

from aggregators.query.query import Query
from aggregators.query.schema import Schema
from logtop.client.protocol import RecentStats
from logtop.engine.live.answers import Session
from logtop.engine.report import QueryResult

Question = Query | Callable[[Schema], Query]


class Subscription:
    """A standing query, or a way to make one for the log's schema. Only the service writes to it; anyone may read.

    It is answered whenever its figures may have changed, or else `every` so many seconds. `on_news` is called on
    the service's thread after each answer, and if it fails, after which it is answered no more. One that
    `is_on_screen` also gets `recent_stats`, and may first get an answer that is pending. So may one that
    `is_of_a_click`, and whole tables may then be pending. One that `is_patient` gets none while the watch is loading.
    """

    def __init__(
        self,
        query: Question,
        on_news: Callable[["Subscription"], object] = lambda subscription: None,
        every: float | None = None,
        *,
        is_on_screen: bool = False,
        is_of_a_click: bool = False,
        is_patient: bool = False,
        session: Session | None = None,
    ) -> None:
        self.query, self.on_news, self.every, self.session = query, on_news, every, session
        self.is_on_screen, self.is_of_a_click, self.is_patient = is_on_screen, is_of_a_click, is_patient
        self.report: QueryResult | None = None
        self.failure: Exception | None = None
        #: While a replay is under way: how much of it is done, and the query that it is for.
        self.progress: float | None = None
        self.asked = Query()
        #: The last minute of its selection.
        self.recent_stats = RecentStats()
        self.is_cancelled = False
        #: When its answer and its recent stats are next due, and the state of the watch that it last saw.
        self.due = self.recent_stats_due = 0.0
        #: When the replay behind its latest answer began, and the seconds that its last step took.
        self.begun, self.cost = 0.0, float("inf")
        self.seen: tuple[object, ...] = ()

    def cancel(self) -> None:
        """Stops further answers. Any thread may call it."""
        self.is_cancelled = True
