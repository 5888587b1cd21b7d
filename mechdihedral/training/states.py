"""The state of an unfinished run, and its form in a file: safetensors for the arrays, and JSON for the rest."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

State = dict[str, Any]  # arrays, tensors and what JSON holds, in lists and in dicts whose keys are text

HEADER = "mechdihedral.unfinished"
ARRAY = "__array__"  # in the JSON, a dict with this key or the next stands for one of the file's tensors
TENSOR = "__tensor__"


def to_bytes(state: State) -> bytes:
    """The contents of a file that holds a state."""
    tensors: dict[str, Tensor] = {}

    def set_apart(value: np.ndarray | Tensor) -> dict[str, str]:
        name = str(len(tensors))
        if isinstance(value, Tensor):
            tensors[name] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {TENSOR: name}
        tensors[name] = torch.from_numpy(value.copy())
        return {ARRAY: name}

    header = json.dumps(state, default=set_apart)
    return safetensors.torch.save(tensors, {HEADER: header})


def read(path: Path) -> State:
    """The state in a file, with its tensors on the CPU.

    Raises:
        ValueError: If the file holds no state.
    """
    try:
        with safetensors.safe_open(path, "pt") as file:

            def put_back(entry: State) -> object:
                if TENSOR in entry:
                    return file.get_tensor(entry[TENSOR]).clone()
                if ARRAY in entry:
                    return file.get_tensor(entry[ARRAY]).numpy().copy()
                return entry

            header = (file.metadata() or {}).get(HEADER, "")
            return json.loads(header, object_hook=put_back)
    except safetensors.SafetensorError as error:
        raise ValueError(error) from error
