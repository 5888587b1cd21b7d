"""`mechdihedral ablate`."""

import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

from typer import Argument, Exit, Option
from typer.models import OptionInfo

import mechdihedral as md
from mechdihedral.cli.opening import Opening, with_opening
from mechdihedral.cli.options import Json, as_value, print_tables, show
from mechdihedral.errors import InputError, require_choice

if TYPE_CHECKING:
    from mechdihedral.results.result import Result

ALL = "all"
ON_WORDS = (
    "On running products, give --remove or --keep with a --position, as in --remove 0-63 --position 2. "
    "For clusters, fits, patching and steering, add --step."
)
RANGE = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?")  # no layer has a million neurons

Results = dict[str, "Result"]
Named = list[int | str]  # neurons' indices and clusters' names


def _neurons_option(help: str) -> OptionInfo:
    return Option(metavar="NEURONS", help=help)


def _read_neurons(texts: list[str] | None) -> Named | None:
    """The names and indices in an option such as "2D_3,10-19", which may be repeated."""
    if not texts:
        return None
    named: Named = []
    for word in re.findall(r"[^,\s]+", ",".join(texts)):
        indices = RANGE.fullmatch(word)
        if indices is None:
            named.append(word)
            continue
        first = int(indices[1])
        last = int(indices[2] or first)
        if last < first:
            raise InputError(f"Cannot read the neurons {word!r}; put the lower index first.")
        named += range(first, last + 1)
    if not named:
        raise InputError("No neurons were named; give clusters such as 2D_3, indices such as 7 or 10-19, or all.")
    return list(dict.fromkeys(named))


def _expand(named: Named | None, everything: Callable[[], Iterable[int | str]]) -> Named | None:
    """With the word "all" replaced by the clusters' names, or on words by every neuron."""
    if named is None or ALL not in named:
        return named
    return [*everything(), *(each for each in named if each != ALL)]


@with_opening
def ablate(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="One or more checkpoints: this project's, or someone else's.")
    ],
    remove: Annotated[list[str] | None, _neurons_option("Remove these together.")] = None,
    keep: Annotated[list[str] | None, _neurons_option("Keep only these, and remove the rest of the layer.")] = None,
    substitute: Annotated[list[str] | None, _neurons_option("Replace only these with their fits.")] = None,
    mode: Annotated[str, Option(help="What a removed neuron is set to: zero, mean or resample.")] = "zero",
    irreps: Annotated[str | None, Option(help="What the fits use: own, learned or all.")] = None,
    patch: Annotated[list[str] | None, _neurons_option("Give these their activations from another input.")] = None,
    source: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="That input. Default: a random one for each input.")
    ] = None,
    steer: Annotated[list[str] | None, _neurons_option("Let these see g·a and b·h in place of a and b.")] = None,
    a: Annotated[str | None, Option("--a", metavar="G", help="That g. Default: a random one for each input.")] = None,
    b: Annotated[str | None, Option("--b", metavar="H", help="That h. Given alone, it leaves a as it is.")] = None,
    interchange: Annotated[
        bool, Option("--interchange", help="Patch each cluster, and test the change that Algorithm 1 predicts.")
    ] = False,
    layer: Annotated[
        int | None, Option(help="Counted from 0. Default: every layer in the whole table, and otherwise 0.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Decides the random inputs and elements.")] = 0,
    as_json: Json = False,
    *,
    opening: Opening,
) -> None:
    """Replace neurons with their fits, remove them, patch them or steer them.

    By default it substitutes every neuron, and then removes and keeps each cluster in turn. NEURONS are clusters
    and indices, such as 2D_3,2D_6 or 7,10-19, or "all" for every cluster. On running products, --remove and
    --keep edit the --position given, and the table has the accuracy before and after it.
    """
    from mechdihedral.hooks.editing import width_of  # these need torch, which --help must not load
    from mechdihedral.hooks.interventions import Mode
    from mechdihedral.probes.sequences.silencing import silencing
    from mechdihedral.probes.spectral.sinusoids import Scope

    require_choice("mode", mode, get_args(Mode))
    require_choice("irreps", irreps or "own", get_args(Scope))
    removal = cast("Mode", mode)
    removed, kept, substituted, patched, steered = map(_read_neurons, (remove, keep, substitute, patch, steer))
    if source is not None and not patched:
        raise InputError("--source goes with --patch; say which neurons get that input's activations.")
    if (a is not None or b is not None) and not steered:
        raise InputError("--a and --b go with --steer; say which neurons are steered.")
    wants_table = bool(removed or kept or substituted) or not (patched or steered or interchange)

    def examine(file: Path) -> Results:
        stored = opening.read(file)
        # A wrong element is refused before TransformerLens loads.
        source_tokens = None if source is None else opening.task(stored).encode(*source)
        for element in (a, b):
            if element is not None:
                opening.task(stored).element(element)
        analysis = opening.analyse(stored)
        if isinstance(analysis.task, md.tasks.Running):
            if substituted or patched or steered or interchange or not (removed or kept):
                raise InputError(ON_WORDS)
            index = analysis.model.resolve_layer(layer or 0)
            neurons = range(width_of(analysis.model, md.hooks.names.post(index), index, -1))
            without, only = (_expand(named, lambda: neurons) for named in (removed, kept))
            return {"ablation": silencing(analysis, remove=without, keep=only, layer=index, mode=removal, seed=seed)}

        def clusters() -> list[str]:
            return list(analysis.layer(layer or 0).members)

        def together(named: Named) -> Named | None:
            """With "all" alone, the probe tries each cluster as well as all of them."""
            return None if named == [ALL] else _expand(named, clusters)

        results: Results = {}
        if wants_table:
            results["ablation"] = md.probes.ablation(
                analysis,
                remove=_expand(removed, clusters),
                keep=_expand(kept, clusters),
                substitute=_expand(substituted, clusters),
                layer=layer,
                mode=removal,
                seed=seed,
                irreps=cast("Scope | None", irreps),
            )
        if patched:
            results["patching"] = md.probes.patching(analysis, together(patched), source_tokens, layer=layer, seed=seed)
        if steered:
            results["steering"] = md.probes.steering(analysis, together(steered), a=a, b=b, layer=layer, seed=seed)
        if interchange:
            results["interchange"] = md.probes.interchange(analysis, layer=layer or 0, seed=seed)
        return results

    if len(files) == 1:
        show(examine(files[0]), as_json)
    else:
        _show_each(files, examine, as_json)


def _show_each(files: list[Path], examine: Callable[[Path], Results], as_json: bool) -> None:
    """Print each file's results under its name. One that fails is reported, and the others are still examined."""
    from mechdihedral.results.printing import Key

    by_file: dict[str, object] = {}
    key = Key()
    failed = False
    for file in dict.fromkeys(files):
        try:
            results = examine(file)
        except (InputError, OSError) as error:
            print(f"Error: {file}: {error}", file=sys.stderr)
            by_file[str(file)] = {"error": str(error)}
            failed = True
            continue
        if as_json:
            by_file[str(file)] = as_value(results)
        else:
            print(f"\n== {file} ==\n" if key else f"== {file} ==\n")
            key |= print_tables(results.values())
    if as_json:
        print(json.dumps(by_file, allow_nan=False))
    elif key:
        print(f"\n{key}")
    if failed:
        raise Exit(1)
