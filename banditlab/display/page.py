"""Self-contained HTML pages."""

import base64
import json
import warnings
from functools import partial
from typing import Any

import jinja2
from matplotlib import rc_context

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


def image(draw: Panel, has_text: bool = False) -> dict[str, str]:
    """With `has_text` it is an SVG, whose words the browser draws in any script."""
    figure, (ax,) = offscreen_panels(1)
    with warnings.catch_warnings(), rc_context({"svg.fonttype": "none"}):
        if has_text:
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        draw(ax)
        share_labels(figure)
        data = base64.b64encode(picture(figure, "svg" if has_text else "png")).decode()
    described = f"{ax.get_title()}: {ax.get_ylabel()} against {ax.get_xlabel()}"
    return {
        "source": f"data:image/{'svg+xml' if has_text else 'png'};base64,{data}",
        "alt": described,
    }
