"""Files and DataFrames become tables of cells, and columns become numbers, labels and times."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import pandas as pd

type Data = str | PathLike[str] | pd.DataFrame | list[Any]
type Read = Mapping[str, Any] | None
