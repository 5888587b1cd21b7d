import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from sympy.combinatorics import AlternatingGroup
from test_models import every_architecture

import mechdihedral as md
from mechdihedral import InputError, groups, models, probes, tasks
from mechdihedral.models import Architecture

DATA = Path(__file__).parent / "data"


@every_architecture
def test_a_round_trip_gives_identical_logits(architecture, tmp_path):
    model = md.train(tasks.dihedral(3, length=3), architecture, steps=3, snapshots=2, seed=9)
    loaded = md.load(md.save(model, tmp_path / "run.safetensors"))
    assert torch.equal(loaded(model.task.tokens), model(model.task.tokens))
    assert loaded.architecture == architecture and loaded.run.to_dict() == model.run.to_dict()
    assert np.array_equal(loaded.run.train_mask, model.run.train_mask)
    assert np.array_equal(loaded.run.snapshots[3]["embed.W_E"], models.weights_of(model)["embed.W_E"])


@pytest.mark.parametrize(
    "task",
    [
        tasks.random_table(6, seed=3),
        tasks.parse("C2xQ8"),
        tasks.from_table(groups.by_name("A4").table.T, [f"=g{i}</b>" for i in range(12)]),
        tasks.from_table(groups.Dihedral(3).table, "uvwxyz"),
    ],
    ids=str,
)
def test_every_kind_of_task_is_stored_whole(task, tmp_path):
    loaded = md.load(md.save(models.build(task, Architecture(width=8)), tmp_path / "run.safetensors")).task
    assert torch.equal(loaded.labels, task.labels) and loaded.is_group == task.is_group
    assert (loaded.name, loaded.group.names, list(loaded.group.irreps)) == (
        task.name,
        task.group.names,
        list(task.group.irreps),
    )


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
def test_format_1_opens_whole(kind):
    """These files were written by the first release, under TransformerLens 3. Never regenerate them."""
    model, known = md.load(DATA / f"format1-{kind}.safetensors"), json.loads((DATA / "format1.json").read_text())[kind]
    assert np.allclose(model(model.task.encode("r", "sr^2"))[0, -1].detach(), known["logits"], atol=1e-4)
    assert model.run.to_dict()["recipe"] == known["recipe"] and len(model.run.history) == known["history"]
    assert np.flatnonzero(~model.run.train_mask).tolist() == known["test_rows"]
    assert list(model.run.snapshots) == known["snapshots"]


def rewrite(path, change_header=lambda header: None, change_tensors=lambda tensors: None):
    with safe_open(path, "pt") as opened:
        header = json.loads(opened.metadata()["mechdihedral"])
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change_header(header)
    change_tensors(tensors)
    save_file(tensors, path, {"mechdihedral": json.dumps(header)})


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "There is no file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a checkpoint"),
        (lambda path: path.write_bytes(path.read_bytes()[:-999] + b"\x01" + path.read_bytes()[-998:]), "checksum"),
        (lambda path: rewrite(path, lambda header: header.update(format=2)), "format 2.*upgrade"),
        (lambda path: rewrite(path, lambda header: header.pop("task")), "header"),
        (lambda path: rewrite(path, change_tensors=lambda t: t["embed.W_E"].fill_(torch.nan)), "NaN"),
        (lambda path: save_file({"weight": torch.zeros(2)}, path), "--group"),
    ],
)
def test_a_bad_file_gets_one_clear_line(checkpoint, tmp_path, damage, message):
    path = tmp_path / "run.safetensors"
    path.write_bytes(checkpoint.read_bytes())
    damage(path)
    with pytest.raises(InputError, match=message) as error:
        md.load(path)
    assert "\n" not in str(error.value)


def test_pickled_code_is_never_run(tmp_path):
    torch.save({"model": Bomb(tmp_path / "ran")}, tmp_path / "theirs.pt")
    with pytest.raises(InputError, match="pickled code"):
        md.load(tmp_path / "theirs.pt", group="D3")
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_leaves_the_old_file_whole(mlp, tmp_path, monkeypatch):
    path = tmp_path / "run.safetensors"
    path.write_bytes(b"old")
    with pytest.raises(InputError, match="exists"):
        md.save(mlp, path, overwrite=False)

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space left.*run.safetensors"):
        md.save(mlp, path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def their_mlp(model, order):
    """In Chughtai et al.'s layout, which has no biases, with their element i being our order[i]."""
    weights = models.weights_of(model)
    ones = torch.ones(2, model.task.order, 1)
    embeddings = torch.cat([weights["embed.W_E"], ones], dim=2)[:, order]
    halves = weights["blocks.0.mlp.W_in"].chunk(2)
    matrix = torch.cat([part for half in halves for part in (half, weights["blocks.0.mlp.b_in"][None] / 2)])
    return {"W_x": embeddings[0], "W_y": embeddings[1], "W": matrix, "W_U": weights["unembed.W_U"][:, order]}


def test_mirrored_reflections_are_reported_in_the_papers_order(mlp, tmp_path):
    torch.save(their_mlp(mlp, [*range(19), *range(35, 18, -1)]), tmp_path / "theirs.pt")
    theirs = md.load(tmp_path / "theirs.pt", group="d_18")
    assert "r^k·s" in theirs.notes[0]
    assert probes.cayley(theirs).to_frame()["candidates"].equals(probes.cayley(mlp).to_frame()["candidates"])
    assert md.load(md.save(theirs, tmp_path / "ours.safetensors")).notes == theirs.notes
    for group, message in (("C36", "No element order of C36 fits"), ("D9", "36 tokens.*18 elements")):
        with pytest.raises(InputError, match=message):
            md.load(tmp_path / "theirs.pt", group=group)


def test_a_users_own_order_needs_their_table(mlp, tmp_path):
    order = np.random.default_rng(0).permutation(36)
    torch.save({"state_dict": their_mlp(mlp, order)}, tmp_path / "theirs.pt")
    with pytest.raises(InputError, match="give the table"):
        md.load(tmp_path / "theirs.pt", group="D18")
    theirs = md.load(tmp_path / "theirs.pt", group=np.argsort(order)[mlp.task.table[np.ix_(order, order)]])
    assert theirs.task.name == "D18" and probes.performance(theirs).accuracy == 1


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("listing", ["lexicographic", "sympy"])
def test_permutation_orders(listing, inverted, tmp_path):
    task = tasks.alternating(4)
    listed = np.array(list(AlternatingGroup(4).generate(af=True)))
    order = task.group.index(listed) if listing == "sympy" else np.arange(12)
    model = md.train(task, train_fraction=0.995, steps=300, penalty=1e-5)
    torch.save(their_mlp(model, task.group.inverse[order] if inverted else order), tmp_path / "theirs.pt")
    (note, *_) = md.load(tmp_path / "theirs.pt", group="A4").notes
    assert listing in note and ("a applied first" in note) == inverted


@pytest.mark.parametrize("equals_class", [False, True])
@pytest.mark.parametrize("wrapped", [False, True])
def test_the_grokking_layout(transformer, wrapped, equals_class, tmp_path):
    state = {}
    for name, tensor in models.weights_of(transformer).items():
        if name.endswith(("W_U", "b_U", "W_E")) and equals_class:
            tensor = torch.nn.functional.pad(tensor, (0, 0, 0, 1) if name.endswith("W_E") else (0, 1), value=9)
        tensor = tensor.flatten(0, 1) if name.endswith("W_O") else tensor
        state[name] = tensor.mT if ".W_" in name and not name.endswith(("W_U", "W_pos")) else tensor
    torch.save({"model": state, "epoch": 3} if wrapped else state, tmp_path / "theirs.pth")
    theirs, tokens = md.load(tmp_path / "theirs.pth", group="D9"), transformer.task.tokens
    assert torch.allclose(theirs(tokens), transformer(tokens), atol=1e-4) and "grokking" in theirs.notes[0]


@pytest.mark.parametrize("norm", ["LN", "RMS"])
def test_a_hooked_transformers_state_dict_with_a_layer_norm(norm, tmp_path):
    task, architecture = (
        tasks.dihedral(3),
        Architecture("transformer", 2, 24, 16, "gelu", 2, d_head=5, normalization=norm),
    )
    model = models.build(task, architecture)
    torch.save(models.weights_of(model), tmp_path / "theirs.pt")
    stored = md.checkpoints.read(tmp_path / "theirs.pt", "D3", activation="gelu", min_accuracy=0)
    assert stored.architecture == architecture and "has not reached 100%" in stored.notes[1]


def test_unknown_layouts_and_the_wrong_group_are_refused(checkpoint, tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "theirs.pt")
    with pytest.raises(InputError, match="hooks.attach"):
        md.load(tmp_path / "theirs.pt", group="D3")
    with pytest.raises(InputError, match="trained on D18"):
        md.load(checkpoint, group="D19")
