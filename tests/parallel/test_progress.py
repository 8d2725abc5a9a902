import io
import sys

from processes import wait_until

from crdask.parallel import progress


def test_progress_is_redrawn_while_nothing_finishes(monkeypatch):
    monkeypatch.setattr(progress, "TERMINAL_SECONDS", 0.05)
    monkeypatch.setattr(progress, "LOG_FILE_SECONDS", 0.05)
    monkeypatch.setattr(sys, "stderr", shown := io.StringIO())
    with progress.progress_bar(5, "chunks", quiet=False, name="scoring") as bar:
        bar.update(2)
        wait_until(lambda: shown.getvalue().count("2/5 chunks") >= 3, "three frames")
    with progress.stage("reducing", quiet=False):
        wait_until(lambda: shown.getvalue().count("reducing: 00:0") >= 3, "three frames")
    before = shown.getvalue()
    with (
        progress.progress_bar(5, "chunks", True, "scoring"),
        progress.stage("reducing", quiet=True),
    ):
        assert shown.getvalue() == before
