"""A user's own candidate, whose pace a test controls without using the processor."""

import os
import signal
import time
from pathlib import Path

import numpy as np


class Centroids:
    """While the file that $BRAKE names exists, each call sleeps and signs it with its process."""

    def __init__(self, power=2):
        self.power = power

    def fit(self, dictionary, labels):
        self.centres = np.array([dictionary[labels == k].mean(axis=0) for k in np.unique(labels)])

    def score(self, queries):
        if brake := os.environ.get("BRAKE"):
            _brake(Path(brake))
        return (np.abs(queries[:, None] - self.centres) ** self.power).sum(axis=2)


def _brake(path):
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:
        return
    os.write(descriptor, f"{os.getpid()}\n".encode())
    os.close(descriptor)
    time.sleep(float(os.environ.get("BRAKE_SECONDS", 0.1)))


class Fatal(Centroids):
    """Ends its worker as the kernel does when memory runs out."""

    def score(self, queries):
        os.kill(os.getpid(), signal.SIGKILL)
