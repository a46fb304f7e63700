"""The types of the public functions' keywords. numpy's scalars pass as Python's do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import SupportsFloat, SupportsIndex

_Path = str | os.PathLike[str]
_Text = str | SupportsFloat  # a label or a code may be a number

Path = _Path | None
Paths = _Path | Sequence[_Path] | None
Input = Paths
Text = _Text | None
Texts = _Text | Sequence[_Text] | None
Records = str | Mapping[str, str] | Sequence[str | Mapping[str, str]] | None
Whole = SupportsIndex | None
Wholes = SupportsIndex | Sequence[SupportsIndex] | str | None
Real = SupportsFloat | None
Reals = SupportsFloat | Sequence[SupportsFloat] | str | None
Flag = bool | SupportsFloat | None
