"""The reference models of running products give their known answers."""

import functools

import pytest
from running_models import reference_model, reference_module

from mechdihedral import InputError, probes
from mechdihedral.notes import supports

KNOWN_FAILURES = {
    "D6_relu": 27,
    "S4_relu": 16,
    "S3_gru": 11,
    "D6_tanh_partial": None,
    "S4_householder": None,
    "S3_transformer": None,
}


@pytest.fixture(scope="module")
def attached(reference_folder):
    return functools.cache(functools.partial(reference_model, reference_folder))


@pytest.mark.parametrize("name", KNOWN_FAILURES)
def test_each_has_a_short_word_that_its_own_module_gets_wrong(attached, reference_folder, name):
    model = attached(name)
    word = probes.counterexample(model).tokens
    assert len(word) <= 2 * (KNOWN_FAILURES[name] or model.task.length)
    answer = reference_module(reference_folder, name)(word[None])[0, -1].argmax()
    assert answer != model.task.group.multiply(*word)


@pytest.mark.parametrize(("name", "irreps"), [("D6_relu", {"rp", "srp", "2D_2"}), ("S4_relu", {"sign", "standard"})])
def test_the_state_and_the_step_of_a_right_model_have_its_irreps(attached, name, irreps):
    found = probes.tracking(attached(name), length=128)
    assert found.accuracy.min() == 1 and set(found.irreps) == irreps
    assert found.swap.followed > 0.95 and found.swap.control < 0.05 and supports(found.headline())
    step = attached(name).step()
    assert step.explained > 0.94 and 0.06 < step.explained_by_product < 0.3
    assert set(probes.clusters(step)) == irreps
    assert supports(probes.ablation(step).headline()) and supports(probes.decompose(step, 3, 5).headline())


def test_the_partial_trackers_name_their_subgroups(attached):
    found = probes.tracking(attached("D6_tanh_partial"), length=64)
    assert found.subgroup == ("e", "r^2", "r^4") and set(found.irreps) == {"rp", "srp"}
    assert found.accuracy[8:].mean() == pytest.approx(1 / 3, abs=0.02) and not supports(found.headline())

    found = probes.tracking(attached("S4_householder"), length=64)
    assert found.accuracy[7] == 1 and found.accuracy[31] == pytest.approx(0.63, abs=0.1)
    assert (len(found.subgroup), found.side) == (12, "both")


def test_the_transformer_keeps_the_sign_and_hands_on_no_state(attached):
    model = attached("S3_transformer")
    found = probes.tracking(model)
    assert len(found.accuracy) == 12 and found.accuracy[3] == 1
    assert found.subgroup == ("e", "(1 2 3)", "(1 3 2)")
    assert not found.swap.moves_answers and not supports(found.headline())
    with pytest.raises(InputError, match="no step"):
        model.step()


def test_the_transformer_takes_a_shortcut_through_the_sign(attached):
    found = probes.intervals(attached("S3_transformer"))
    assert (found.kind, found.confirmed, found.position) == ("shortcut", True, 11)
    assert {2, 3} <= set(found.held(layer=0, position=6)["sign"])
    assert found.of("sign")[2, 11, 11] == pytest.approx(0.8, abs=0.07) and found.of("standard")[2, 11, 11] < 0.02


@pytest.mark.parametrize("name", ["D6_relu", "S4_relu", "S3_gru", "S4_householder"])
def test_the_recurrent_models_are_recurrences(attached, name):
    found = probes.intervals(attached(name))
    assert (found.kind, found.confirmed) == ("recurrence", True)


def test_a_state_that_holds_one_orbit_of_an_irrep_is_said_to(attached):
    found = probes.intervals(attached("S4_householder"))
    assert 1 / 6 < found.of("standard_sign")[0, 7, 7] < 1 / 3  # one of three rows, and noise
    assert "standard_sign (" in found.notes[0] and "standard (" not in found.notes[0]
