"""Checking a user's options against their class, and saying in plain words what is wrong."""

from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from crdask.errors import InputError, brief, unknown

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

ModelT = TypeVar("ModelT", bound=BaseModel)

# What a value must be, by pydantic's code for the error. The braces take the error's context.
_REQUIREMENTS = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "finite_number": "a finite number",
    "float_parsing": "a number",
    "float_type": "a number",
    "greater_than": "greater than {gt:,.15g}",
    "greater_than_equal": "at least {ge:,.15g}",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "less_than": "less than {lt:,.15g}",
    "less_than_equal": "at most {le:,.15g}",
    "literal_error": "{expected}",
    "missing": "a pair of names",
    "multiple_of": "a multiple of {multiple_of}",
    "string_too_short": "some text",
    "string_type": "text",
    "too_long": "a pair of names",
    "tuple_type": "a list",
}


class InvalidOptionError(InputError):
    """An option whose value is refused. A command uses the attributes to name the option's flag.

    Attributes
    ----------
    model
        The class that has the option.
    key
        The option's name.
    complaint
        The part of the message that follows that name.
    """

    model: type[BaseModel]
    key: str
    complaint: str


def validated(
    model: type[ModelT], options: dict[str, Any], where: str = "", kind: str = "option"
) -> ModelT:
    """Return a pydantic model built from a user's options.

    Parameters
    ----------
    model
        The class to build.
    options
        The values of its fields, by name or alias.
    where
        The start of any error message, which says where the options came from.
    kind
        What an error message calls a key that is not known.

    Raises
    ------
    InputError
        For the first key that is unknown, or else the first value that is invalid.
    """
    keys = [field.alias or name for name, field in model.model_fields.items()]
    for key in options:
        if key not in keys:
            problem = unknown(kind, key, keys) if keys else "it has no options"
            raise InputError(f"{where}{problem}")
    try:
        return model(**options)
    except ValidationError as error:
        details = error.errors()[0]
    if not details["loc"]:  # several options contradict each other
        raise InputError(f"{where}{details['ctx']['error']}")
    key = str(details["loc"][0])
    complaint = _complaint(details)
    refusal = InvalidOptionError(f"{where}{key} {complaint}")
    refusal.model = model
    refusal.key = key
    refusal.complaint = complaint
    raise refusal


def _complaint(details: "ErrorDetails") -> str:
    """Return what is wrong with a value, as a sentence that lacks the option's name."""
    value = brief(details["input"])
    context = details.get("ctx", {})
    if details["type"] == "value_error":  # one of crdask's own checks, which gives its reason
        return f"cannot be {value}: {context['error']}"
    if requirement := _REQUIREMENTS.get(details["type"]):
        return f"must be {requirement.format(**context)}, not {value}"
    return f"cannot be {value}"
