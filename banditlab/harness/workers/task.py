"""What happens in a worker: build, play, and hand the rounds back."""

import pickle
import sys
import time
from contextlib import closing, redirect_stdout, suppress
from dataclasses import dataclass

import cloudpickle
import numpy as np

from banditlab.agents.composed import ComposedAgent
from banditlab.agents.registry import built_in_name
from banditlab.errors import UsageError
from banditlab.harness.play.checkpoints import NotRepeatable, Resumed, make_checkpoint
from banditlab.harness.play.keeping import ContextRecorder, Deciding
from banditlab.harness.play.loop import play
from banditlab.harness.play.seeding import seeded_globals
from banditlab.harness.play.table import attach_table
from banditlab.harness.play.tally import CHANGE, Tally
from banditlab.harness.results.runs import Run
from banditlab.harness.specs.experiment import Schedule
from banditlab.harness.specs.keys import RunKey
from banditlab.harness.specs.record import Record, require_unchanged
from banditlab.harness.specs.targets import build_env
from banditlab.harness.workers.processes import Send
from banditlab.harness.workers.progress import Progress, Reporter
from banditlab.plugins.adapter import build_agent
from banditlab.plugins.contract import PluginAgent
from banditlab.plugins.spec import Spec
from banditlab.threads import one_thread


@dataclass(frozen=True)
class Task:
    """A job that plays one run."""

    env: Spec
    agent: Spec
    seed: int
    schedule: Schedule
    keep_agent: bool = False
    checkpoint_seconds: float = np.inf
    checkpoint: bytes | None = None
    recorded: tuple[Record, Record] | None = None
    """The record's entries for the environment and the agent."""
    log_floor: float | None = None
    is_watched: bool = False
    """Whether its progress comes with running totals."""

    @property
    def key(self) -> RunKey:
        return RunKey(self.env.label, self.agent.label, self.seed)

    def __call__(self, send: Send) -> Run:
        send(Progress(0))  # from here, its silence is a stall
        # A plug-in's prints must not land in the output of --json.
        with redirect_stdout(sys.stderr):
            if self.checkpoint:
                with suppress(NotRepeatable, _UnusableCheckpoint):  # then it starts again
                    return self._play(send, self.checkpoint)
            return self._play(send, None)

    def _play(self, send: Send, checkpoint: bytes | None) -> Run:
        # Independent children: the same seed would give agent and environment the same stream.
        env_seed, agent_seed = (
            int(child.generate_state(1)[0]) for child in np.random.SeedSequence(self.seed).spawn(2)
        )
        steps, delay, batch, top = self.schedule
        reporter = Reporter(send, self.checkpoint_seconds)
        had_torch = "torch" in sys.modules
        with closing(build_env(self.env)) as env, seeded_globals(agent_seed):
            agent = build_agent(self.agent, env, agent_seed)
            if not had_torch and "torch" in sys.modules:  # it was loaded too late to be seeded
                return self._play(send, checkpoint)
            player: PluginAgent = agent
            recorder = None
            if self.log_floor is not None:
                player, recorder = Deciding(agent, self.log_floor), ContextRecorder(env, steps)
            if self.recorded:
                require_unchanged(self.env, self.recorded[0], env)
                require_unchanged(self.agent, self.recorded[1])
            attach_table(agent, env)
            first_new_round = 0 if built_in_name(agent) else np.inf
            start = time.perf_counter()
            if checkpoint:
                try:
                    resumed = Resumed(agent, player, checkpoint, self.schedule)
                except UsageError:
                    raise _UnusableCheckpoint from None
                player, first_new_round = resumed, resumed.rounds
                start -= resumed.seconds

            def report(done: int, tally: Tally) -> None:
                def save() -> bytes:
                    return make_checkpoint(agent, tally.frame(done), time.perf_counter() - start)

                # A rejected round leaves no row, so a checkpoint could not repeat it.
                can_save = done > first_new_round and not tally.rejected
                reporter(
                    done, save if can_save else None, tally.totals if self.is_watched else None
                )

            with one_thread():
                try:
                    rounds = play(
                        player,
                        env,
                        steps,
                        env_seed,
                        report,
                        delay=delay,
                        batch=batch,
                        top=top,
                        record=recorder,
                    )
                except FloatingPointError as error:
                    raise UsageError(str(error)) from error
        if isinstance(agent, ComposedAgent) and (changes := agent.changes()):
            noticed = [min(change.noticed // top + delay, steps) for change in changes]
            rounds[CHANGE] = rounds["step"].isin(noticed).astype(float)
        if self.is_watched:
            send(
                Progress(
                    steps, {x: float(rounds[x].sum(skipna=False)) for x in ("reward", "regret")}
                )
            )
        return Run(
            self.key,
            time.perf_counter() - start,
            rounds,
            _if_portable(agent) if self.keep_agent else None,
            recorder.log(rounds) if recorder else None,
        )


def _if_portable(agent: object) -> object:
    """An agent that cannot leave its worker must not take the run's rounds with it."""
    if not built_in_name(agent):
        try:
            cloudpickle.dumps(agent)
        except (TypeError, pickle.PicklingError):
            return None
    return agent


class _UnusableCheckpoint(Exception):
    pass
