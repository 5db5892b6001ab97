"""A step's settings, which are read from the parameters of its function."""

import inspect
import re
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path, PurePath
from typing import Any

from . import _structs
from ._library import c_text
from ._step_call import Call

# In the order of pipeline_setting_kind_t.
_TYPES: dict[str, type] = {"float": float, "int": int, "bool": bool, "str": str, "Path": Path}
_BY_DEFAULT = ((bool, bool), (Integral, int), (Real, float), (str, str), (PurePath, Path))


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _type_of(parameter: inspect.Parameter) -> type | None:
    """An annotation is judged by its text, since a module may leave its annotations unevaluated."""
    note = parameter.annotation
    if note is parameter.empty:
        return next(
            (kind for base, kind in _BY_DEFAULT if isinstance(parameter.default, base)), None
        )
    text = note if isinstance(note, str) else inspect.formatannotation(note)
    name = re.fullmatch(r"(?:Optional\[)?(?:\w+\.)*(\w+)(?:\]| \| None)?", text)
    return _TYPES.get(name[1]) if name else None


class Setting:
    def __init__(self, parameter: inspect.Parameter) -> None:
        self.name, self._default = parameter.name, parameter.default
        self._required = parameter.default is parameter.empty
        kind = _type_of(parameter)
        if kind is None:
            raise TypeError(
                f"{self.name!r} is not among the inputs, so it is a setting, and needs a default "
                "or an annotation that is a float, an int, a bool, a str or a Path"
            )
        self._type, self._is_text = kind, kind in (str, Path)
        if self._default is None and not self._is_text:
            raise TypeError(f"the default of {self.name!r} must be a number, not None")

    def struct(self) -> _structs.Setting:
        kind = list(_TYPES.values()).index(self._type)
        struct = _structs.Setting(name=c_text(self.name), kind=kind, required=self._required)
        if not self._required and self._is_text:
            struct.default_text = c_text(self._default)
        elif not self._required:
            struct.default_number = self._default
        return struct

    def read(self, call: Call) -> Any:
        value = call.read(self.name, "text" if self._is_text else "number")
        return None if value == "" and self._default is None else self._type(value)
