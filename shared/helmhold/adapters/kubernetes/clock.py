"""The API server's time, which is the only clock that a deadline is set or judged by."""

import threading
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


class ServerClock:
    """Follows the Date header of the API server's responses.

    The header has whole seconds. Within that second the local clock is as good a guess as any, so a machine whose
    clock is right keeps its precision, and any other is right to within a second.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ahead_of_monotonic = time.time() - time.monotonic()
        self.is_set = False

    def hear(self, date: str, sent: float, received: float) -> None:
        """The server wrote the header between two readings of the monotonic clock."""
        try:
            second = parsedate_to_datetime(date).timestamp()
        except ValueError:
            return
        least, most = second - received, second + 1 - sent
        with self._lock:
            self._ahead_of_monotonic = min(max(self._ahead_of_monotonic, least), most)
            self.is_set = True

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.monotonic() + self._ahead_of_monotonic, UTC)
