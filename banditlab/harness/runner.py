"""Running a whole experiment."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from banditlab.agents import AGENTS
from banditlab.errors import RunsFailed, UsageError
from banditlab.harness.failure import Failure
from banditlab.harness.preparation import prepare
from banditlab.harness.results.folder import AGENT, CHECKPOINT, RunFolder, load_plotting
from banditlab.harness.results.results import Results
from banditlab.harness.results.runs import Run
from banditlab.harness.specs.experiment import Experiment, make_experiment, worker_count
from banditlab.harness.specs.keys import RunKey, planned_runs
from banditlab.harness.specs.record import Record
from banditlab.harness.specs.targets import portable
from banditlab.harness.specs.versions import as_recorded, request_difference
from banditlab.harness.workers.forks import forked_workers
from banditlab.harness.workers.processes import Listener, Worker, run_here, run_in_workers
from banditlab.harness.workers.progress import Progress, ProgressBar, say
from banditlab.harness.workers.task import Task
from banditlab.limits import CHECKPOINT_SECONDS
from banditlab.version import __version__

_FAILURES_LISTED = 10


def run(
    agents: Any = None,
    env: Any = "mushroom",
    *,
    steps: int = 50_000,
    seeds: int | Iterable[int] = 5,
    first_seed: int = 0,
    delay: int = 0,
    batch: int = 1,
    top: int = 1,
    budget: Mapping[str, float | list[float]] | None = None,
    keep_log: bool = False,
    floor: float = 0.01,
    jobs: int | None = None,
    scheduler: Any = None,
    out: str | Path | None = None,
    save_agents: bool = False,
    progress: bool = True,
    time_limit: float | None = None,
    callback: Callable[[dict[str, Any]], object] | None = None,
) -> Results:
    """Play every agent on every environment for every seed.

    A run that fails is warned of and listed in `Results.missing()`. If all fail, it raises.

    Args:
        agents: A SPEC such as `"eps-greedy,epsilon=0.01"`, a class, a factory or an instance;
            or a list of them; or a mapping from labels to them. By default, `"auto"` on your own
            data or environment, and `"bbb-thompson"` on the built-in problems.
        env: Environments, in the same forms.
        steps: Rounds in each run.
        seeds: How many seeds to count up from `first_seed`, or the seeds themselves.
        delay: How many rounds late each reward reaches the agent.
        batch: Rewards reach the agent only after every this many rounds.
        top: Show this many arms in each round, through `rank`, with a reward for each.
        budget: For every agent that takes one: the most of some outcomes that a round may have on
            average. With a list of limits, each agent plays under each.
        keep_log: Keep each round's context and propensity, for `Results.log`. Agents then play
            through `decide`.
        floor: With `keep_log`, the share of play that is spread evenly over the arms.
        jobs: Worker processes; by default one for each core. With 1, runs play in this process.
            Results do not depend on it.
        scheduler: A `dask.distributed.Client`, or a scheduler's address, to play the runs on.
        out: A run folder to write, resume or extend. Without it, results live in memory only.
        save_agents: Keep the trained agents, for `Results.agent`.
        progress: Whether to show progress on standard error.
        time_limit: Seconds after which a run fails alone. Runs then play in workers.
        callback: It is called in this process, a few times a second for each run and at its end,
            with a dictionary: `env`, `agent`, `seed`, `step`, and the total `reward` and `regret`.
    """
    experiment = make_experiment(
        agents=agents,
        env=env,
        steps=steps,
        seeds=seeds,
        first_seed=first_seed,
        delay=delay,
        batch=batch,
        top=top,
        budget=budget,
        keep_log=keep_log,
        floor=floor,
    )
    execution = Execution(
        jobs, scheduler, save_agents, progress, time_limit=time_limit, callback=callback
    )
    folder = None if out is None else Path(out)
    results, failures = execution.execute(experiment, prepare(experiment, progress), folder)
    if failures:
        warnings.warn(f"{failure_error(failures, folder)}", stacklevel=2)
    return results


@dataclass(frozen=True)
class Execution:
    """How runs are carried out. None of it changes a result."""

    jobs: int | None = None
    scheduler: Any = None
    save_agents: bool = False
    progress: bool = True
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    time_limit: float | None = None
    callback: Callable[[dict[str, Any]], object] | None = None
    isolate: bool = False
    """Use a worker even for one job, so that a crash cannot take this process with it."""
    summarise: bool = True
    """Write a folder's summary and plots."""
    fork: bool = False
    """Copy this process for workers, where that is safe. Only a process of our own may ask."""

    def __post_init__(self) -> None:
        worker_count(self.jobs)
        if self.time_limit is not None and not 0 < self.time_limit < 1e9:
            raise UsageError(f"time_limit must be some seconds above 0, not {self.time_limit}")
        if self.callback is not None and not callable(self.callback):
            raise UsageError(f"callback must be a function, not {self.callback!r}")
        if not self.checkpoint_seconds >= 0:
            raise UsageError(f"checkpoints cannot be {self.checkpoint_seconds} seconds apart")

    def execute(
        self, experiment: Experiment, record: Record, out: Path | None
    ) -> tuple[Results, dict[RunKey, Failure]]:
        """The results of this experiment alone, whatever else `out` holds."""
        tasks = self._tasks(experiment, record, checkpoints=out is not None)
        if out and (old := RunFolder.of_another_version(out)):
            return self._read_only(old, experiment, record, tasks), {}
        with ExitStack() as stack:
            forks: list[Worker] = []
            if self.fork and self.scheduler is None:  # first, so that none shares the folder's lock
                forks = stack.enter_context(forked_workers(experiment, self.jobs))
            folder = stack.enter_context(RunFolder.claim(out, record)) if out else None
            waiting = self._unfinished(tasks, folder) if folder else tasks
            runs, failures = self._collect(waiting, folder, forks)
            if folder and self.summarise:
                folder.write_summary()
            if len(failures) == len(tasks):
                raise failure_error(failures, out)
            if not folder:
                in_order = [runs[task.key] for task in tasks if task.key in runs]
                return Results(in_order, record, None, failures), failures
            # A folder cannot hold a user's own agent, so that one is handed back from memory.
            return folder.results(record, in_memory=runs), failures

    def _read_only(
        self, folder: RunFolder, experiment: Experiment, record: Record, tasks: list[Task]
    ) -> Results:
        """Another version's results. Nothing is added to them, so two versions never mix."""
        made_by = f"{folder.path} was made by banditlab {folder.record['banditlab']}"
        advice = (
            f"Choose another folder to play this with {__version__}. Nothing in this one has "
            "changed, and load_results and banditlab report still read it."
        )
        if difference := request_difference(folder.record, record, experiment):
            raise UsageError(
                f"{made_by}, and holds a different experiment ({difference}). {advice}"
            )
        recorded = set(planned_runs(folder.record))
        lacking = [
            task
            for task in tasks
            if task.key not in recorded or not self._is_finished(task, folder)
        ]
        if lacking:
            has_rounds = all(folder.is_finished(task.key) for task in lacking)
            what = "the trained agents of " if has_rounds else ""
            raise UsageError(
                f"{made_by}, and lacks {what}{len(lacking)} of these {len(tasks)} run(s). Runs of "
                f"two versions never mix, so install that version to add them there. {advice}"
            )
        warnings.warn(
            f"{made_by}. These are its results, and nothing was played; choose another folder to "
            f"play them with {__version__}.",
            stacklevel=4,
        )
        return folder.results(as_recorded(folder.record, record))

    def _tasks(self, experiment: Experiment, record: Record, checkpoints: bool) -> list[Task]:
        envs = zip(map(portable, experiment.envs), record["envs"], strict=True)
        agents = zip(experiment.agents, record["agents"], strict=True)
        combinations = product(envs, agents, experiment.seeds)
        return [
            Task(
                env,
                agent,
                seed,
                experiment.schedule,
                keep_agent=self.save_agents,
                checkpoint_seconds=self.checkpoint_seconds if checkpoints else float("inf"),
                recorded=(env_entry, agent_entry),
                log_floor=experiment.log_floor,
                is_watched=self.callback is not None,
            )
            for (env, env_entry), (agent, agent_entry), seed in combinations
        ]

    def _is_finished(self, task: Task, folder: RunFolder) -> bool:
        needs_agent_file = self.save_agents and task.agent.target in list(AGENTS)
        return folder.is_finished(task.key) and (
            not needs_agent_file or folder.has(task.key, AGENT)
        )

    def _unfinished(self, tasks: list[Task], folder: RunFolder) -> list[Task]:
        waiting = []
        for task in tasks:
            if self._is_finished(task, folder):
                folder.tidy(task.key)
            else:
                waiting.append(task)
        if self.progress and len(waiting) < len(tasks):
            say(f"Keeping {len(tasks) - len(waiting)} finished run(s) in {folder.path}")
        paused = sum(folder.has(task.key, CHECKPOINT) for task in waiting)
        if self.progress and paused:
            say(f"Continuing {paused} run(s) from a checkpoint")
        return waiting

    def _collect(
        self, tasks: list[Task], folder: RunFolder | None, forks: list[Worker]
    ) -> tuple[dict[RunKey, Run], dict[RunKey, Failure]]:
        """Play `tasks`. Only the runs that the folder cannot hold whole are returned."""
        runs: dict[RunKey, Run] = {}
        failures: dict[RunKey, Failure] = {}

        def checkpoint_file(key: RunKey) -> Path:
            assert folder is not None
            return folder.file(key, CHECKPOINT)

        def finish(key: RunKey, message: Failure | Run) -> None:
            if isinstance(message, Failure):
                failures[key] = message
                if folder:
                    folder.add_failure(key, message)
                return
            if folder:
                folder.add(message)
            if not folder or (message.agent is not None and not folder.has(key, AGENT)):
                runs[key] = message

        totals = {task.key: task.schedule.steps for task in tasks}
        resumed = (
            replace(task, checkpoint=folder.checkpoint(task.key)) if folder else task
            for task in tasks
        )
        with ProgressBar(totals, "rounds", self.progress) as bar:
            if tasks:
                listen = bar.listener(checkpoint_file, finish, self._watch)
                will_plot = folder is not None and self.summarise
                self._dispatch(resumed, len(tasks), listen, forks, will_plot)
        return runs, {key: failures[key] for key in totals if key in failures}

    def _watch(self, key: RunKey, progress: Progress) -> None:
        if self.callback and progress.totals:
            self.callback(key._asdict() | {"step": progress.done} | progress.totals)

    def _dispatch(
        self,
        tasks: Iterable[Task],
        count: int,
        listen: Listener,
        forks: list[Worker],
        will_plot: bool,
    ) -> None:
        if self.scheduler is not None:
            from banditlab.harness.workers.cluster import run_on_cluster

            return run_on_cluster(tasks, listen, self.scheduler, self.time_limit)
        jobs = ((task.key, task) for task in tasks)
        workers = forks or [Worker() for _ in range(min(worker_count(self.jobs), count))]
        if len(workers) > 1 or self.isolate or self.time_limit:
            for worker in workers:
                worker.time_limit = self.time_limit
            return run_in_workers(jobs, listen, workers, load_plotting if will_plot else None)
        return run_here(jobs, listen)


def failure_error(failures: dict[RunKey, Failure], out: Path | None) -> Exception:
    """What went wrong, with runs that failed alike on one line."""
    seeds: dict[str, list[str]] = {}
    for (env, agent, seed), failure in failures.items():
        seeds.setdefault(f"{agent!r} on {env!r}: {failure.message}", []).append(str(seed))
    lines = [f"{text} (seed {', '.join(among)})" for text, among in seeds.items()]
    if len(lines) > _FAILURES_LISTED:
        lines[_FAILURES_LISTED:] = [f"and {len(lines) - _FAILURES_LISTED} more"]
    if all(failure.is_mistake for failure in failures.values()):
        return UsageError("\n".join(lines))
    details = (
        f"Tracebacks are in the error.txt files under {out}. Repeating the command retries them."
        if out
        else next(iter(failures.values())).traceback
    )
    return RunsFailed("\n".join([f"{len(failures)} run(s) failed:", *lines, details]))
