"""The examples in the docstrings run, and the public functions are described in full."""

import doctest
import importlib
import inspect
from pathlib import Path

import pytest

import mechdihedral as md

PACKAGE = Path(md.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
MAIN = ["train", "load", "save", "probes.cayley", "probes.decompose", "probes.ablation", "hooks.attach", "hooks.ablate"]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples(module, trained_once, tmp_path, monkeypatch):
    monkeypatch.setattr(md, "train", trained_once)
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(importlib.import_module(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", MAIN)
def test_the_main_functions_have_an_example(name):
    package, _, function = name.rpartition(".")
    assert ">>> " in inspect.getdoc(getattr(getattr(md, package) if package else md, function))


@pytest.mark.parametrize("package", ["", "probes", "hooks", "viz", "tasks", "groups", "models", "checkpoints"])
def test_every_public_function_describes_its_arguments(package):
    module = getattr(md, package) if package else md
    functions = [value for name in module.__all__ if inspect.isfunction(value := getattr(module, name))]
    undescribed = [
        f"{function.__name__}({name})"
        for function in functions
        for name in inspect.signature(function).parameters
        if f"{name}:" not in inspect.getdoc(function)
    ]
    assert functions and not undescribed
