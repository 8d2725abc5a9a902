"""The commands, each of which parses its arguments, makes one call and prints the result."""

import os

# Apple's Accelerate reads this as it loads, and before macOS 15 has no other limit on its threads.
os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")


def main() -> None:
    """Run `crdask JOB ...`, which does the same as `python -m crdask.jobs.JOB ...`."""
    import sys
    from importlib import import_module

    import click

    from crdask.jobs.command_line import launch
    from crdask.version import __version__

    sys.path.insert(0, "")  # as `python -m` does, so that a user's own candidate is found
    names = (
        "sweep",
        "reduce",
        "compare",
        "status",
        "predict",
        "suggest",
        "audit",
        "export",
        "update",
    )
    commands = [import_module(f"crdask.jobs.{name}").command for name in names]
    group = click.Group("crdask", commands, help="Classify by collaborative representations.")
    launch(click.version_option(__version__)(group))
