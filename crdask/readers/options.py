"""The flags that say how to read a user's files."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

PATH_FIELDS = ("label_file", "validation_label_file", "test_label_file")


class ReadOptions(BaseModel):
    """Each field is a flag, and its description the flag's help."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    label: str | None = Field(
        default=None,
        description="The column or variable that holds the labels. "
        "A column may also be given by its number from 1, or as 'first' or 'last'.",
    )
    features: str | None = Field(default=None, description="The variable that holds the samples.")
    label_file: str | None = Field(default=None, description="A separate file of training labels.")
    validation_label: str | None = Field(
        default=None, description="The validation labels' column or variable, if not --label."
    )
    validation_features: str | None = Field(
        default=None, description="The validation samples' variable, if not --features."
    )
    validation_label_file: str | None = Field(
        default=None, description="A separate file of validation labels."
    )
    test_label: str | None = Field(
        default=None, description="The test labels' column or variable, if not --label."
    )
    test_features: str | None = Field(
        default=None, description="The test samples' variable, if not --features."
    )
    test_label_file: str | None = Field(default=None, description="A separate file of test labels.")
    orientation: Literal["auto", "rows", "columns"] = Field(
        default="auto",
        description="Whether samples are a table's rows or its columns, and run along an array's "
        "first axis or its last. For arrays, the number of labels settles it.",
    )
    ignore: tuple[str, ...] = Field(
        default=(), description="A column that is not a feature: a name, a number or a glob."
    )
    keep: tuple[str, ...] = Field(
        default=(),
        description="A column that is a feature although it looks like an ID or tells the label: "
        "a name, a number or a glob. The label's column keeps labels that look alike apart.",
    )
    id: str | None = Field(
        default=None, description="The column or variable that names each sample."
    )
    group: str | None = Field(
        default=None,
        description="The column or variable that names each sample's subject, whose samples stay "
        "on one side of every split, or 'none'. For images: name, folder or path.",
    )
    group_pattern: str | None = Field(
        default=None,
        description="A regular expression whose first parentheses pick the subject out of the "
        "--group value, the ID or the file name: '^(.+)_' takes 309 from 309_1.",
    )
    impute: bool = Field(
        default=False, description="Fill a table's empty cells from the training samples alone."
    )
    header: Literal["auto", "yes", "no"] = Field(
        default="auto", description="Whether a table's first row names its columns."
    )
    separator: str | None = Field(
        default=None, description="The character between a table's cells, or 'tab' or 'space'."
    )
    decimal: Literal["auto", "point", "comma"] = Field(
        default="auto", description="A table's decimal mark."
    )
    encoding: str | None = Field(
        default=None, description="A text file's encoding, such as cp1251."
    )
    sheet: str | None = Field(
        default=None, description="The workbook's sheet that holds the table."
    )
    exclude: tuple[str, ...] = Field(
        default=(), description="A glob of files or folders to leave out of an image folder."
    )
    unlabelled: tuple[str, ...] = Field(
        default=(),
        description="A value in a scene's map that marks pixels with no class, or 'none'. "
        "By default it is whichever of 0, 255, -1 and the no-data value the map holds.",
    )
    resize: str | None = Field(
        default=None, description="Resize images to HEIGHTxWIDTH, such as 32x28."
    )
    image_shape: str | None = Field(
        default=None, description="Flat rows are images of HEIGHTxWIDTH or HEIGHTxWIDTHxCHANNELS."
    )
    label_pattern: str | None = Field(
        default=None,
        description="A regular expression whose first parentheses pick the label out of the file "
        "name or ID.",
    )
    size_limit: int | None = Field(
        default=None,
        gt=0,
        description="The most megabytes that one input may unpack to in memory; 4000 if not given.",
    )

    @field_validator("ignore", "keep", "exclude", "unlabelled", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return (value,) if isinstance(value, str | int) else value

    @field_validator("resize")
    @classmethod
    def _height_by_width(cls, value: str | None) -> str | None:
        if value is None:
            return None
        size = re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×,]\s*([1-9]\d*))?\s*", value)
        if not size:
            raise ValueError(f"{value!r} is not a size; write HEIGHTxWIDTH, such as 32x28")
        return f"{size[1]}x{size[2] or size[1]}"

    @field_validator("image_shape")
    @classmethod
    def _with_channels(cls, value: str | None) -> str | None:
        sides = re.split(r"\s*[xX×,]\s*", (value or "").strip())
        if value is not None and not re.fullmatch(r"[1-9]\d*(x[1-9]\d*){1,2}", "x".join(sides)):
            raise ValueError(f"{value!r} is not a shape; write it as 28x28 or 32x32x3")
        return value and "x".join(sides[:2] if sides[2:] == ["1"] else sides)

    @field_validator("group_pattern", "label_pattern")
    @classmethod
    def _regular_expression(cls, value: str | None) -> str | None:
        try:
            re.compile(value or "")
        except re.error as error:
            raise ValueError(f"{value!r} is not a regular expression: {error}") from error
        return value
