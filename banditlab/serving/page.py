"""The status page. It is one file with no script, and fetches nothing."""

import threading
from functools import partial

import pandas as pd

from banditlab.data.typing.encoded import NO_ROOM
from banditlab.display.estimates import draw_periods
from banditlab.display.figures import Panel
from banditlab.display.numbers import number
from banditlab.display.page import image, render_page
from banditlab.serving.service import Service, status_of
from banditlab.serving.status import Status
from banditlab.serving.wording import duration, headline

_MOST_ARMS_DRAWN, _MOST_PERIODS = 9, 200
_DRAWING = threading.Lock()  # matplotlib is not safe in threads


def render_status(service: Service) -> str:
    summary, status = service.status(), status_of(service)
    with _DRAWING:
        images = [image(panel, has_text=True) for panel in _panels(status)]
    return render_page(
        "serving/status.html",
        title="banditlab service",
        status=summary,
        settings=status.settings,
        images=images,
        headline=headline(summary, status.settings),
        duration=duration,
        left_out=", ".join(f"{x} ({why})" for x, why in list(summary["left_out"].items())[:10]),
        is_full=NO_ROOM in summary["left_out"].values(),
        number=lambda value: "-" if value is None else number(value),
    )


def _panels(status: Status) -> list[Panel]:
    """They show the latest periods, with idle ones among them as gaps."""
    if not len(table := status.table):
        return []
    period, last = pd.Timedelta(minutes=status.minutes), table["time"].max()
    times = pd.date_range(
        max(table["time"].min(), last - _MOST_PERIODS * period), last, freq=period
    )
    sums = table.groupby("time")[["decisions", "closed", "reward"]].sum().reindex(times)
    rate = "Decisions in each " + duration(60 * status.minutes).removeprefix("1 ")
    panels = [
        partial(
            draw_periods,
            (sums["reward"] / sums["closed"]).to_frame(),
            "Reward a decision",
            "What it earns",
        ),
        partial(draw_periods, sums[["decisions"]].fillna(0), rate, "How busy it is"),
    ]
    if status.settings.arms:
        plays = table.pivot_table("decisions", "time", "arm", "sum", fill_value=0).reindex(times)
        drawn = plays.sum().nlargest(_MOST_ARMS_DRAWN).index.sort_values()  # so colours stay
        shares = plays.div(sums["decisions"], axis=0)[drawn]
        panels.append(
            partial(draw_periods, shares, "Share of decisions", "What it chooses", is_share=True)
        )
    return list(panels[0 if sums["closed"].any() else 1 :])
