"""Building everything once, so that a mistake shows before any run starts."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import gymnasium
import joblib
from numba.core import event

from banditlab.agents.access import compile_kernels
from banditlab.agents.base import Agent
from banditlab.arm_features import ArmFeatures
from banditlab.envs.drift import Drift
from banditlab.errors import UsageError
from banditlab.harness.play.keeping import Deciding
from banditlab.harness.play.loop import mask_in
from banditlab.harness.play.table import OwnTable
from banditlab.harness.specs.experiment import Experiment
from banditlab.harness.specs.record import Record, make_record
from banditlab.harness.specs.targets import build_env
from banditlab.harness.workers.progress import say
from banditlab.plugins.adapter import NEEDS_MASK, Adapter, build_agent
from banditlab.plugins.calls import blaming
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec
from banditlab.threads import one_thread


def prepare(experiment: Experiment, progress: bool) -> Record:
    with ExitStack() as stack:
        if progress:
            stack.enter_context(_announcing_compilation())
        envs = [stack.enter_context(closing(build_env(spec))) for spec in experiment.envs]
        for env_spec, env in zip(experiment.envs, envs, strict=True):
            if progress and isinstance(env.unwrapped, OwnTable):
                say(f"{env_spec.label}: {env.unwrapped.describe()}")
            with blaming("environment", env_spec):
                _check_env(env, experiment)
            for caution in _cautions(env_spec, env, experiment.schedule.steps):
                warnings.warn(f"{env_spec.label}: {caution}", stacklevel=4)
            for spec in experiment.agents:
                _check_pair(spec, env, experiment)
        return make_record(experiment, envs)


def _check_env(env: Any, experiment: Experiment) -> None:
    if (top := experiment.schedule.top) > env.action_space.n:
        raise UsageError(f"top is {top}, but it has only {env.action_space.n} arms")
    if experiment.log_floor is not None and isinstance(env.observation_space, ArmFeatures):
        raise UsageError("a log cannot hold candidates that change, so keep_log does not apply")


def _cautions(spec: Spec, env: gymnasium.Env, steps: int) -> Iterator[str]:
    if isinstance(env, Drift) and env.schedule.at >= steps:
        yield f"it drifts after round {env.schedule.at:,}, which {steps:,} rounds never reach"
    if isinstance(env.unwrapped, OwnTable) and (caution := env.unwrapped.caution(steps)):
        yield caution
    first = joblib.hash(env.reset(seed=0)[0])
    # Each run has a new one, so a wrapper's running statistics do no harm.
    if first != joblib.hash(env.reset(seed=0)[0]) and first != _first_context(spec):
        yield (
            "the same seed gave different contexts, so runs will not repeat and agents meet "
            "different luck; draw only from the rng that a hook is given, or self.np_random"
        )


def _first_context(spec: Spec) -> str:
    with closing(build_env(spec)) as env:
        return joblib.hash(env.reset(seed=0)[0])


def _check_pair(spec: Spec, env: gymnasium.Env, experiment: Experiment) -> None:
    find_agent(spec)
    try:
        agent = build_agent(spec, env, seed=0)
    except UsageError:
        raise
    except Exception:  # it may be this seed or environment alone, so its runs fail one by one
        return
    context, info = env.reset(seed=0)
    if mask_in(info, env) is not None and not Adapter(agent).takes_mask:
        raise UsageError(f"agent {spec.label!r}: {NEEDS_MASK}")
    with blaming("agent", spec):
        if experiment.log_floor is not None:
            Deciding(agent, experiment.log_floor)
        if experiment.schedule.top > 1:
            Adapter(agent).require_rank(is_masked=mask_in(info, env) is not None)
    if isinstance(agent, Agent):
        try:
            with one_thread():  # on a busy machine, BLAS's threads spin waiting for each other
                compile_kernels(agent, context)  # compiles here, once, and not in every worker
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
