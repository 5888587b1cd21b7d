"""`--module model.py:build`: every command reads a file through the user's own code."""

import json
import sys

import numpy as np
import own_models as own
import pytest
import sequence_models
import torch

import mechdihedral as md

CODE = """
import own_models as own
import torch
from sizes_beside import SIZES

import mechdihedral as md

def build():
    print(SIZES)
    return own.MLP(**SIZES)

def attached():
    module = own.MLP(**SIZES, spare=3)
    return md.hooks.attach(module, encode=lambda tokens: tokens + 3, classes=slice(3, None))

def narrow():
    return own.MLP(order=36)

def broken():
    return own.MLP(depth=2)

def weights():
    return build().state_dict()

ONLY = build()

def same():
    return ONLY

def public():
    return own.Decoder(order=97, width=128, neurons=512)
"""
ORDER = np.random.default_rng(0).permutation(36)


@pytest.fixture(scope="module")
def folder(mlp, tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    module = own.copy_of(mlp, ORDER)
    sizes = {"order": 36, "width": module.embed.shape[-1], "neurons": module.dense.out_features}
    (folder / "sizes_beside.py").write_text(f"SIZES = {sizes}")
    (folder / "model.py").write_text(CODE)
    (folder / "script.py").write_text("import argparse\nargparse.ArgumentParser().parse_args(['--unknown'])")
    (folder / "unnamed.py").write_text("raise AssertionError('nobody named this file')")
    torch.save({"model": module.state_dict()}, folder / "final.pt")
    torch.save(own.copy_of(mlp, ORDER, spare=3, offset=3).state_dict(), folder / "offset.pt")
    (folder / "run").mkdir()
    torch.save(module.state_dict(), folder / "run" / "step_900.pt")
    torch.save(own.shaken(module).state_dict(), folder / "run" / "step_0.pt")
    return folder


@pytest.fixture
def run(cli, folder, monkeypatch):
    monkeypatch.chdir(folder)

    def run(line, function="build"):
        status, out, err = cli(*line.split(), "--module", function if ":" in function else f"model.py:{function}")
        assert str(folder) not in sys.path
        return json.loads(out) if "--json" in line and not status else (status, out + err)

    return run


@pytest.mark.parametrize(("file", "function"), [("final.pt", "build"), ("offset.pt", "attached")])
def test_the_group_and_its_order_are_read_from_the_files_weights(run, mlp, file, function):
    status, printed = run(f"probe {file} -p performance", function)
    assert status == 0 and "D18" in printed and "an order of its own" in printed and "Warning" not in printed
    assert f"The module of model.py:{function} has the weights of {file}" in " ".join(printed.split())
    found = run(f"probe {file} -p performance --json", function)
    assert f"{md.probes.performance(mlp).scores['margin']:.3f}"[:-1] in json.dumps(found)


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("ablate final.pt run/step_900.pt --remove 0", None),
        ("explain final.pt r s -o seven.html", "seven.html"),
        ("plot final.pt neuron 0 -o neuron.png", "neuron.png"),
        ("compare final.pt run/step_900.pt", None),
    ],
)
def test_each_command(run, folder, line, written):
    status, printed = run(line)
    assert status == 0
    assert (folder / written).exists() if written else "D18" in printed


def test_this_projects_own_file_beside_another(run, checkpoint):
    status, printed = run(f"compare final.pt {checkpoint}")
    assert status == 0 and "D18" in printed
    assert "--module is not used" in " ".join(run(f"probe {checkpoint} -p performance")[1].split())


def test_each_file_gets_a_module_of_its_own(run):
    line = "ablate final.pt run/step_0.pt --group D18 --force --remove 0"
    first, second = run(line)[1].split("== run/step_0.pt ==")
    assert "has not reached 100%" in second and "has not reached 100%" not in first
    assert "the same module each time" in run("compare final.pt run/step_900.pt", "same")[1]


@pytest.mark.parametrize("source", ["run", "run/step_0.pt run/step_900.pt"])
def test_a_series(run, source):
    losses = run(f"trajectory {source} --json")["losses"]
    assert [row["step"] for row in losses] == [0, 900]
    assert losses[0]["accuracy"] < 0.1 and losses[1]["accuracy"] == 1


@pytest.mark.parametrize(
    ("line", "function", "message"),
    [
        ("probe final.pt", "narrow", "final.pt does not fit the module of model.py:narrow: its embed has no place"),
        ("probe final.pt", "broken", "model.py:broken fails at line 20: TypeError"),
        ("probe final.pt", "weights", "must return a torch module or an attached model, not OrderedDict"),
        ("probe final.pt", "absent", "has no function absent"),
        ("probe final.pt", "ONLY", "has no function ONLY"),
        ("probe final.pt", "script.py:build", "exits when it is run"),
        ("probe final.pt", "nowhere.py:build", "nowhere.py"),
        ("probe final.pt", "model:build", "as model.py:build"),
        ("probe final.pt --activation relu", "build", "leave --activation out"),
        ("probe final.pt --group C36", "build", "table of D18, not C36"),
        ("probe offset.pt --group C36", "attached", "as D18, not C36"),
        ("probe run/step_0.pt --group D18 --min-accuracy 0.5", "build", "short of --min-accuracy"),
    ],
)
def test_a_mistake_gets_one_line(run, line, function, message):
    status, printed = run(line, function)
    assert status == 1 and message in printed.splitlines()[-1] and "Traceback" not in printed


def test_a_stated_layout_needs_no_module(cli, folder):
    layers = [
        torch.nn.Embedding(6, 4),
        torch.nn.Flatten(),
        torch.nn.Linear(8, 9),
        torch.nn.ReLU(),
        torch.nn.Linear(9, 6),
    ]
    torch.save(own.shaken(torch.nn.Sequential(*layers)).state_dict(), folder / "plain.pt")
    line = f"probe {folder}/plain.pt -p performance --group D3 --min-accuracy 0 --activation relu".split()
    status, _, error = cli(*line)
    assert status == 1 and "--layout mlp" in error and "--module model.py:build" in error
    assert cli(*line, "--layout", "mlp")[0] == 0


def test_a_public_transformer_gets_a_report(run, folder, reference_folder):
    status, printed = run(f"report {reference_folder}/outside/porth_C97_T.pt -o public.html", "public")
    page = (folder / "public.html").read_text()
    assert status == 0 and "Warning: this model has not" not in printed
    assert all(name in page for name in ("C97", "2D_5", "2D_14", "2D_20", "2D_36", "2D_37"))
    assert "2D_32 and 2D_48 form Cayley graphs" in page and "2D_20 forms no whole graph: it is flat" in page


def test_running_products(run, folder):
    code = "import sequence_models, mechdihedral as md\ndef build():\n    return sequence_models.Automaton({}, {}, {})"
    (folder / "automaton.py").write_text(code.format("md.tasks.resolve('S3').group", "range(6)", "range(6)"))
    module = sequence_models.Automaton(md.tasks.resolve("S3").group, range(6), range(6))
    (folder / "words").mkdir()
    torch.save(module.state_dict(), folder / "words" / "step_5.pt")
    torch.save(module.state_dict() | {"steps": module.steps.detach().roll(1, 0)}, folder / "words" / "step_0.pt")

    status, printed = run(
        "probe words/step_5.pt --group S3:running --min-accuracy 1 --step -p performance", "automaton.py:build"
    )
    assert status == 0 and "gets 100% of the table" in printed
    status, printed = run("trajectory words --group S3:running", "automaton.py:build")
    early, late = (row.split() for row in printed.splitlines() if row.split()[1:4] == ["9", "to", "16"])
    assert (early[0], late[0], late[-1]) == ("0", "5", "100%") and float(early[-1].rstrip("%")) < 50
