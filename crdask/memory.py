"""How much memory this process may use."""

from collections.abc import Iterator
from pathlib import Path


def usable_memory() -> int:
    """Return the machine's memory in bytes, or less under a container's or batch system's limit."""
    import psutil

    limits = cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min([int(psutil.virtual_memory().total), *limits])


def cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """Yield the memory limit, in bytes, of each control group that contains this process.

    The file `membership` lists the process's groups, and `root` is where they are mounted. A batch
    system may set its limit on any of the groups between the process's own and the root.
    """
    if not membership.is_file():
        return
    for line in membership.read_text("utf-8").splitlines():
        _, controllers, group = line.split(":", 2)
        # Only version 1 of control groups names its controllers.
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for ancestor in (Path(group), *Path(group).parents):
            path = root / controllers / str(ancestor).lstrip("/") / name
            if path.is_file() and (text := path.read_text("utf-8").strip()).isdigit():
                yield int(text)
