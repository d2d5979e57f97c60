import json
import subprocess
import sys
import warnings

import pytest

import banditlab
from banditlab.agents import AGENTS

QUICK = ["--steps", "100", "--seeds", "2", "--jobs", "1"]


def test_run_prints_a_table_and_saves_a_folder(command, tmp_path):
    printed = command("run", *QUICK)
    (folder,) = (tmp_path / "runs/out").iterdir()
    regret = banditlab.load_results(folder).summary()["regret_mean"].item()
    assert "bbb-thompson" in printed.out and f"{regret:,.0f}" in printed.out
    assert "100%" in printed.err and folder.name in printed.err
    again = command("run", *QUICK)
    assert again.out == printed.out and "Keeping 2 finished" in again.err


def test_json_is_all_that_is_printed(command):
    agents = ["uniform", "eps-greedy,epsilon=0.01,hidden=[8,8]"]
    printed = command("run", "--agent", agents[0], "--agent", agents[1], "--json", *QUICK)
    entries = json.loads(printed.out)
    assert [(e["env"], e["agent"], e["steps"]) for e in entries] == [
        ("mushroom", agent, 100) for agent in agents
    ]
    expected = banditlab.run(agents, steps=100, seeds=2, jobs=1).totals()["regret"].tolist()
    assert entries[0]["regret"] + entries[1]["regret"] == expected
    assert entries[0]["regret_mean"] == sum(expected[:2]) / 2


def test_one_command_compares_agents_in_latex(command, tmp_path):
    agents = ["--agent", "ucb1", "--agent", "beta-ts", "--env", "bernoulli"]
    printed = command("run", *agents, "--table", "latex", "--out", "out", *QUICK)
    assert printed.out == banditlab.load_results(tmp_path / "out").table("latex")
    assert "beta-ts" in printed.out and r"\end{tabular}" in printed.out


def test_flags_override_the_file(command, tmp_path):
    text = 'agents = ["uniform", {target = "greedy", label = "G"}]\nsteps = 7\nfirst_seed = 3'
    (tmp_path / "e.toml").write_text(text, encoding="utf-8-sig")
    entries = json.loads(command("run", "e.toml", "--json", *QUICK).out)
    assert [(e["agent"], e["steps"], e["seeds"]) for e in entries] == [
        ("uniform", 100, [3, 4]),
        ("G", 100, [3, 4]),
    ]


def test_plot_draws_a_saved_run(command, tmp_path):
    command("run", "--agent", "uniform", "--out", "o", *QUICK)
    assert command("plot", "o", "--log").out.strip().endswith("regret-log.png")
    command("plot", "o", "--metric", "realised_regret", "--out", "p.svg")
    assert "Cumulative realised regret" in (tmp_path / "p.svg").read_text()
    assert "exists already" in command("plot", "o", "--out", "p.svg", status=2).err


def test_a_table_is_described_and_too_many_rounds_are_warned_of(command, tmp_path):
    (tmp_path / "t.csv").write_text("x;same;Kind\n" + "0,5;1;[b]a\n1,5;1;b\n" * 20)
    spec = "table,path=t.csv,label=kind"
    with warnings.catch_warnings(action="default"):
        printed = command("run", "--agent", "lin-ts", "--env", spec, "--json", *QUICK)
    assert json.loads(printed.out)[0]["env"] == spec
    for text in ("40 rows, 2 arms", "[b]a, b", "same (constant)", "Warning: ", "memorising"):
        assert text in printed.err


def test_unknown_regret_is_null_and_said(command):
    arguments = ["run", "--agent", "uniform", "--env", "CartPole-v1", *QUICK]
    (entry,) = json.loads(command(*arguments, "--json").out)
    assert (entry["regret"], entry["regret_mean"], entry["reward"]) == (None, None, [100, 100])
    printed = command(*arguments).out
    assert "regret is unknown" in printed and "Worst seed" in printed and "- (0)" not in printed


def test_list_and_version(command):
    listing = command("list", "--all").out
    assert all(name in listing for name in [*AGENTS, "epsilon=0.05", "poison_reward=-35"])
    assert "Chance of playing a random arm" in command("list", "eps-greedy").out
    assert command("--version").out == f"banditlab {banditlab.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --agent bbb-thomson", "did you mean 'bbb-thompson'"),
        ("run --agent eps-greedy,epsilom=1", "did you mean 'epsilon'"),
        ("run --agent eps-greedy,epsilon=lots", "epsilon='lots'"),
        ("run --env mushrom", "did you mean 'mushroom'"),
        ("run --env banditlab/Mushrom-v0", "did you mean 'banditlab/Mushroom-v0'"),
        ("run --env mushroom,sorce=uci", "did you mean 'source'"),
        ("run --agent missing.py:Agent", "no such file"),
        ("run --agent no_such_module:Agent", "no module named"),
        ("run --agent mine.py", "mine.py:Name"),
        ("run --env mine.py", "mine.py:Name"),
        ("run --env people.csv", "table,path=people.csv,label="),
        ("run --agent lin-ucb,lin-ts", "each agent or environment separately"),
        ("run --agent lin-ucb lin-ts", "its own --agent"),
        ("run --agent greedy,hidden=64", "square brackets"),
        ("run --steps 0", "steps must be"),
        ("run --table tex", "markdown or latex"),
        ("run --table latex --json", "one alone"),
        ("run missing.toml", "cannot read"),
        ("plot nowhere", "not a run folder"),
        ("list gredy", "did you mean 'greedy'"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(command, tmp_path, arguments, message):
    printed = command(*arguments.split(), status=2)
    assert message in printed.err and printed.err.count("\n") == 1
    assert not printed.out and not list(tmp_path.iterdir())


def test_help_describes_every_command_in_full(command):
    assert "..." not in command("-h").out.partition("Commands:")[2]


def test_help_stays_light():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "banditlab", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "gymnasium" in imported
    assert not imported & {"torch", "matplotlib", "numba", "pandas"}
