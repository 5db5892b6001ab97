"""Files of one page or many."""

import operator
import os
from collections.abc import Iterator
from ctypes import byref, c_size_t, sizeof
from dataclasses import dataclass

import numpy as np

from . import _dlpack, _structs
from ._dlpack import Array
from ._errors import BadInputError, TarnError
from ._handle import Handle
from ._interrupts import drops_locals
from ._library import StrPath, c_text, check, create, library
from ._lifetime import Reference

FileLike = StrPath | bytes | bytearray | memoryview


class Document(Handle):
    """An open TIFF, PDF or other image file, from its path or its bytes. `len` counts its pages,
    and iterating gives them in order. Only the page that is being used is in memory.

    A PDF is refused without `allow_pdf`, and is drawn at `dpi`, by default 200.
    """

    @drops_locals
    def __init__(
        self, file: FileLike, *, allow_pdf: bool = False, dpi: float | None = None
    ) -> None:
        if dpi is not None and not dpi > 0:  # In C, 0 is the default.
            raise BadInputError(f"'dpi' must be a positive number, not {dpi}")
        options = byref(_structs.DocumentOptions(allow_pdf=bool(allow_pdf), dpi=dpi or 0))
        release = library.pipeline_document_close
        if isinstance(file, str | os.PathLike):
            try:
                self._pointer = create(
                    library.pipeline_document_open, c_text(file), options, release=release
                )
            except TarnError as error:
                raise type(error)(f"{os.fspath(file)!r}: {error}") from None
        else:
            data = file if isinstance(file, bytes) else memoryview(file).tobytes()
            arguments = data, c_size_t(len(data)), options
            self._pointer = create(
                library.pipeline_document_open_bytes, *arguments, release=release, borrowed=data
            )
        self._page_count: int = library.pipeline_document_page_count(self._pointer)

    def __len__(self) -> int:
        return self._page_count

    def __iter__(self) -> Iterator["Page"]:
        return map(self.page, range(1, len(self) + 1))

    def page(self, number: int) -> "Page":
        """Pages count from 1."""
        number = operator.index(number)
        if not 1 <= number <= len(self):
            raise BadInputError(f"there is no page {number}: the pages are 1 to {len(self)}")
        return Page(self, number)


@dataclass(frozen=True)
class Page:
    """An image input for a pipeline. It is decoded each time that it is used, so a bad page fails
    its own request and no other."""

    document: Document
    number: int

    @drops_locals
    def pixels(self) -> Array:
        """Upright RGB, height x width x 3. The array may outlive the document."""
        owner = Reference(library.pipeline_image_free)
        number, size = c_size_t(self.number), c_size_t(sizeof(_structs.Input))
        decode = library.pipeline_document_decode
        check(decode, self.document._held(), number, byref(owner.address), size)
        image = _structs.Input.from_address(owner.address.value or 0)
        shape, strides = (image.height, image.width, 3), (image.stride or 3 * image.width, 3, 1)
        return _dlpack.array_at(
            owner, image.data, np.dtype(np.uint8), shape, strides, on_device=False
        )
