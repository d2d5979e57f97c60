"""Playing runs on a Dask cluster that shares no disk with this machine."""

import sys
import sysconfig
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import astuple, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from banditlab.envs.rows import RowsEnv
from banditlab.errors import UsageError, needs_extra
from banditlab.harness.failure import Failure
from banditlab.harness.play.table import OwnTable
from banditlab.harness.specs.targets import build_env, env_creator, find_env
from banditlab.harness.workers.processes import Listener, Send, Worker
from banditlab.harness.workers.progress import Checkpoint, Progress, say
from banditlab.harness.workers.task import Task
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec
from banditlab.version import __version__

with needs_extra("dask"):
    import distributed

_CONNECT_SECONDS = 15
_POLL_SECONDS = 0.1
_ENDS = ("finished", "error", "cancelled")
_ON_EVERY_WORKER = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])  # and banditlab


def run_on_cluster(
    tasks: Iterable[Task], listen: Listener, scheduler: Any, time_limit: float | None
) -> None:
    """A lost worker's runs go on elsewhere, from checkpoints that the scheduler holds."""
    with _connected(scheduler) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        channel = distributed.Queue(client=client)
        pending: dict[int, Any] = {}
        uploaded: dict[tuple[str, str], Any] = {}

        def upload(kind: str, spec: Spec) -> Any:
            if (kind, spec.label) not in uploaded:
                # A task and not scattered data, so that it outlives the worker that has it.
                uploaded[kind, spec.label] = client.submit(bytes, _serialised(kind, spec))
            return uploaded[kind, spec.label]

        try:
            for index, task in enumerate(tasks):
                env, agent = upload("env", task.env), upload("agent", task.agent)
                bare = cloudpickle.dumps(replace(task, env=None, agent=None))  # type: ignore[arg-type]
                arguments = (__version__, bare, env, agent, channel.name, index, time_limit)
                pending[index] = task.key, client.submit(_play, *arguments, pure=False)
            _follow(client, pending, channel, listen)
        finally:
            with suppress(Exception):  # the scheduler may be gone
                client.cancel([future for _, future in pending.values()])
                client.set_metadata([channel.name], None)
                channel.close()


def _follow(client: Any, pending: dict[int, Any], channel: Any, listen: Listener) -> None:
    had_workers = True
    while pending:
        time.sleep(_POLL_SECONDS)
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers:
            say(f"Waiting: the Dask cluster has no workers, and {len(pending)} run(s) are left")
        had_workers = has_workers
        ended = [index for index, (_, future) in pending.items() if future.status in _ENDS]
        for index, content in channel.get(batch=True):
            if index in pending:
                key, _ = pending[index]
                listen(
                    key, Checkpoint(content) if isinstance(content, bytes) else Progress(*content)
                )
        for index in ended:
            key, future = pending.pop(index)
            try:
                outcome = cloudpickle.loads(future.result())
            except Exception as error:
                outcome = Failure(f"the cluster lost it: {type(error).__name__}: {error}")
            client.set_metadata([channel.name, index], None)
            listen(key, outcome)


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with closing(client):
        yield client


def _serialised(kind: str, spec: Spec) -> bytes:
    """`spec` with what it takes from this machine's disk: a table's rows, and the user's code."""
    spec = replace(spec, target=find_agent(spec)) if kind == "agent" else _resolved_env(spec)
    with ExitStack() as stack:
        for module in _uninstalled_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(spec)
        except TypeError as error:
            raise UsageError(f"{spec.label!r} cannot be sent to a cluster: {error}") from None


def _resolved_env(spec: Spec) -> Spec:
    env = build_env(spec)
    if isinstance(env.unwrapped, RowsEnv | OwnTable):
        return Spec(env, spec.label)
    env.close()
    found = find_env(spec)
    if isinstance(found, EnvSpec):
        found = replace(found, entry_point=env_creator(found))
    return replace(spec, target=found)


def _uninstalled_modules() -> list[ModuleType]:
    by_value = cloudpickle.list_registry_pickle_by_value()
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and name not in by_value
        if _is_users_source(Path(str(vars(module).get("__file__"))))
    ]


def _is_users_source(path: Path) -> bool:
    if path.suffix != ".py" or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.is_relative_to(folder) for folder in _ON_EVERY_WORKER)


def _play(
    version: str,
    bare: bytes,
    env: bytes,
    agent: bytes,
    channel: str,
    index: int,
    time_limit: float | None,
) -> bytes:
    """On the cluster. A process of its own keeps a crashing agent from killing the Dask worker."""
    if version != __version__:
        message = f"a Dask worker has banditlab {__version__}, not {version}; install the same one"
        return cloudpickle.dumps(Failure(message, is_mistake=True))
    client = distributed.get_client()
    messages = distributed.Queue(channel, client=client)
    state, key = distributed.get_worker().state, distributed.get_worker().get_current_task()
    latest = client.get_metadata([channel, index], None)

    def job(send: Send) -> Any:
        task, env_spec, agent_spec = map(cloudpickle.loads, (bare, env, agent))
        checkpoint = latest or task.checkpoint
        return replace(task, env=env_spec, agent=agent_spec, checkpoint=checkpoint)(send)

    def forward(message: Progress | Checkpoint) -> None:
        if key not in state.tasks or state.tasks[key].state == "cancelled":
            raise InterruptedError  # Dask cannot stop a running task by itself
        if isinstance(message, Checkpoint):
            client.set_metadata([channel, index], message.data)
        messages.put((index, astuple(message) if isinstance(message, Progress) else message.data))

    with closing(Worker()) as worker:
        worker.time_limit = time_limit
        return cloudpickle.dumps(worker.call(job, forward))
