"""Which reader a file goes to. Each format's library is imported only when it is needed."""

from crdask.readers.containers import read_variables
from crdask.readers.files import File
from crdask.readers.request import Parts, Request


def read_file(file: File, request: Request) -> Parts:
    file.check_is_data()
    from crdask.readers.idx import idx_variables, labels_beside
    from crdask.readers.npy import npz_variables

    if file.suffix == ".npz":
        return read_variables(file, npz_variables(file), request)
    labels = labels_beside(file)
    return read_variables(
        file, idx_variables(file) + (idx_variables(labels) if labels else []), request
    )
