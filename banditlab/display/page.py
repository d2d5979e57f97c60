"""Self-contained HTML pages."""

import base64
import json
from functools import partial
from typing import Any

import jinja2

from banditlab.display.figures import Panel, offscreen_panels, picture, share_labels


def render_page(template: str, **values: Any) -> str:
    """`template` is a path within the package. Every value is escaped."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("banditlab", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["value"] = partial(json.dumps, ensure_ascii=False)
    return pages.get_template(template).render(**values)


def image(draw: Panel) -> dict[str, str]:
    figure, (ax,) = offscreen_panels(1)
    draw(ax)
    share_labels(figure)
    described = f"{ax.get_title()}: {ax.get_ylabel()} against {ax.get_xlabel()}"
    return {"png": base64.b64encode(picture(figure)).decode(), "alt": described}
