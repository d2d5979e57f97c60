"""A long table: a row for each candidate, and a column that groups the rows into rounds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from banditlab.data.candidates import CandidateEncoder
from banditlab.data.reading.cells import MISSING_LABELS, as_text
from banditlab.data.reading.options import Name, ReadingOptions
from banditlab.data.reading.selection import Selection, require_filled, require_named
from banditlab.data.reading.sources import Source
from banditlab.data.typing.encoded import Features
from banditlab.data.typing.inference import infer_features
from banditlab.data.typing.suspects import giving_away
from banditlab.errors import UsageError
from banditlab.limits import MOST_ARMS


class GroupOptions(ReadingOptions):
    group: Name
    """The column that says which round a row belongs to."""
    reward: Name = "reward"
    """The column of what each candidate pays."""


class Groups(NamedTuple):
    features: Features
    rewards: np.ndarray
    members: list[np.ndarray]
    """Each group's rows. Groups are in the order in which they first appear."""
    is_shared: np.ndarray
    """For each feature, whether it is part of the context."""
    encoder: CandidateEncoder


def load_groups(source: Source, options: GroupOptions) -> Groups:
    """A column that never varies within a group is context."""
    missing = options.spellings(MISSING_LABELS)
    table = Selection(source, options, [options.group, options.reward], missing)
    group, reward = table.targets.items()
    with table.numbering_rows():
        text = require_named(f"the group {group[0]!r}", as_text(group[1], missing))
        features, (rewards,) = infer_features(table, numbers=[reward[0]])
        require_filled(reward[0], rewards)
    codes = text.dictionary_encode().indices.to_numpy()
    sizes = np.bincount(codes)
    if not 2 <= sizes.max() <= MOST_ARMS:
        raise UsageError(
            f"the largest group by {group[0]!r} has {sizes.max():,} row(s), and needs from 2 to "
            f"{MOST_ARMS:,}. Name a column that is the same for the candidates of one round"
        )
    members = np.split(codes.argsort(kind="stable"), sizes.cumsum()[:-1])
    varies = features.rows.differ(np.array([rows[0] for rows in members])[codes])
    if not any(varies):
        raise UsageError("no feature varies within a group, so candidates cannot be told apart")
    for name in giving_away(features, np.zeros(len(rewards), int), rewards):
        features.cautions.append(f"the column {name!r} gives the reward away; see the option drop")
    encoder, columns = features.encoder, list(zip(features.encoder.columns, varies, strict=True))
    context, arms = (
        replace(encoder, columns=tuple(column for column, own in columns if own == is_arm))
        for is_arm in (False, True)
    )
    is_shared = np.array([not own for column, own in columns for _ in column.feature_names])
    return Groups(features, rewards, members, is_shared, CandidateEncoder(context, arms))
