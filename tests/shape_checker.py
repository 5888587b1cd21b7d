"""Runtime checks of jaxtyping annotations. Under typeguard 4, `typechecked` would check nothing."""

import functools
import inspect

import typeguard


def checked(function):
    """Check the array arguments and result of `function`. The product checks other input with its own errors."""
    signature = inspect.signature(function)
    shaped = {name: p.annotation for name, p in signature.parameters.items() if "jaxtyping" in repr(p.annotation)}
    returns_shaped = "jaxtyping" in repr(signature.return_annotation)
    if not shaped and not returns_shaped:
        return function

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if name in shaped:
                typeguard.check_type(value, shaped[name])
        result = function(*args, **kwargs)
        if returns_shaped:
            typeguard.check_type(result, signature.return_annotation)
        return result

    return wrapper
