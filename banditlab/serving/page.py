"""The status page. It is one file with no script, and fetches nothing."""

import threading
from functools import partial

from banditlab.display.estimates import draw_periods
from banditlab.display.numbers import number
from banditlab.display.page import image, render_page
from banditlab.serving.status import Status

_MOST_ARMS_DRAWN = 9
_DRAWING = threading.Lock()  # matplotlib is not safe in threads


def render_status(status: Status) -> str:
    table, summary, panels = status.table, status.summary(), []
    if len(table):
        period = "a minute" if status.minutes == 1 else f"in {status.minutes:,} minutes"
        sums = table.groupby("time")[["decisions", "closed", "reward", "missing", "late"]].sum()
        plays = table.pivot_table("decisions", "time", "arm", "sum", fill_value=0)
        shares = plays.div(sums["decisions"], axis=0)[plays.sum().nlargest(_MOST_ARMS_DRAWN).index]
        panels = [
            partial(
                draw_periods,
                sums[["decisions", "missing", "late"]].set_axis(
                    ["decisions", "with no reward in time", "late rewards"], axis=1
                ),
                f"Count {period}",
            ),
            partial(draw_periods, sums.eval("reward / closed").to_frame(), "Mean reward"),
            partial(draw_periods, shares, "Share of decisions"),
        ]
    with _DRAWING:
        images = list(map(image, panels))
    return render_page(
        "serving/status.html",
        title="banditlab service",
        status=summary,
        settings=status.settings,
        images=images,
        is_full=status.policy.vocabulary.is_full,
        number=lambda value: "-" if value is None else number(value),
    )
