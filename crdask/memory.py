"""How much memory this process may use."""

from collections.abc import Iterator
from pathlib import Path


def usable_memory() -> int:
    """The machine's memory, or less under a container's or a batch system's limit."""
    import psutil

    limits = cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min([int(psutil.virtual_memory().total), *limits])


def cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """A batch system sets its limit on one of the groups between the process's own and the root."""
    for line in membership.read_text("utf-8").splitlines() if membership.is_file() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for above in (Path(group), *Path(group).parents):
            path = root / controllers / str(above).lstrip("/") / name
            if path.is_file() and (text := path.read_text("utf-8").strip()).isdigit():
                yield int(text)
