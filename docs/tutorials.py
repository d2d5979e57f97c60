"""Make each tutorial's notebook and pictures from its page. `make tutorials` runs this."""

import base64
import re
from pathlib import Path

import nbformat

ROOT = Path(__file__).parent.parent
NAMES = ("first-lesson", "log-to-service", "own-method", "own-network")
KERNEL = {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}}


def cells(name: str) -> list[nbformat.NotebookNode]:
    """A notebook may be far from the manual, so a link becomes the name of its page."""
    found = []
    parts = re.split(
        r"```python\n(.*?)\n```", (ROOT / f"docs/{name}.md").read_text("utf-8"), flags=re.S
    )
    for index, part in enumerate(parts):
        if index % 2:
            found.append(nbformat.v4.new_code_cell(part, id=f"cell-{index}"))
        elif text := re.sub(r"!\[.*\]\(.*\)", "", part).strip():
            text = re.sub(r"\[([^\]]+)\]\(([^)]+)\)", r"\1 (the manual's `\2`)", text)
            found.append(nbformat.v4.new_markdown_cell(text, id=f"cell-{index}"))
    return found


if __name__ == "__main__":
    from nbclient import NotebookClient

    for name in NAMES:
        notebook = nbformat.v4.new_notebook(cells=cells(name), metadata=KERNEL)
        NotebookClient(notebook, record_timing=False).execute()
        nbformat.write(notebook, ROOT / f"notebooks/{name}.ipynb")
        shown = (x.get("data", {}) for cell in notebook.cells for x in cell.get("outputs", []))
        for number, data in enumerate((x for x in shown if "image/png" in x), 1):
            path = ROOT / f"docs/pictures/{name}-{number}.png"
            path.write_bytes(base64.b64decode(data["image/png"]))
