"""The options that several commands share, and how they print."""

import functools
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option
from typer.models import OptionInfo

import mechdihedral as md
from mechdihedral.errors import InputError
from mechdihedral.notes import listed

if TYPE_CHECKING:
    from mechdihedral.probes.registry import Probe
    from mechdihedral.results.printing import Key
    from mechdihedral.results.result import Result

GROUP_HELP = (
    "D18, C113, S5, A5, Dic6, Q8, C3xS3, U113 (times mod 113), D18:a/b, random36, a mixture such as D18+C36 or "
    "D18+C36:shared, running products such as S4:running or D6:running(r,s), or a table as a .csv or .npy file."
)
ARCH_HELP = "mlp, transformer, rnn, gru, lstm, linear_rnn, or a plugin's. Default: mlp; rnn for running products."
LENGTH_HELP = "Factors in a product, 2 to 5; or a word's length for running products, to 4096. Default: 2, or 16."

Command = Callable[..., None]

By = Annotated[
    str | None, Option(help="Split Figure 7 by cluster or by irrep. Default: by cluster where that is faithful.")
]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Layer = Annotated[int | None, Option(help="Counted from 0.")]
Over = Annotated[
    str | None, Option(help="Read a layer over the inputs, or over the answer, as a deep layer needs. Default: inputs.")
]
Patience = Annotated[
    float | None, Option(metavar="SECONDS", help="How long to wait while the cluster has no workers. Default: 300.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A dask scheduler. Default: a local cluster.")]
Workers = Annotated[int | None, Option(min=1, help="Local worker processes. Default: one a core.")]


def output(help: str) -> OptionInfo:
    """The option --output, or -o, with this help."""
    return Option("--output", "-o", help=help)


def with_options(
    keyword: str, shared: Mapping[str, inspect.Parameter], gather: Callable[..., object]
) -> Callable[[Command], Command]:
    """Give a command some `shared` options. It receives their values as one `keyword`, made by `gather`."""

    def decorate(command: Command) -> Command:
        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != keyword]
        parameters = [*own, *shared.values()]

        @functools.wraps(command)
        def run(**values: object) -> None:
            values[keyword] = gather(**{name: values.pop(name) for name in shared})
            command(**values)

        # Typer reads both of these.
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def as_value(results: Mapping[str, "Result"]) -> dict[str, object]:
    """Results in JSON's types: a lone result itself, and several as an object by name."""
    by_name = {name: result.to_dict() for name, result in results.items()}
    first, *others = by_name.values()
    return dict(by_name) if others else first


def print_tables(results: Iterable["Result"]) -> "Key":
    """Print some results, with each of their warnings once, and give the key to them all."""
    from mechdihedral.results.printing import Key, as_text  # NumPy would slow --help

    blocks = [block for result in results for block in result.blocks()]
    print(as_text(blocks), flush=True)
    return Key.of(blocks)


def show(results: Mapping[str, "Result"], as_json: bool, closing: str = "") -> None:
    """Print results as one JSON value; or as tables with one key, and then any `closing` line."""
    if as_json:
        print(json.dumps(as_value(results), allow_nan=False))
        return
    if key := print_tables(results.values()):
        print(f"\n{key}")
    if closing:
        print(f"\n{closing}" if key else closing)


def keywords_for(probe: "Probe", **flags: object) -> dict[str, Any]:
    """The flags that were given, as keywords for a probe.

    Raises:
        InputError: If it does not take one of them.
    """
    given = {name: value for name, value in flags.items() if value is not None}
    for name in given:
        if name not in probe.parameters:
            able = [other.name for other in md.probes.registered().values() if name in other.parameters]
            raise InputError(f"--{name} is for {listed(able)}, and not for the probe {probe.name}; leave out --{name}.")
    return given
