"""Runtime checks of jaxtyping annotations. Under typeguard 4, `typechecked` would check nothing."""

import dataclasses
import functools
import inspect

import jaxtyping
import numpy as np
import torch
import typeguard
from jaxtyping import AbstractArray, jaxtyped

# jaxtyping's import hook would wrap every function, with shapes or without, and compile each closure anew whenever it
# is defined. This leaves the wrapping to `checked`.
jaxtyping.jaxtyped = lambda typechecker: typechecker


def checked(function):
    """Check the array arguments and result of `function`. The product checks other input with its own errors."""
    if inspect.isclass(function):
        if dataclasses.is_dataclass(function) and "__init__" in vars(function):
            function.__init__ = checked(function.__init__)
        return function
    shaped = {name: hint for name, hint in function.__annotations__.items() if "jaxtyping" in repr(hint)}
    if not shaped:
        return function
    signature = inspect.signature(function)
    passed = set()

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        forms = (tuple(kwargs), _form((*args, *kwargs.values(), result)))
        if forms not in passed:
            values = signature.bind(*args, **kwargs).arguments | {"return": result}
            with jaxtyped("context"):  # in which an axis has one size
                for name, hint in shaped.items():
                    if name in values:
                        _check(values[name], hint, f"{function.__qualname__}: {name}")
            passed.add(forms)
        return result

    return wrapper


def _check(value, hint, place):
    if inspect.isclass(hint) and issubclass(hint, AbstractArray) and isinstance(value, hint):  # the usual case, quickly
        return
    try:
        typeguard.check_type(value, hint)
    except typeguard.TypeCheckError as error:
        raise TypeError(f"{place} is {_form(value)}, and not {hint}") from error


def _form(value):
    """All that the check of a value depends on. Of a list or a dict, typeguard looks at the first item."""
    if isinstance(value, tuple):
        return tuple(map(_form, value))
    if isinstance(value, list | dict) and value:
        return type(value), _form(next(iter(value.items() if isinstance(value, dict) else value)))
    if isinstance(value, np.ndarray | torch.Tensor):
        return type(value), value.shape, value.dtype
    return type(value)
