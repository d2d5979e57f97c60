import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from servers import in_thread

import banditlab

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
TUTORIALS = runpy.run_path(ROOT / "docs/tutorials.py")


@pytest.mark.parametrize(
    "page",
    [x for x in PAGES if "```python" in x.read_text("utf-8") and x.stem not in TUTORIALS["NAMES"]],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch, little_training):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(re.sub(r"\bsteps=[\d_]{4,}", "steps=40, jobs=1", example), namespace)
    plt.close("all")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg")
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.name)
def test_notebooks_run_at_a_small_size(path, little_training):
    """`make notebooks` runs them whole."""
    namespace = {"__name__": "notebook"}
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            code = re.sub(r"\b(\d_?\d00|600)\b(?!_)", "100", "".join(cell["source"]))
            exec(re.sub(r"\bseeds=\d+", "seeds=2", code), namespace)
    plt.close("all")


@pytest.mark.parametrize("name", TUTORIALS["NAMES"])
def test_a_tutorials_notebook_is_its_page(name):
    saved = json.loads((ROOT / f"notebooks/{name}.ipynb").read_text("utf-8"))["cells"]
    expected = [cell.source for cell in TUTORIALS["cells"](name)]
    assert ["".join(cell["source"]) for cell in saved] == expected, "run `make tutorials`"


@pytest.mark.skipif(not shutil.which("curl"), reason="it needs curl")
def test_the_manuals_curl_commands_work(tmp_path):
    lines = re.findall(r"^\$ (curl .*)", (ROOT / "docs/serving.md").read_text("utf-8"), re.M)
    with (
        banditlab.Service(tmp_path / "s.db", ["coupon", "email"]) as service,
        in_thread(service) as client,
    ):
        for line in lines:
            words = shlex.split(line.replace("http://127.0.0.1:8000", str(client.base_url)))
            subprocess.run([*words, "--fail", "--silent", "--noproxy", "*"], check=True)
        assert service.status()["decisions"] == 1 and service.arms == ["coupon", "call"]


def test_the_routing_example_learns_which_prompts_are_hard(tmp_path, monkeypatch, capsys):
    rows = [f"{'Prove' if n % 2 else 'Spell'} thing {n},{1 - n % 2},1\n" for n in range(300)]
    (table := tmp_path / "prompts.csv").write_text("prompt,mixtral,gpt4\n" + "".join(rows))
    monkeypatch.setattr(sys, "argv", ["routing.py", str(table), str(tmp_path / "routing.db")])
    runpy.run_path(ROOT / "services/routing.py", run_name="__main__")
    assert float(re.search(r"earned ([\d.]+)", capsys.readouterr().out)[1]) > 0.8


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
