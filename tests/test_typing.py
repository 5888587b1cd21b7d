"""What an editor and a type checker make of a user's script."""

import re
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

ROOT = Path(__file__).parent.parent
START = """\
import mechdihedral as md
from mechdihedral import hooks, probes, viz

model = md.train("D18", "mlp", seed=0, layers=2, learning_rate=0.01)
logits, cache = model.run_with_cache(model.task.tokens)
graphs = probes.cayley(cache, force=True)
"""
RIGHT = """\
loaded = md.load("theirs.pt", group="D59")
share: float = graphs["2D_6"].share + probes.performance(probes.Analysis(loaded)).accuracy
solved: bool = model.run is not None and model.run.solved
with hooks.substitute(model, probes.sinusoids(cache), "2D_6"), hooks.ablate(model, graphs["2D_6"], mode="mean"):
    model(model.task.encode("r", 3)).argmax()
viz.decomposition(probes.decompose(cache, a="r^5", b=3)).save("figure7.html")
md.save(model, "run.safetensors")
"""
WRONG = [
    'md.trian("D18")',
    'md.train("D18", sede=0)',
    'md.train("D18", width="wide")',
    'md.train("D18", optimizer="adamm")',
    'md.load("theirs.pt", gruop="D59")',
    "probes.cayley(3.14)",
    "probes.caley(cache)",
    "probes.cayley(cache, forse=True)",
    'probes.sinusoids(cache, irreps="some")',
    'hooks.ablate(model, [1], mode="random")',
    'hooks.atach(model, "D18")',
    'graphs["2D_6"].reflexion',
    "model.run and model.run.sovled",
    'text: str = md.load("run.safetensors")',
    "viz.decomposition(graphs)",
]


def test_mypy_accepts_a_right_script_and_rejects_each_mistake(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(START + RIGHT + "\n".join(WRONG))
    # From the project's folder, so that it shares the cache of `make lint`.
    checked = subprocess.run([sys.executable, "-m", "mypy", script], cwd=ROOT, capture_output=True, text=True)
    lines = script.read_text().splitlines()
    rejected = {lines[int(number) - 1] for number in re.findall(r"script\.py:(\d+): error", checked.stdout)}
    assert rejected == set(WRONG), checked.stdout


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("md.", {"train", "load", "probes", "sweep"}),
        ("model.", {"run", "task", "run_with_cache", "W_U"}),
        ("model.run.", {"solved", "history", "train_mask"}),
        ('graphs["2D_6"].', {"reflection", "edges", "geometry"}),
    ],
)
def test_an_editor_completes(typed, expected):
    script = jedi.Script(START + typed, project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment())
    assert expected <= {completion.name for completion in script.complete()}
