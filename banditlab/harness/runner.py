"""Running a whole experiment."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import gymnasium
import joblib
from numba.core import event

from banditlab.agents.composed import ComposedAgent
from banditlab.envs.table import TableEnv
from banditlab.errors import UsageError
from banditlab.harness.experiment import Experiment, make_experiment, whole_number
from banditlab.harness.folder import RunFolder
from banditlab.harness.loop import NEEDS_MASK
from banditlab.harness.progress import progress_bar, say
from banditlab.harness.record import Record, make_record
from banditlab.harness.results import Results, Run
from banditlab.harness.spec import Spec
from banditlab.harness.targets import accepts, build_agent, build_env, portable
from banditlab.harness.worker import Surroundings, Task, perform


def run(
    agents: Any = "bbb-thompson",
    env: Any = "mushroom",
    *,
    steps: int = 50_000,
    seeds: int | Iterable[int] = 5,
    first_seed: int = 0,
    delay: int = 0,
    batch: int = 1,
    jobs: int | None = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Results:
    """Play every agent on every environment for every seed.

    Args:
        agents: A SPEC such as `"eps-greedy,epsilon=0.01"`, a class, a factory or an instance;
            or a list of them; or a mapping from labels to them.
        env: Environments, in the same forms.
        steps: Rounds in each run.
        seeds: How many seeds to count up from `first_seed`, or the seeds themselves.
        delay: How many rounds late each reward reaches the agent.
        batch: Rewards reach the agent only after every this many rounds.
        jobs: Worker processes; by default one for each core. Results do not depend on it.
        out: A run folder to write. Without it, the results live in memory only.
        progress: Whether to show progress on standard error.
    """
    experiment = make_experiment(
        agents=agents,
        env=env,
        steps=steps,
        seeds=seeds,
        first_seed=first_seed,
        delay=delay,
        batch=batch,
    )
    record = prepare(experiment, progress)
    return execute(experiment, record, None if out is None else Path(out), jobs, progress)


def prepare(experiment: Experiment, progress: bool) -> Record:
    """Build everything once, so that a mistake shows before any run starts."""
    with ExitStack() as stack:
        if progress:
            stack.enter_context(_announcing_compilation())
        envs = [stack.enter_context(closing(build_env(spec))) for spec in experiment.envs]
        for env_spec, env in zip(experiment.envs, envs, strict=True):
            if isinstance(table := env.unwrapped, TableEnv):
                if progress:
                    say(f"{env_spec.label}: {table.describe()}")
                if caution := table.caution(experiment.schedule.steps):
                    warnings.warn(f"{env_spec.label}: {caution}", stacklevel=3)
            for spec in experiment.agents:
                _check_pair(spec, env)
        return make_record(experiment, envs)


def execute(
    experiment: Experiment, record: Record, out: Path | None, jobs: int | None, progress: bool
) -> Results:
    jobs = joblib.cpu_count() if jobs is None else whole_number("jobs", jobs, least=1)
    surroundings = Surroundings()
    tasks = [
        Task(portable(env), agent, seed, experiment.schedule, surroundings)
        for env in experiment.envs
        for agent in experiment.agents
        for seed in experiment.seeds
    ]
    if out is None:
        runs = {run.key: run for run in _perform_all(tasks, jobs, progress)}
        return Results([runs[task.key] for task in tasks], record)
    with RunFolder.claim(out, record) as folder:
        missing = [task for task in tasks if not folder.has(task.key)]
        if progress and len(missing) < len(tasks):
            say(f"Keeping {len(tasks) - len(missing)} finished run(s) in {out}")
        for finished in _perform_all(missing, jobs, progress):
            folder.add(finished)
        return folder.finish()


def _perform_all(tasks: list[Task], jobs: int, progress: bool) -> Iterator[Run]:
    if not tasks:
        return
    with progress_bar(len(tasks), tasks[0].schedule.steps, progress) as counters:
        workers = joblib.Parallel(
            min(jobs, len(tasks)), return_as="generator_unordered", batch_size=1, max_nbytes=None
        )
        yield from workers(map(joblib.delayed(perform), tasks, counters))


def _check_pair(spec: Spec, env: gymnasium.Env) -> None:
    agent = build_agent(spec, env, seed=0)
    context, info = env.reset(seed=0)
    if info.get("action_mask") is not None and not accepts(agent.act, "mask"):
        raise UsageError(f"agent {spec.label!r}: {NEEDS_MASK}")
    if isinstance(agent, ComposedAgent):
        try:
            agent._rehearse(context)  # compiles here, once, and not in every worker
        except ValueError as error:
            raise UsageError(f"the environment's first observation is unusable: {error}") from None


def _announcing_compilation() -> Any:
    class Announcer(event.Listener):
        said = False

        def on_start(self, _: event.Event) -> None:
            if not self.said:
                self.said = True
                say("Compiling for this machine. This happens once...")

        def on_end(self, _: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", Announcer())
