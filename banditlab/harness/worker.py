"""What happens in a worker: build, play, and hand the rounds back."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from banditlab.errors import UsageError
from banditlab.harness.experiment import Schedule
from banditlab.harness.loop import play
from banditlab.harness.results import Run, RunKey
from banditlab.harness.spec import Spec
from banditlab.harness.targets import build_agent, build_env

_VARIABLES = ("BANDITLAB_CACHE", "BANDITLAB_DATA")


@dataclass(frozen=True)
class Surroundings:
    """Workers outlive an experiment, so they must catch up with the process that sends one."""

    process: int = field(default_factory=os.getpid)
    folder: Path = field(default_factory=Path.cwd)
    import_path: list[str] = field(default_factory=lambda: list(sys.path))
    variables: dict[str, str | None] = field(
        default_factory=lambda: {name: os.getenv(name) for name in _VARIABLES}
    )

    def adopt(self) -> None:
        if os.getpid() == self.process:
            return
        os.chdir(self.folder)
        sys.path[:] = self.import_path
        for name, value in self.variables.items():
            os.environ[name] = value or ""


@dataclass(frozen=True)
class Task:
    env: Spec
    agent: Spec
    seed: int
    schedule: Schedule
    surroundings: Surroundings

    @property
    def key(self) -> RunKey:
        return RunKey(self.env.label, self.agent.label, self.seed)


def perform(task: Task, report: Callable[[int], None] = lambda rounds_done: None) -> Run:
    task.surroundings.adopt()
    # Independent children: the same seed would give agent and environment the same stream.
    env_seed, agent_seed = (
        int(child.generate_state(1)[0]) for child in np.random.SeedSequence(task.seed).spawn(2)
    )
    steps, delay, batch = task.schedule
    # A plug-in's prints must not land in the output of --json.
    with redirect_stdout(sys.stderr), closing(build_env(task.env)) as env:
        agent = build_agent(task.agent, env, agent_seed)
        with _one_thread():
            start = time.perf_counter()
            try:
                rounds = play(agent, env, steps, env_seed, report, delay=delay, batch=batch)
            except (UsageError, FloatingPointError) as error:
                raise UsageError(f"{task.agent.label!r} on {task.env.label!r}: {error}") from None
            return Run(task.key, time.perf_counter() - start, rounds)


@contextmanager
def _one_thread() -> Iterator[None]:
    """The thread count can change a sum's rounding, and so an action. Restored afterwards."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else None
    try:
        if torch:
            torch.set_num_threads(1)
        with threadpool_limits(1):
            yield
    finally:
        if torch:
            torch.set_num_threads(before)
