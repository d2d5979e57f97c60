"""Deciding for each row of a table."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.data.candidates import read_new_arms
from banditlab.data.reading.cells import simplified
from banditlab.data.reading.opening import open_source
from banditlab.data.reading.options import ReadingOptions
from banditlab.data.reading.selection import Selection
from banditlab.data.reading.sources import naming
from banditlab.data.reading.writing import arrow_table, write_table
from banditlab.data.typing.availability import Offers
from banditlab.data.typing.frames import columns_for, unseen_levels
from banditlab.errors import UsageError
from banditlab.loading import load_agent
from banditlab.offline.items import knows_arm_features, with_arms
from banditlab.offline.pairing import chunks
from banditlab.options import share, whole_number
from banditlab.threads import one_thread


def decide(
    agent: Any,
    rows: pd.DataFrame | str | Path,
    *,
    available: str | None = None,
    top: int = 0,
    greedy: bool = False,
    floor: float = 0.01,
    seed: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """An `action` and its `propensity` for each row of a table. The agent is left as it was.

    Args:
        agent: One from `fit` or from a table, or its file.
        rows: A table with the agent's columns. A DataFrame's index is kept.
        available: The column that lists each row's allowed arms.
        top: So many arms with the highest predicted reward are added as `top_1`, `top_2` and so on,
            with those predictions as `score_1`, `score_2` and so on.
        greedy: Whether to take the arm with the highest predicted reward, and not explore at all.
            The log that results cannot evaluate any other policy.
        floor: The share of play that is spread evenly over the allowed arms.
        seed: For the draws. Without it, every call makes its own.
        options: For reading a file, such as `separator`.
    """
    agent = table_agent(agent)
    table = NewRows(agent, rows, options, available)
    made = table.decisions(top, greedy, floor, seed)
    return (
        made.set_axis(rows.index[table.selection.keep]) if isinstance(rows, pd.DataFrame) else made
    )


def table_agent(agent: Any) -> Agent:
    if isinstance(agent, str | Path):
        agent = load_agent(agent)
    if not (isinstance(agent, Agent) and agent.encoder and agent.arm_names):
        raise UsageError(
            "this needs an agent that knows its columns and arms: one from fit or from a TableEnv, "
            "and not from a grouped table or a log whose candidates change"
        )
    return agent


def offering(agent: Agent, arms: Path, key: str, options: dict[str, Any]) -> Agent:
    """A copy that chooses among the arms of this table, which are named in its column `key`."""
    if not knows_arm_features(agent):
        raise UsageError("--arm-features needs an agent that was fitted with it")
    try:
        return with_arms(
            agent, *read_new_arms(arms, key, ReadingOptions.parse(options), agent.encoder)
        )
    except UsageError as error:
        error.add_note("The arms' names are read from the column that --action names.")
        raise


class NewRows:
    """A table that has an agent's columns, and no action yet."""

    def __init__(
        self, agent: Agent, table: object, options: dict[str, Any], available: str | None = None
    ) -> None:
        self.agent, self.arms, chosen = agent, agent.arm_names or [], ReadingOptions.parse(options)
        encoder = getattr(agent.encoder, "context", agent.encoder)
        names = [x.name for x in encoder.columns if x.name not in encoder.optional]
        chosen = chosen.model_copy(update={"missing": (*chosen.missing, *encoder.missing)})
        with naming(table):
            source = open_source(table, [*names, available] if available else names, chosen)
            self.selection = selection = Selection(source, chosen)
            with selection.numbering_rows():
                self._columns = columns_for(selection, encoder)
                self._allowed = np.broadcast_to(True, (len(selection), len(self.arms)))
                if available:
                    offers = Offers.read(available, next(selection.columns([available])), self.arms)
                    self._allowed = offers.masks(self.arms)
        for caution in unseen_levels(self._columns, encoder):
            warnings.warn(caution, stacklevel=3)

    def __len__(self) -> int:
        return len(self._columns)

    def contexts(self, rows: np.ndarray) -> Any:
        return self.agent.encoder.transform(self._columns.iloc[rows])

    def decisions(self, top: int, greedy: bool, floor: float, seed: int | None) -> pd.DataFrame:
        top, floor = min(whole_number("top", top, least=0), len(self.arms)), share("floor", floor)
        rng = np.random.default_rng(seed if seed is None else whole_number("seed", seed, least=0))
        arms, propensities = np.empty((len(self), 1 + top), int), np.empty(len(self))
        scores, decide = np.empty((len(self), top)), access.deciding(self.agent)
        if greedy and access.budget_of(self.agent):
            raise UsageError("greedy choices would ignore the agent's budget; leave greedy out")
        with one_thread(), tqdm(total=len(self), unit=" rows", unit_scale=True, delay=1) as bar:
            for at in chunks(np.arange(len(self)), self.agent.encoder):
                contexts, allowed = self.contexts(at), self._allowed[at]
                if top or greedy:
                    means = np.where(allowed, access.means(self.agent, contexts), -np.inf)
                    ranked = (-means).argsort(axis=1, kind="stable")[:, :top]
                    best = np.take_along_axis(means, ranked, axis=1)
                    is_allowed = best > -np.inf
                    arms[at, 1:], scores[at] = (
                        np.where(is_allowed, ranked, -1),
                        np.where(is_allowed, best, np.nan),
                    )
                if greedy:
                    arms[at, 0] = means.argmax(axis=1)
                    chances = np.eye(len(self.arms))[arms[at, 0]]
                else:
                    arms[at, 0], chances = decide(contexts, allowed, floor, rng.random(len(at)))
                propensities[at] = chances[np.arange(len(at)), arms[at, 0]]
                bar.update(len(at))
        names = [pd.Categorical.from_codes(codes, self.arms) for codes in arms.T]
        made: dict[str, Any] = {"action": names[0], "propensity": propensities}
        for place in range(1, top + 1):
            made |= {f"top_{place}": names[place], f"score_{place}": scores[:, place - 1]}
        return pd.DataFrame(made)

    def require_free(self, names: list[str]) -> None:
        for at, name in enumerate(names):
            if simplified(name) in map(simplified, [*self.selection.source.names, *names[:at]]):
                raise UsageError(
                    f"the table has a column {name!r} already; rename it, or name the new ones "
                    "with --action and --propensity"
                )

    def write(self, out: Path, added: pd.DataFrame) -> None:
        """Every column as it was given, and then these."""
        source = self.selection.source
        table = source.as_given().filter(pa.array(self.selection.keep))
        for name, column in zip(added, arrow_table(added).columns, strict=True):
            table = table.append_column(name, column)
        marks = source.separator or ",", self.selection.number_reader.mark
        write_table(out, table, *marks, private=True)
