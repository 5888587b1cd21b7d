"""Seeds, axes, keys and sweep files."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mechdihedral as md
from mechdihedral import InputError, groups
from mechdihedral.sweeps.grid import expand, read_grid
from mechdihedral.sweeps.seeds import parse_seeds
from mechdihedral.sweeps.setting import setting
from mechdihedral.training import Recipe


def planned(grid):
    axes = dict(grid)
    return expand(axes.pop("groups"), axes.pop("seeds", 0), axes)


@given(st.sets(st.integers(0, 500), min_size=1))
def test_seeds_as_text(seeds):
    assert parse_seeds(", ".join(map(str, seeds))) == sorted(seeds) == parse_seeds(seeds)
    assert parse_seeds(f"{min(seeds)}-{max(seeds)}") == list(range(min(seeds), max(seeds) + 1))


@pytest.mark.parametrize(
    "grid",
    [
        {"seeds": range(0, 10**7, 2)},
        {"seeds": range(10**30)},
        {"seeds": itertools.count()},
        {"seeds": "0-99999,100000-99999999"},
        {"steps": range(10**7)},
        {"steps": range(10**30)},
    ],
    ids=str,
)
def test_a_huge_grid_is_refused_before_it_is_built(grid, tmp_path):
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 100,000 runs"):
        md.sweep("D4", tmp_path, **grid)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**7
    assert not list(tmp_path.iterdir())


def test_an_array_is_an_axis():
    runs = expand("D4", np.arange(2), {"penalty": np.geomspace(1e-4, 1e-2, 3), "width": np.array([8])})
    assert [each.recipe.penalty for each, _ in runs] == pytest.approx([1e-4, 1e-3, 1e-2] * 2)


def test_the_key_follows_the_whole_configuration_and_not_its_spelling():
    base = setting("D18")
    assert setting("d_18", {"layers": 1, "width": 512}).key == base.key
    assert setting("D18", {"penalty": 0}).key == setting("D18", {"penalty": 0.0}).key
    changed = [setting("D18", {name: 2}) for name in ("layers", "width", "d_model", "batch_size", "rounds", "clip")]
    tables = [setting(groups.by_name(name).table) for name in ("C4", "C2xC2")]
    assert len({each.key for each in (base, *changed, *tables, replace(base, device="cuda"))}) == 10


def test_the_keys_of_release_0_1_are_unchanged():
    """This fails if a later option counts though it is unused, if its default changes, or if the hash does."""
    fast = Recipe("fast", 2.9 / 36, 3e-4, batch_size=288, steps=600, rounds=6, goal="fits", schedule="trapezoid")
    fast = replace(fast, learning_rate=0.03, beta2=0.95, penalty_ramp=0.3, retire_below=1e-3)
    assert setting("D18", {"recipe": fast}).key == "220358762f24c344"
    assert setting("D18", {"recipe": "paper"}).key == "0d6889b775bf645c"


def test_a_toml_grid(tmp_path):
    np.save(tmp_path / "mine.npy", groups.Cyclic(5).table)
    text = '\ufeffgroups = ["D4", "mine.npy"]\r\nseeds = "0-2"\r\nwidth = [8, 16]\r\narch = "rnn"\r\n'
    (tmp_path / "grid.toml").write_bytes(text.encode())
    runs = planned(read_grid(tmp_path / "grid.toml"))
    assert len(runs) == 12
    assert {each.task.name for each, _ in runs} == {"D4", "mine"}


@pytest.mark.parametrize(("text", "message"), [("widht = 3", "Did you mean 'width'"), ("width = ", "not valid TOML")])
def test_a_bad_toml_grid(tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_grid(tmp_path / "grid.toml")
