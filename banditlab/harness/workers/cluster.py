"""Playing runs on a Dask cluster that shares no disk with this machine."""

import sys
import sysconfig
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from banditlab.envs.rows import RowsEnv
from banditlab.errors import UsageError, needs_extra
from banditlab.harness.specs.spec import Spec
from banditlab.harness.specs.targets import build_env, env_creator, find_agent, find_env
from banditlab.harness.workers.processes import Failure, Listener, Send, Worker
from banditlab.harness.workers.progress import Checkpoint, Progress
from banditlab.harness.workers.task import Task
from banditlab.version import __version__

with needs_extra("dask"):
    import distributed

_CONNECT_SECONDS = 15
_POLL_SECONDS = 0.1
_per_thread = threading.local()


def run_on_cluster(tasks: Iterable[Task], listen: Listener, scheduler: Any) -> None:
    """Dask plays a lost worker's runs again elsewhere, with the same result."""
    with _connected(scheduler) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        channel, parcels, pending = distributed.Queue(client=client), {}, {}
        try:
            for index, task in enumerate(tasks):
                sent = []
                for kind, spec in (("env", task.env), ("agent", task.agent)):
                    if (kind, spec.label) not in parcels:
                        # A task and not scattered data, so that it outlives the worker that has it.
                        parcels[kind, spec.label] = client.submit(bytes, _parcel(kind, spec))
                    sent.append(parcels[kind, spec.label])
                bare = cloudpickle.dumps(replace(task, env=None, agent=None))  # type: ignore[arg-type]
                arguments = (__version__, bare, *sent, channel.name, index)
                pending[index] = task.key, client.submit(_play, *arguments, pure=False)
            _follow(pending, channel, listen)
        finally:
            with suppress(Exception):  # the scheduler may be gone
                client.cancel([future for _, future in pending.values()])
                channel.close()


def _follow(pending: dict[int, Any], channel: Any, listen: Listener) -> None:
    while pending:
        time.sleep(_POLL_SECONDS)
        for index, news in channel.get(batch=True):
            if index in pending:
                listen(pending[index][0], (Progress if isinstance(news, int) else Checkpoint)(news))
        for index, (key, future) in list(pending.items()):
            if future.status in ("finished", "error", "cancelled"):
                try:
                    outcome = cloudpickle.loads(future.result())
                except Exception as error:
                    outcome = Failure(f"the cluster lost it: {type(error).__name__}: {error}")
                del pending[index]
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


def _parcel(kind: str, spec: Spec) -> bytes:
    """`spec` with what it takes from this machine's disk: a table's rows, and the user's code."""
    if kind == "agent":
        spec = replace(spec, target=find_agent(spec))
    elif isinstance((env := build_env(spec)).unwrapped, RowsEnv):
        spec = Spec(env, spec.label)
    else:
        env.close()
        if isinstance(found := find_env(spec), EnvSpec):
            found = replace(found, entry_point=env_creator(found))
        spec = replace(spec, target=found)
    with ExitStack() as stack:
        for module in _uninstalled_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(spec)
        except TypeError as error:
            raise UsageError(f"{spec.label!r} cannot be sent to a cluster: {error}") from None


def _uninstalled_modules() -> list[ModuleType]:
    installed = [Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]]
    by_value = cloudpickle.list_registry_pickle_by_value()
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and name not in by_value
        if str(file := vars(module).get("__file__")).endswith(".py")
        if not {"site-packages", "dist-packages"} & set((path := Path(str(file))).parts)
        if not any(map(path.is_relative_to, installed))
    ]


def _play(version: str, bare: bytes, env: bytes, agent: bytes, channel: str, index: int) -> bytes:
    """On the cluster. A process of its own keeps a crashing agent from killing the Dask worker."""
    if version != __version__:
        message = f"a Dask worker has banditlab {__version__}, not {version}; install the same one"
        return cloudpickle.dumps(Failure(message, is_mistake=True))
    news = distributed.Queue(channel, client=distributed.get_client())
    state, key = distributed.get_worker().state, distributed.get_worker().get_current_task()
    _per_thread.worker = worker = getattr(_per_thread, "worker", None) or Worker()

    def job(send: Send) -> Any:
        task, env_spec, agent_spec = map(cloudpickle.loads, (bare, env, agent))
        return replace(task, env=env_spec, agent=agent_spec)(send)

    def forward(message: Progress | Checkpoint) -> None:
        if key not in state.tasks or state.tasks[key].state == "cancelled":
            raise InterruptedError  # Dask cannot stop a running task by itself
        news.put((index, message.done if isinstance(message, Progress) else message.data))

    try:
        return cloudpickle.dumps(worker.call(job, forward))
    except BaseException:
        _per_thread.worker = None
        worker.close()
        raise
