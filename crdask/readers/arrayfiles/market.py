"""Matrix Market files."""

import io

from scipy.io import mminfo, mmread

from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File


def market_variables(file: File) -> list[Variable]:
    with file.reading("a Matrix Market file"):
        text = file.read()
        file.check_size(16 * mminfo(io.BytesIO(text))[2])
        return [Variable.holding(file, "matrix", mmread(io.BytesIO(text)))]
