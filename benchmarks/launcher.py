"""Run a command, and record its seconds and peak memory: launcher.py RECORD COMMAND...

Linux counts a parent's memory towards the peak of its child. The harness therefore starts each
command through this small process, and not from its own, which may hold whole data sets.
"""

import os
import sys
import time
from pathlib import Path

MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

if __name__ == "__main__":
    record, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    Path(record).write_text(f"{seconds} {usage.ru_maxrss * MAXRSS_BYTES}")
    sys.exit(os.waitstatus_to_exitcode(status))
