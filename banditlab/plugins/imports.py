"""Importing what a SPEC names: a built-in agent, `module:Name` or `file.py:Name`."""

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import cloudpickle

from banditlab.agents import agent_class
from banditlab.errors import UsageError, unknown
from banditlab.plugins.spec import Spec


def find_agent(spec: Spec) -> Any:
    """The class, factory or instance that `spec` names."""
    if not isinstance(spec.target, str):
        return spec.target
    refuse_bare_file(spec.target)
    return load_target(spec.target) if ":" in spec.target else agent_class(spec.target)


def refuse_bare_file(target: str) -> None:
    if target.endswith(".py"):
        raise UsageError(f"name the class as well as the file: {target}:Name")
    if target.lower().endswith((".csv", ".tsv", ".parquet", ".gz")):
        raise UsageError(f"a table is the environment table,path={target},label=COLUMN")


def load_target(target: str) -> Any:
    source, _, name = target.rpartition(":")
    module = import_source(source)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if callable(value)]
        raise UsageError(f"{source}: {unknown('name', name, defined)}")
    return getattr(module, name)


def import_source(source: str) -> Any:
    if source.endswith(".py"):
        return _import_file(Path(source).expanduser().resolve())
    if all(part.isidentifier() for part in source.split(".")):
        try:
            return importlib.import_module(source)
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):
                raise  # the module was found, and failed
    raise UsageError(f"no module named {source!r}; for a file, write file.py:Name")


def _import_file(path: Path) -> Any:
    if not path.is_file():
        raise UsageError(f"no such file: {path}")
    source = path.read_bytes()
    # Named by content, so that an edited file is loaded afresh.
    name = f"_banditlab_plugin_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module_spec = importlib.util.spec_from_file_location(name, path)
        assert module_spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(module_spec)
        sys.path.insert(0, str(path.parent))  # like a script, it may import its neighbours
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.path.remove(str(path.parent))
        cloudpickle.register_pickle_by_value(module)  # no other process could import it by name
    return sys.modules[name]
