"""Marking what users import."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from .torchmetrics_names import refuse_torchmetrics_arguments

Class = TypeVar("Class", bound=type)
Instance = TypeVar("Instance")
Built = TypeVar("Built")
Arguments = ParamSpec("Arguments")


def public(module: str = "torch_iou") -> Callable[[Class], Class]:
    """Pickles name the class as users import it, so its file is free to move."""

    def mark(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return mark


def takes(
    options_type: Callable[Arguments, Built],
) -> Callable[[Callable[[Instance, Built], None]], Callable[Concatenate[Instance, Arguments], None]]:
    """Give `__init__(self, options)` the signature of the options' class, for callers, `help` and type checkers."""

    def decorate(initialise: Callable[[Instance, Built], None]) -> Callable[Concatenate[Instance, Arguments], None]:
        def __init__(self: Instance, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
            refuse_torchmetrics_arguments(type(self).__name__, keywords)
            initialise(self, options_type(*arguments, **keywords))

        parameters = inspect.signature(options_type).parameters
        receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        vars(__init__)["__signature__"] = inspect.Signature([receiver, *parameters.values()], return_annotation=None)
        __init__.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        __init__.__qualname__ = initialise.__qualname__
        return __init__

    return decorate
