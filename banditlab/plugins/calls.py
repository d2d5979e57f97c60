"""Calling or copying what a SPEC names, with errors that say what the user got wrong."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium

from banditlab.errors import UsageError, unknown
from banditlab.plugins.spec import Spec


def signature_of(function: Any) -> inspect.Signature:
    """From Python 3.14 this evaluates annotations, whose names may be imported only for typing."""
    if sys.version_info < (3, 14):
        return inspect.signature(function)
    from annotationlib import Format

    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def accepts(function: Any, keyword: str) -> bool:
    if not callable(function):
        return False
    parameters = signature_of(function).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


@contextmanager
def blaming(kind: str, spec: Spec) -> Iterator[None]:
    """Put the label of `spec` in front of a mistake's message."""
    try:
        yield
    except (UsageError, gymnasium.error.Error) as error:
        raise UsageError(f"{kind} {spec.label!r}: {error}") from None


def copy_instance(instance: Any, spec: Spec) -> Any:
    if spec.options:
        raise UsageError("an instance takes no options; pass its class instead")
    try:
        return copy.deepcopy(instance)
    except TypeError as error:
        raise UsageError(f"each run needs a copy, but {error}; pass a class or factory") from None


def check_call(
    factory: Callable[..., Any],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    consumed_elsewhere: Iterable[str] = (),
) -> None:
    """Tell a wrong option apart from a TypeError inside the user's own code."""
    if not callable(factory):
        kind = type(factory).__name__
        advice = "; wrap it as TableEnv(frame, label=COLUMN)" if kind == "DataFrame" else ""
        raise UsageError(f"a {kind} is not a class, a factory or an instance{advice}")
    signature = signature_of(factory)
    options = {name: value for name, value in options.items() if name not in consumed_elsewhere}
    for name in options:
        if not accepts(factory, name):
            raise UsageError(unknown("option", name, list(signature.parameters)[len(arguments) :]))
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        given = "the observation space, the action space and " if arguments else ""
        called = "its __init__" if inspect.isclass(factory) else "it"
        raise UsageError(f"{called} is called with {given}its options, but: {error}") from None
