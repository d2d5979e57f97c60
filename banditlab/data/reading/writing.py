"""Writing a table that people will open in a spreadsheet."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from banditlab.data.reading.cells import Decimal, is_number
from banditlab.errors import UsageError
from banditlab.files import FORMULA_START, atomic

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_OTHER_FORMATS = ".xlsx .xls .ods .json .jsonl .ndjson .feather .arrow .zip .xz .7z .tar .parquet"
_OTHER_FORMATS += " .html .xml .pdf .db .pkl"


def table_format(path: Path) -> tuple[str, str | None]:
    """The ending that tells the format, and the compression."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return suffix, None
    if codec := CODECS.get(suffix):
        suffix = Path(path.stem).suffix.lower()
    if suffix in _OTHER_FORMATS.split():
        raise UsageError(
            f"{path}: a table is written as CSV, TSV or Parquet. The first two may also end in "
            f"{', '.join(CODECS)}"
        )
    return suffix, codec


def write_table(
    path: Path,
    table: pd.DataFrame | pa.Table,
    separator: str = ",",
    decimal: Decimal = ".",
    private: bool = False,
) -> None:
    """As Parquet or as text, by the ending of `path`.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    suffix, codec = table_format(path)
    with atomic(path, private) as scratch:
        if suffix == ".parquet":
            pq.write_table(table if isinstance(table, pa.Table) else arrow_table(table), scratch)
            return
        if isinstance(table, pa.Table):
            names, columns = table.column_names, list(map(_series, table.columns))
        else:
            names, columns = list(map(str, table.columns)), [x for _, x in table.items()]
        with pa.output_stream(scratch, compression=codec) as stream:
            pd.DataFrame(dict(enumerate(map(_as_text, columns)))).to_csv(
                stream,
                sep="\t" if suffix == ".tsv" else separator,
                decimal=decimal,
                header=list(_as_text(pd.Series(names))),
                index=False,
                mode="wb",
                lineterminator="\r\n",  # with a bare \n, a cell that holds a \r would not be quoted
            )


def arrow_table(frame: pd.DataFrame) -> pa.Table:
    """A column whose cells have no type in common becomes text."""

    def array(column: pd.Series) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            return pa.array(column.map(_spelled, na_action="ignore"), pa.string(), from_pandas=True)

    return pa.table([array(column) for _, column in frame.items()], list(map(str, frame.columns)))


def _spelled(cell: Any) -> str:
    is_nested = isinstance(cell, dict | list | tuple)
    return json.dumps(cell, ensure_ascii=False, default=str) if is_nested else str(cell)


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        cells = column.to_pylist(maps_as_pydicts="lossy")
        return pd.Series(cells, dtype=object).map(_spelled, na_action="ignore")
    return column.to_pandas(integer_object_nulls=True)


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
