"""The status page. It is one file with no script, and fetches nothing."""

import threading
from functools import partial

from banditlab.data.typing.encoded import NO_ROOM
from banditlab.display.estimates import draw_periods
from banditlab.display.numbers import number
from banditlab.display.page import image, render_page
from banditlab.serving.service import Service, status_of

_MOST_ARMS_DRAWN = 9
_DRAWING = threading.Lock()  # matplotlib is not safe in threads


def render_status(service: Service) -> str:
    summary, status = service.status(), status_of(service)
    table, panels = status.table, []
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
        left_out=", ".join(f"{x} ({why})" for x, why in list(summary["left_out"].items())[:10]),
        is_full=NO_ROOM in summary["left_out"].values(),
        number=lambda value: "-" if value is None else number(value),
    )
