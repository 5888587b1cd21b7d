"""`mechdihedral trajectory`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mechdihedral as md
from mechdihedral.cli.destination import STILLS, check_output
from mechdihedral.cli.opening import Opening, with_opening
from mechdihedral.cli.options import Json, output, show

FILES_HELP = "A run's checkpoints, their folder, or one file that holds snapshots or a list of state dicts."
MASK_HELP = "The training rows, as a .npy, .pt, .csv or .txt file of booleans, row indices or tokens."


@with_opening
def trajectory(
    files: Annotated[list[Path], Argument(metavar="FILES...", help=FILES_HELP)],
    train_mask: Annotated[Path | None, Option(help=MASK_HELP)] = None,
    layer: Annotated[int, Option(help="Counted from 0.")] = 0,
    out: Annotated[Path | None, output("Also draw it, as a .png, .svg or .pdf file.")] = None,
    as_json: Json = False,
    *,
    opening: Opening,
) -> None:
    """Follow each irrep's rise over the checkpoints of one run, or the stages in which running products are learned."""
    check_output(out, *STILLS)
    from mechdihedral.probes.dynamics.trajectory import follow  # only now, so that a mistake above is told quickly

    steps = opening.read_history(files, train_mask)
    if opening.view is not None:
        steps = steps.view(opening.view)
    if opening.step:
        last_step = steps.final.step()
        steps = steps.seen_as(last_step, last_step.train_mask)
    final = md.probes.Analysis(steps.final, **opening.options)
    name = "tracking" if isinstance(final.task, md.tasks.Running) else "trajectory"
    result = md.probes.tracking(final, snapshots=steps) if name == "tracking" else follow(steps, final, layer)
    _, plot = md.probes.registry.plots()[name]
    show({name: result}, as_json, "" if out is None else f"Wrote {plot.function(result).save(out)}")
