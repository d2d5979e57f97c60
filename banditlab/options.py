"""Typed options: one declaration drives checking, `banditlab list` and the stored record."""

from collections.abc import Callable, Mapping
from copy import copy
from numbers import Integral, Real
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from banditlab.errors import UsageError, unknown


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
    )

    @property
    def idle(self) -> set[str]:
        """The options that change nothing, given the others."""
        return set()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check `values`, and name the first that is wrong in a `UsageError`."""
        if "render_mode" in values and values["render_mode"] is None:  # gymnasium.make passes it on
            values = {name: value for name, value in values.items() if name != "render_mode"}
        for name in values:
            if name not in cls.model_fields:
                raise UsageError(unknown("option", name, cls.model_fields))
        try:
            return cls(**values)
        except ValidationError as failure:
            error = failure.errors()[0]
            reason = error["msg"].removeprefix("Value error, ")
            if error["type"] == "tuple_type":
                reason = "it should be a list, in square brackets"
            if error["type"] == "missing":
                reason = f"the option {error['loc'][0]} is required"
            elif error["loc"]:
                name = str(error["loc"][0])
                reason = f"{name}={values.get(name)!r}: {reason[0].lower()}{reason[1:]}"
            raise UsageError(reason) from None


def as_list(given: Any) -> list[Any]:
    """One name, several, or `[a,b]` as it is typed in a SPEC."""
    if isinstance(given, str) and given[:1] + given[-1:] == "[]":  # a shell ate the quotes
        return [name.strip() for name in given[1:-1].split(",")]
    return np.atleast_1d(np.array(given, object)).tolist()


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise UsageError(f"{name} must be a share from 0 to 1, not {value!r}")
    return float(value)


OptionsType = TypeVar("OptionsType", bound=type[Options])


def with_defaults(**defaults: Any) -> Callable[[OptionsType], OptionsType]:
    """Give a subclass other defaults, keeping each option's bounds and description."""

    def change(cls: OptionsType) -> OptionsType:
        fields = cls.__pydantic_fields__
        for name, default in defaults.items():
            fields[name] = copy(fields[name])
            fields[name].default = default
        cls.model_rebuild(force=True)
        return cls

    return change
