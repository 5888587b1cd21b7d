"""Each way in for someone else's model, and `save`, on a small and a large case.

Usage: python benchmarks/importing.py

It prints CPU seconds on one thread, the least of two runs, without the imports. It downloads GPT-2 and DistilGPT-2.
"""

import json
import pickle
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgpack
import numpy as np
import safetensors.torch
import torch
from plain_modules import PlainMLP, Recurrent
from transformers import AutoModelForCausalLM, GPT2Config

import mechdihedral as md
from mechdihedral.importing.own_modules import Builder

Cases = dict[str, Callable[[], object]]
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def files(group: str, folder: Path) -> Cases:
    """A trained MLP in each format, with its elements in a random order."""
    model = md.train(group, progress=False)
    weights = md.models.weights_of(model)
    order = torch.randperm(model.task.order, generator=torch.Generator().manual_seed(0))
    weights |= {name: weights[name][..., order].contiguous() for name in ("unembed.W_U", "unembed.b_U")}
    weights["embed.W_E"] = weights["embed.W_E"][:, order]
    plain = PlainMLP(weights).state_dict()
    arrays = {name: tensor.numpy() for name, tensor in plain.items()}
    torch.save(plain, folder / "torch.pt")
    np.savez(folder / "numpy.npz", **arrays)
    (folder / "pickle.pkl").write_bytes(pickle.dumps(arrays))
    for name, tensor in plain.items():
        safetensors.torch.save_file({name: tensor}, folder / name)
    (folder / "shards.index.json").write_text(json.dumps({"weight_map": {name: name for name in plain}}))
    flax = {"embedding_a.embedding": arrays["left.weight"], "embedding_b.embedding": arrays["right.weight"]}
    for theirs, ours in (("dense_1", "hidden"), ("output_dense", "output")):
        flax |= {f"{theirs}.kernel": arrays[f"{ours}.weight"].T, f"{theirs}.bias": arrays[f"{ours}.bias"]}
    packed = {name: msgpack.packb((each.shape, "float32", each.tobytes())) for name, each in flax.items()}
    (folder / "flax.params").write_bytes(msgpack.packb({name: msgpack.ExtType(1, packed[name]) for name in flax}))
    torch.save(weights, folder / "own.pt")
    code = "import torch, plain_modules\ndef build(): return plain_modules.PlainMLP(torch.load({!r}))"
    (folder / "model.py").write_text(code.format(str(folder / "own.pt")))
    load = partial(md.load, layout="mlp", activation="relu")
    formats = ("torch.pt", "numpy.npz", "pickle.pkl", "shards.index.json", "flax.params")
    return {
        **{f"`load` of `{name}`": partial(load, folder / name) for name in formats},
        "`--module`": lambda: Builder(folder / "model.py", "build").attach(plain, "it", None, torch.device("cpu")),
        "`save`": partial(md.save, model, folder / "own.safetensors"),
        "`load` of our own": partial(md.load, folder / "own.safetensors"),
    }


def modules(group: str, width: int, depth: int, name: str) -> Cases:
    """Untrained modules of a width and depth, and a language model by its name."""
    order = md.tasks.parse(group).order
    sizes = GPT2Config(vocab_size=order + 1, n_positions=512, n_embd=width, n_layer=depth, n_head=4)
    gpt2 = AutoModelForCausalLM.from_config(sizes)
    attach = partial(md.hooks.attach, progress=False)
    return {
        "`attach` of a GPT-2, on a table": partial(attach, gpt2, group, equals_token=True),
        "`attach` of a GPT-2, on words": partial(attach, gpt2, f"{group}:running"),
        "`attach` of an `nn.GRU`": partial(attach, Recurrent(order, width, depth, fused=True), f"{group}:running"),
        "`attach` of a Python loop": partial(attach, Recurrent(order, width, depth, fused=False), f"{group}:running"),
        "`prompts` of a model by name": partial(md.hooks.prompts, name, ["See you on {}"], WEEKDAYS),
    }


def seconds(work: Callable[[], object]) -> float:
    """The CPU time of one run."""
    began = time.process_time()
    work()
    return time.process_time() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small = files("D9", Path(one)) | modules("S3", 32, 1, "distilbert/distilgpt2")
        large = files("D128", Path(other)) | modules("S5", 256, 4, "openai-community/gpt2")
        print("| Seconds | Small | Large |", "|---|---|---|", sep="\n")
        for row in small:
            least = [min(seconds(cases[row]) for _ in range(2)) for cases in (small, large)]
            print(f"| {row} | {least[0]:.2f} | {least[1]:.2f} |", flush=True)
