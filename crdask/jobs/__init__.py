"""The commands, each of which parses its arguments, makes one call and prints the result."""

import os

# Apple's Accelerate reads this as it loads, and before macOS 15 has no other limit on its threads.
os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")


def main() -> None:
    """Run `crdask COMMAND ...`, which does the same as `python -m crdask.jobs.COMMAND ...`."""
    import sys

    from crdask.jobs.command_line import launch
    from crdask.jobs.group import crdask_command

    sys.path.insert(0, "")  # as `python -m` does, so that a user's own candidate is found
    launch(crdask_command)
