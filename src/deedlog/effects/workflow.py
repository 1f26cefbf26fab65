"""Declaring a workflow: a function that a worker carries out, and runs again from the top whenever it resumes."""

import inspect
from collections.abc import Callable
from typing import Any, overload

from deedlog.effects.declaration import checked_arguments
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_name
from deedlog.projections.effect_state import EffectState

# Given a memory and an effect that has been decided or settled, or whose program may have died since: the arguments to
# resume with, or None if nothing is left to do.
Adopter = Callable[[Any, EffectState], dict[str, Any] | None]


class Workflow:
    """A function of a run and of JSON arguments. Calling it directly runs it here and now.

    A parameter named `mem` gets the worker's memory. `adopts` lets a workflow take up work that began outside a
    worker, such as a framework's graph that has stopped for an approval.
    """

    def __init__(self, function: Callable[..., Any], name: str | None = None, adopts: Adopter | None = None) -> None:
        self.name = check_name(name or getattr(function, "__name__", None), "workflow's name")
        self.function, self.adopts = function, adopts
        self.is_async = inspect.iscoroutinefunction(function)
        self.__doc__ = function.__doc__
        declared = inspect.signature(function)
        parameters = list(declared.parameters.values())
        if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            raise InvalidInput(f"The first parameter of the workflow {self.name} must be its run.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInput(f"{self.name} is a generator, so calling it would not do anything.")
        self.takes_memory = "mem" in declared.parameters
        self._signature = declared.replace(parameters=[each for each in parameters[1:] if each.name != "mem"])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<workflow {self.name}>"

    def bind(self, arguments: dict[str, Any], **of_run: str | None) -> dict[str, Any]:
        """A checked copy of the arguments, with the run's user and conversation if the function names them."""
        named = {name: value for name, value in of_run.items() if value and name in self._signature.parameters}
        try:
            self._signature.bind(**arguments, **named)
        except TypeError as error:
            raise InvalidInput(f"{self.name} cannot be called so: {error}. Nothing was written.") from None
        return checked_arguments(self.name, arguments | named)


def submission_of(given: Workflow | str, arguments: dict[str, Any], **of_run: str | None) -> tuple[str, dict[str, Any]]:
    """The name and arguments to record for a run. A program that only starts runs may know just the name."""
    if isinstance(given, Workflow):
        return given.name, given.bind(arguments, **of_run)
    if not isinstance(given, str):
        raise InvalidInput("start takes a function declared with @deedlog.workflow, or its name. Nothing was written.")
    return check_name(given, "workflow's name"), checked_arguments(given, arguments)


@overload
def workflow(function: Callable[..., Any], /) -> Workflow: ...
@overload
def workflow(*, name: str) -> Callable[[Callable[..., Any]], Workflow]: ...
def workflow(function: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
    """Declare a function, sync or async, that `mem.start` can hand to a worker. It takes its run first.

    The worker runs it from the top after each wait or crash, so whatever must not be repeated goes through `run.call`
    or `run.step`. Runs that have been started know it by `name`, so keep that when renaming the function.

    Its other arguments are JSON. A parameter named `mem` gets the worker's memory.
    """
    return (lambda later: Workflow(later, name)) if function is None else Workflow(function, name)
