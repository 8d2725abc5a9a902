"""A processor clock that moves only when a test says so, and a candidate that moves it."""

import threading

from paced import Centroids

CLOCK = threading.local()


def now():
    return getattr(CLOCK, "seconds", 0)


def spin(seconds):
    CLOCK.seconds = now() + seconds


class Spinner(Centroids):
    """A candidate that takes known times: `seconds` for a fit, and 1 for a batch of queries."""

    def __init__(self, seconds=1):
        super().__init__()
        self.seconds = seconds

    def fit(self, dictionary, labels):
        spin(self.seconds)
        super().fit(dictionary, labels)

    def score(self, queries):
        spin(1)
        return super().score(queries)
