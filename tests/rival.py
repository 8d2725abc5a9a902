"""Lock each folder named once the file `go` appears, and hold it until `stop` does."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crdask.errors import InputError
from crdask.files import open_folder


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.02)


def with_slow_writes(folder):
    """Writes take longer than rivals differ in their timing, so that they really do collide."""

    class Slow(type(folder)):
        def put(self, key, content):
            time.sleep(0.4)
            super().put(key, content)

    return Slow(folder.location)


def contend(location):
    folder = with_slow_writes(open_folder(location))
    os.write(1, f"ready {folder}\n".encode())
    await_file("go")
    try:
        with folder.locked():
            os.write(1, f"won {folder}\n".encode())
            await_file("stop")
    except InputError:
        os.write(1, f"refused {folder}\n".encode())
    except Exception as error:
        os.write(1, f"failed {error!r}\n".encode())  # now, since the pool tells only at its end
        raise


if __name__ == "__main__":
    with ThreadPoolExecutor(len(sys.argv)) as pool:
        list(pool.map(contend, sys.argv[1:]))
