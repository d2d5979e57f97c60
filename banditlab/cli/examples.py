"""The command that hands out the files which the manual names."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument

_PATTERNS = "agents/*.py", "envs/*.py", "runs/*.toml", "notebooks/*.ipynb", "services/*.py"


def examples(folder: Annotated[Path, Argument(help="Where to put them.")] = Path()) -> None:
    """Copy the tutorials, the other notebooks and the example programs into a folder."""
    package = Path(__file__).parents[1]
    root = package / "examples" if (package / "examples").is_dir() else package.parent  # a clone
    for source in (path for pattern in _PATTERNS for path in sorted(root.glob(pattern))):
        if (copy := folder / source.relative_to(root)).exists():
            print(f"{copy} exists already, and was left as it is")
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        print(shutil.copyfile(source, copy))
