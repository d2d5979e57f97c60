"""Setting a log from Vowpal Wabbit out as a table, so that it is read like any other."""

from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from banditlab.data.candidates import ArmTable
from banditlab.data.reading.layout import open_bytes
from banditlab.data.reading.opening import existing_path, read_lines
from banditlab.data.reading.records import frame_of
from banditlab.data.reading.selection import Selection
from banditlab.data.reading.sources import FrameSource
from banditlab.data.reading.vowpal import Decision, Record, read_dsjson, read_text
from banditlab.errors import UsageError
from banditlab.limits import MOST_FEATURES
from banditlab.offline.options import LogOptions

_ENDINGS = {".vw": "vw", ".ldf": "vw", ".dsjson": "dsjson"}


class AsTable(NamedTuple):
    source: FrameSource
    options: LogOptions
    candidates: ArmTable | None
    tags: list[str]
    """The arms' names, if each has a tag of its own."""


def form_of(table: object, options: LogOptions) -> str:
    if options.format or not isinstance(table, str | PathLike):
        return options.format or "table"
    if (path := existing_path(table)).is_dir():
        return "table"
    with open_bytes(path) as stream:
        start = stream.read(4096)
    is_dsjson = b'"_label_cost"' in start and b'"c"' in start and options.reward == "reward"
    by_name = (_ENDINGS[x] for x in map(str.lower, path.suffixes[-2:]) if x in _ENDINGS)
    return "dsjson" if is_dsjson else next(by_name, "table")


def as_table(table: object, form: str, options: LogOptions) -> AsTable:
    own = options.action, options.reward, options.propensity, options.available, options.weight
    if own != ("action", "reward", None, None, None) or options.cost or options.success:
        raise UsageError(
            f"a {form} log has its own action, reward, propensity, available arms and weight; "
            "leave those options out"
        )
    if not isinstance(table, str | PathLike):
        raise UsageError(f"format={form} needs a file")
    lines = read_lines(existing_path(table), options)
    made, skipped = read_text(lines) if form == "vw" else read_dsjson(lines)
    if not made:
        raise UsageError("it has no decision with an action, a cost and a probability")
    if all(x.action == 0 and x.candidates for x in made):
        made = list(map(_sorted, made))
    count = max(len(x.candidates) or 1 + max([x.action, *(x.available or [])]) for x in made)
    arms = options.arms if not made[0].candidates else ()
    arms = arms or tuple(str(arm + 1) for arm in range(max(count, 2)))
    offered = [x.available or range(len(x.candidates) or len(arms)) for x in made]
    added: dict[str, list[Any]] = {
        "action": [x.action + 1 for x in made],
        "reward": [x.reward for x in made],
        "propensity": [x.propensity for x in made],
    }
    if made[0].candidates or any(x.available for x in made):
        added["available"] = ["|".join(str(arm + 1) for arm in x) for x in offered]
    if any(x.weight != 1 for x in made):
        added["weight"] = [x.weight for x in made]
    source = _source([x.labels | x.context for x in made], added)
    source.left_out |= {name: "an id" for name in source.names if name == "EventId"}
    source.how_read = form + (f", skipping {skipped:,} that are no decisions" if skipped else "")
    roles = {role: f"_{role}" for role in added}
    chosen = options.model_copy(update=roles | {"arms": arms})
    tags = made[0].tags
    are_names = all(tags) and len(set(tags)) == len(arms) and all(x.tags == tags for x in made)
    return AsTable(source, chosen, _candidates(made, list(arms), options), tags * are_names)


def _sorted(made: Decision) -> Decision:
    """Where the chosen candidate was always written first, its place would give the choice away."""
    order = sorted(
        range(len(made.candidates)), key=lambda at: (made.tags[at], repr(made.candidates[at]))
    )
    return replace(
        made,
        action=order.index(0),
        candidates=[made.candidates[at] for at in order],
        tags=[made.tags[at] for at in order],
        available=made.available and [order.index(at) for at in made.available],
    )


def _source(records: list[Record], added: dict[str, list[Any]]) -> FrameSource:
    """No feature's name starts with _, so the `added` columns' do."""
    if len(names := set().union(*records)) > MOST_FEATURES:
        raise UsageError(f"it has {len(names):,} different fields; the limit is {MOST_FEATURES:,}")
    frame = frame_of(records).assign(**{f"_{name}": values for name, values in added.items()})
    source = FrameSource(frame)
    source.optional = names
    return source


def _candidates(made: list[Decision], arms: list[str], options: LogOptions) -> ArmTable | None:
    """None if they have no feature that tells them apart."""
    if not made[0].candidates:
        return None
    sizes = np.array([len(x.candidates) for x in made])
    if sizes[0] == len(arms) and all(x.candidates == made[0].candidates for x in made):
        records, order = made[0].candidates, np.arange(len(arms))
    else:
        records = [candidate for x in made for candidate in x.candidates]
        order = np.full((len(made), len(arms)), -1)
        order[np.arange(len(arms)) < sizes[:, None]] = np.arange(len(records))
    source = _source(records, {"row": [0] * len(records)})
    table = Selection(source, options.for_columns(source.names), ["_row"])
    found = ArmTable.inferred(table, arms, order)
    return found if found.features.encoder.columns else None
