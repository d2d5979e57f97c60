"""Writing a table that people will open in a spreadsheet."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.cells import Decimal, is_number
from banditlab.files import FORMULA_START, atomic


def write_table(
    path: Path, table: pd.DataFrame, separator: str = ",", decimal: Decimal = "."
) -> None:
    """As Parquet or as text, by the ending of `path`.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with atomic(path) as scratch:
        if path.suffix == ".parquet":
            table.to_parquet(scratch, index=False)
            return
        safe = pd.DataFrame({i: _as_text(column) for i, (_, column) in enumerate(table.items())})
        safe.to_csv(
            scratch,
            sep="\t" if path.suffix == ".tsv" else separator,
            decimal=decimal,
            header=list(_as_text(pd.Series(map(str, table.columns)))),
            index=False,
            lineterminator="\r\n",  # with a bare \n, a cell that holds a \r would not be quoted
            compression="gzip" if path.suffix == ".gz" else None,
        )


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biufmM":
        return column
    text = pa.array(column.astype("string[pyarrow]"))
    may_run = pc.match_substring_regex(text, f"^{FORMULA_START}").fill_null(False).to_numpy(False)
    if not may_run.any():
        return column
    suspects = text.filter(may_run)
    may_run[may_run] = ~pc.or_(is_number(suspects, "."), is_number(suspects, ",")).to_numpy(False)
    column = column.astype("string[pyarrow]")
    return column.mask(may_run, "'" + column) if may_run.any() else column
