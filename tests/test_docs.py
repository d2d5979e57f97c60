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
from servers import Command, in_thread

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


@pytest.fixture
def prompts(tmp_path):
    rows = [
        f"{'Prove' if n % 2 else 'Spell'} thing {n},{1 - n % 2},1,0,0.0005\n" for n in range(500)
    ]
    header = "prompt,quality_small,quality_large,cost_small,cost_large\n"
    (table := tmp_path / "prompts.csv").write_text(header + "".join(rows))
    return table


def test_the_routing_example_spends_its_budget_on_the_hard_prompts(prompts, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(prompts), f"{prompts}.db", "0.0003"])
    runpy.run_path(ROOT / "services/routing.py", run_name="__main__")
    found = re.search(r"earned ([\d.]+).* spent (.+)\.", capsys.readouterr().out)
    assert float(found[1]) > 0.86 and float(found[2]) <= 0.000306


@pytest.mark.folder_plots
def test_the_budgets_page_goes_from_a_table_to_a_plot_and_a_service(prompts, command):
    lines = re.findall(r"^\$ banditlab (.*)", (ROOT / "docs/budgets.md").read_text("utf-8"), re.M)
    run, (_, store, flag, pattern) = map(shlex.split, lines)
    command(*run, "--steps", "300", "--seeds", "1")
    assert Path("router/spending.png").stat().st_size
    with Command(prompts.with_name(store), flag, *prompts.parent.glob(pattern)) as server:
        asked = [{"prompt": "Prove thing 7"}, {"prompt": "Spell thing 8"}] * 20
        made = server.client.post("/decide_many", json={"contexts": asked}).json()["decisions"]
        assert server.client.get("/status").json()["spending"]["cost"]["budget"] == 0.0003
    assert sum(x["arm"] == "large" for x in made[::2]) >= 17


def test_every_table_that_a_benchmark_writes_is_there():
    for page in PAGES:
        for name, after in re.findall(r"<!-- (.*) -->\n*(.?)", page.read_text("utf-8")):
            script = re.match(r"\w+", name)[0]
            assert after == "|" and (ROOT / f"benchmarks/{script}.py").exists(), name
            assert script in (ROOT / "Makefile").read_text("utf-8").split()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
