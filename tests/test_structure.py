"""Rules of the design that the import linter cannot state."""

import ast
import re
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "crdask"
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted(PACKAGE.rglob("*.py"))
}
# The attributes of a schema that say whether a sample is an image, a pixel or a signal.
KIND_ATTRIBUTES = ("image_shape", "scene", "signal")
# What the samples are; reading and viewing them; the options; drawing and writing for people.
MAY_READ_THEM = ("data/", "readers/", "views/", "config/", "report/", "outputs/")


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for file, source in SOURCES.items():
        for name in re.findall(r"^ *class (\w+)(?:\(|:$|: )", source, re.MULTILINE):
            files[name].append(file)
    assert files["SampleSet"] == ["data/sample_set.py"]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def reads_of_the_kind(source):
    """Return the expressions that read such an attribute, other than a flag of the same name."""
    if not re.search(rf"\.({'|'.join(KIND_ATTRIBUTES)})\b", source):
        return []
    return [
        ast.unparse(node)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute)
        and node.attr in KIND_ATTRIBUTES
        and ast.unparse(node.value) not in ("job", "options", "signal")
    ]


def test_other_code_asks_the_kind_and_never_what_shape_a_sample_has():
    assert "schema.scene" in reads_of_the_kind(SOURCES["data/kinds/__init__.py"])
    others = [file for file in SOURCES if not file.startswith(MAY_READ_THEM)]
    assert [(file, read) for file in others for read in reads_of_the_kind(SOURCES[file])] == []
