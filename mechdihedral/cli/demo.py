"""`mechdihedral demo`."""

import textwrap
from pathlib import Path
from typing import Annotated

import mechdihedral as md
from mechdihedral._util.outputs import Outputs
from mechdihedral.cli.options import Json, output, print_tables, show

GROUP = "D18"
SEED = 0
FACTORS = ("r^5", "sr^3")  # the input that Figure 7 shows

MODEL = "run.safetensors"
FIGURE = "figure7.html"
REPORT = "report.html"


def demo(
    out: Annotated[Path, output("The folder for the model and the pages.")] = Path("mechdihedral-demo"),
    as_json: Json = False,
) -> None:
    """Train on D18, print the Cayley graphs and a test of them, and write Figure 7 and the report."""
    outputs = Outputs(out)
    outputs.check([MODEL, FIGURE, REPORT])

    model = md.train(GROUP, "mlp", seed=SEED)
    analysis = md.probes.Analysis(model)
    survey = md.probes.survey(analysis)
    assert model.run is not None and survey.ablation is not None  # a trained MLP has both
    graphs = survey.summary.layers[0]
    if as_json:
        show({"run": model.run, "cayley": graphs, "ablation": survey.ablation}, as_json)
    else:  # the report has the rest, and the key
        print_tables([model.run, graphs])
        print(f"\n{textwrap.fill(survey.ablation.headline(), 80)}")

    decomposition = md.probes.decompose(analysis, *FACTORS)
    # All three or none, so that the pages describe the model beside them.
    written = outputs.write(
        {
            MODEL: md.checkpoints.native.to_bytes(model),
            FIGURE: md.viz.decomposition(decomposition).html,
            REPORT: md.viz.report(survey).html,
        }
    )
    if not as_json:
        print()
        for path in written:
            print(f"Wrote {path}" + (", which explains each word above" if path.name == REPORT else ""))
