"""`mechdihedral train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mechdihedral as md
from mechdihedral import files
from mechdihedral.cli.options import GROUP_HELP, Device, Json, output, show


def train(
    group: Annotated[str, Argument(metavar="GROUP", help=GROUP_HELP)],
    out: Annotated[Path | None, output("The checkpoint to write. Default: GROUP-ARCH-SEED.safetensors.")] = None,
    arch: Annotated[str, Option(help="mlp, transformer or rnn.")] = "mlp",
    seed: Annotated[int, Option(min=0)] = 0,
    recipe: Annotated[str, Option(help="fast or paper.")] = "fast",
    layers: Annotated[int | None, Option(help="Hidden layers, or a transformer's blocks. Default: 1.")] = None,
    mlp_layers: Annotated[int | None, Option(help="MLP layers inside a transformer's one block. Default: 1.")] = None,
    width: Annotated[int | None, Option(help="Neurons in a layer. Default: 512.")] = None,
    d_model: Annotated[int | None, Option(help="The width of an embedding. Default: 128.")] = None,
    activation: Annotated[str | None, Option(help="relu (the default) or quadratic.")] = None,
    length: Annotated[int, Option(help="Factors in a product, 2 to 5.")] = 2,
    epochs: Annotated[int | None, Option(help="Train for just this long.")] = None,
    steps: Annotated[int | None, Option(help="The same, in optimiser steps.")] = None,
    learning_rate: Annotated[float | None, Option("--learning-rate", "--lr")] = None,
    penalty: Annotated[float | None, Option(help="λ of the term λ·Σθ² in the loss.")] = None,
    batch_size: int | None = None,
    schedule: Annotated[str | None, Option(help="constant, trapezoid or cosine.")] = None,
    train_fraction: Annotated[float | None, Option(help="Default: 0.9.")] = None,
    retire_below: Annotated[float | None, Option(help="Drop collapsed neurons below this; 0 keeps all.")] = None,
    snapshots: Annotated[int, Option(help="Keep this many copies of the weights, for the trajectory probe.")] = 0,
    device: Device = "cpu",
    force: Annotated[bool, Option("--force", help="Replace the checkpoint if it exists.")] = False,
    as_json: Json = False,
) -> None:
    """Train a model and save it."""
    task = md.tasks.parse(group, length=length)
    path = out or Path(f"{task.name.replace(':', '-')}-{arch}-{seed}.safetensors")
    files.check_writable(path, overwrite=force)
    model = md.train(
        task, arch, seed=seed, recipe=recipe, layers=layers, mlp_layers=mlp_layers, width=width, d_model=d_model,
        activation=activation, epochs=epochs, steps=steps, learning_rate=learning_rate, penalty=penalty,
        batch_size=batch_size, schedule=schedule, train_fraction=train_fraction, retire_below=retire_below,
        snapshots=snapshots, device=device,
    )  # fmt: skip
    md.save(model, path, overwrite=force)
    show({"run": model.run}, as_json)
    if not as_json:
        print(f"Saved {path}")
