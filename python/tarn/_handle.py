"""What the classes that stand for an object of the library's have in common."""

import copy
from typing import Any, ClassVar, NoReturn, TypeVar

from ._lifetime import Reference

Self = TypeVar("Self", bound="Shared")
Owner = TypeVar("Owner", bound="Handle")


class Shared:
    """A copy, shallow or deep, is one more user of the same object. It cannot leave the process."""

    # The attributes that a deep copy shares too.
    _shared: ClassVar[tuple[str, ...]]

    def __copy__(self: Self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self: Self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__copy__()
        for name in vars(self).keys() - self._shared:
            setattr(twin, name, copy.deepcopy(getattr(self, name), memo))
        return twin

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"cannot pickle a {type(self).__name__}, which belongs to this process; "
            "let each process make its own"
        )


class Handle(Shared):
    """An object that can be closed."""

    _shared: ClassVar[tuple[str, ...]] = ("_pointer",)
    _pointer: Reference | None = None

    def _held(self) -> Reference:
        """A call holds this until it returns, so another thread may close meanwhile."""
        pointer = self._pointer
        if pointer is None:
            raise ValueError(f"this {type(self).__name__} is closed")
        return pointer

    def close(self) -> None:
        """Frees what nothing else uses. Copies stay open, and calls under way on other threads
        finish first; later calls raise ValueError. Outputs stay valid."""
        self._pointer = None

    def __enter__(self: Owner) -> Owner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
