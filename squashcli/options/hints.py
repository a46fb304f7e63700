"""The types of the public functions' keywords. numpy's scalars pass as Python's do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, SupportsFloat, SupportsIndex

from squashcli.reporting import Result


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


_Path = str | os.PathLike[str]
_Read = _Path | Result | ArrowStream
_Text = str | SupportsFloat  # a label or a code may be a number

Path = _Path | None
Input = _Read | Sequence[_Read] | None
Model = _Path | Result | None
Models = _Path | Result | Sequence[_Path | Result] | None
Text = _Text | None
Texts = _Text | Sequence[_Text] | None
Records = str | Mapping[str, str] | Sequence[str | Mapping[str, str]] | None
Whole = SupportsIndex | None
Wholes = SupportsIndex | Sequence[SupportsIndex] | str | None
Real = SupportsFloat | None
Reals = SupportsFloat | Sequence[SupportsFloat] | str | None
Flag = bool | SupportsFloat | None
