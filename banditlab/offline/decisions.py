"""Deciding for each row of a table, and writing the rows out again as the start of a log."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from banditlab.agents.access import inputs_of
from banditlab.agents.base import Agent
from banditlab.data.cells import simplified
from banditlab.data.opening import open_source
from banditlab.data.options import ReadingOptions
from banditlab.data.reader import TableReader
from banditlab.data.sources import naming
from banditlab.data.writing import write_table
from banditlab.errors import UsageError
from banditlab.loading import load_agent
from banditlab.offline.pairing import chunks
from banditlab.threads import one_thread


def table_agent(agent: Any) -> Agent:
    if isinstance(agent, str | Path):
        agent = load_agent(agent)
    if not (isinstance(agent, Agent) and agent.encoder and agent.arm_names):
        raise UsageError(
            "this needs an agent that knows its columns and arms: one from fit or from a TableEnv, "
            "and not from a grouped table"
        )
    return agent


class NewRows:
    """A table that has an agent's columns, and no action yet."""

    def __init__(self, agent: Agent, table: object, options: dict[str, Any]) -> None:
        self.encoder, chosen = agent.encoder, ReadingOptions.parse(options)
        names = [column.name for column in self.encoder.columns]
        chosen = chosen.model_copy(update={"missing": (*chosen.missing, *self.encoder.missing)})
        with naming(table):
            self.reader = reader = TableReader(open_source(table, names, chosen), chosen)
            with reader.numbering_rows():
                reader.choose_filled_rows()
                self._columns = reader.columns_for(self.encoder)

    def __len__(self) -> int:
        return len(self._columns)

    def contexts(self, rows: np.ndarray) -> Any:
        return self.encoder.transform(self._columns.iloc[rows])


def write_decisions(
    agent: Agent,
    rows: NewRows,
    out: Path,
    names: tuple[str, str],
    floor: float,
    seed: int | None,
) -> pd.Series:
    """`names` are those of the two new columns. It returns how often each arm was chosen."""
    for name in names:
        if simplified(name) in map(simplified, [*rows.reader.source.names, *set(names) - {name}]):
            raise UsageError(
                f"the table has a column {name!r} already; name the new ones with --action and "
                "--propensity"
            )
    arms, propensities = np.empty(len(rows), int), np.empty(len(rows))
    if seed is None:  # so that the same file gives the same draws, and another day's gives others
        first = rows.contexts(next(chunks(np.arange(len(rows)), agent.encoder)))
        contexts = [seen["context"] for seen in first] if isinstance(first, list) else first
        seed = zlib.crc32(np.array(contexts).tobytes())
    agent.reseed(seed)
    with one_thread(), tqdm(total=len(rows), unit=" rows", unit_scale=True, delay=1) as bar:
        for at in chunks(np.arange(len(rows)), agent.encoder):
            arms[at], propensities[at], _ = agent.decide(rows.contexts(at), floor=floor)
            bar.update(len(at))
    actions = pd.Series(
        pd.Categorical.from_codes(arms - inputs_of(agent).first_action, agent.arm_names)
    )
    table = rows.reader.as_given()
    table[names[0]], table[names[1]] = actions, propensities
    write_table(out, table, rows.reader.source.separator or ",", rows.reader.number_reader.mark)
    return actions.value_counts()
