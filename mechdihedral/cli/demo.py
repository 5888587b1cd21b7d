"""`mechdihedral demo`."""

from pathlib import Path
from typing import Annotated

import mechdihedral as md
from mechdihedral.cli.options import Json, check_output, output, show
from mechdihedral.errors import InputError


def demo(
    out: Annotated[Path, output("The folder for the model and the pages.")] = Path("mechdihedral-demo"),
    as_json: Json = False,
) -> None:
    """Train on D18, print the Cayley graphs and the ablation table, and write Figure 7 and the report."""
    checkpoint, figure, report = out / "run.safetensors", out / "figure7.html", out / "report.html"
    check_output(figure, ".html")
    model = md.train("D18", "mlp", seed=0)
    try:
        md.save(model, checkpoint, overwrite=False)
        written = [checkpoint]
    except InputError:  # a model from an earlier demo, or the user's own, stays as it is
        written = []
    analysis = md.probes.Analysis(model)
    survey = md.probes.survey(analysis)
    show({"run": model.run, "cayley": survey.summary.layers[0], "ablation": survey.ablation}, as_json)
    written += [md.viz.decomposition(md.probes.decompose(analysis, "r^5", "sr^3")).save(figure)]
    written += [md.viz.report(survey).save(report)]
    if not as_json:
        print("", *(f"Wrote {path}" for path in written), sep="\n")
        if checkpoint not in written:
            print(f"Left {checkpoint} as it was.")
