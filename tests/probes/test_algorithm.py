"""Algorithm 1: its certificate, its terms, their nulls, and the remainder."""

from contextlib import contextmanager

import numpy as np
import planted
import pytest
import torch
from exact import hinge_model, hinge_of

import mechdihedral as md
from mechdihedral import InputError, models, probes, tasks
from mechdihedral.core import reading
from mechdihedral.hooks import names
from mechdihedral.tasks.scoring import margins


def real_logits(model):
    logits = model(model.task.tokens)[:, -1].detach().double().numpy()
    return logits - logits.mean(axis=1, keepdims=True)


def gaps(task):
    """a⁻¹·c·b⁻¹ for every input and class, one product at a time."""
    group, inverse = task.group, task.group.inverse
    classes = range(group.order)
    return np.array([[group.multiply(inverse[a], c, inverse[b]) for c in classes] for a, b in task.tokens.tolist()])


@contextmanager
def adding(model, extra):
    """Add `extra` [row, class] to the logits."""
    rows = []
    remember = (names.TOKENS, lambda tokens, hook: rows.append(model.task.rows(tokens)))
    add = (names.LOGITS, lambda logits, hook: logits + torch.tensor(extra).float()[rows[-1], None])
    with model.hooks([remember, add]):
        yield


@pytest.mark.parametrize(
    ("group", "alphas"),
    [
        ("D7", {"sign": 1, "2D_1": 2, "2D_3": 3}),
        ("S4", {"2D_a": 2, "standard": 3}),
        ("A5", {"standard": 4}),
        ("C9", {"2D_3": 1, "2D_2": 2}),
        ("Q8", {"4D_a": 2}),
    ],
)
def test_planted_terms_are_recovered_in_any_group(group, alphas, monkeypatch):
    task = tasks.parse(group)
    monkeypatch.setattr(reading, "CHUNK_ROWS", 5 * task.order)
    model = hinge_model(task, alphas)
    result = probes.algorithm(model, force=True)
    assert {stage.irrep: stage.alpha for stage in result.rows} == pytest.approx(alphas, abs=1e-3)
    assert max(abs(stage.beta or 0) for stage in result.rows) < 1e-3
    assert result.terms["hinge"].share == pytest.approx(result.ceiling, abs=1e-5)
    assert result.explained == pytest.approx(1, abs=1e-5) and result.terms["answer"].share < 1e-6
    assert np.allclose(result.logits(3, 5), real_logits(model)[3 * task.order + 5], atol=1e-3)


def test_each_planted_part_of_the_logits_is_named_and_sized():
    task = tasks.symmetric(4)
    irreps, g, random = task.group.irreps, gaps(task), np.random.default_rng(1)
    standard, q = irreps["standard"].matrices, hinge_of(task, "standard")
    (a, b), answers = task.tokens.T.numpy(), task.labels.numpy()
    sign, plane = irreps["sign"].character, irreps["2D_a"].basis
    parts = {
        "own_irreps": np.einsum("gij,ij->g", standard, np.cross(np.eye(3), random.normal(size=3)))[g],  # antisymmetric
        "other_irreps": 0.4 * sign[g],
        "answer": 3 * np.outer(standard[answers, 0, 1], standard[:, 2, 2]),
        "other_answer": 0.3 * np.outer(sign[answers], plane[:, 0]),
        "one_factor": 0.2 * np.outer(sign[a] + plane[b, 1], plane[:, 2]),
        "class_bias": 0.1 * np.tile(sign, (task.size, 1)),
        "rest": 0.5 * np.outer(sign[a] * plane[b, 0], standard[:, 0, 0]),
    }
    model = hinge_model(task, {"standard": 2})
    with adding(model, 0.5 * irreps["standard"].character[g] + sum(parts.values())):
        result, square = probes.algorithm(model, min_share=0.2), np.mean(real_logits(model) ** 2)

    (stage,) = result.rows
    assert (stage.alpha, stage.beta, stage.amplitude) == pytest.approx((2, 0.5, 3.5), abs=1e-4)
    account = 2 * (q @ standard @ q) + 0.5 * irreps["standard"].character
    assert result.explained == pytest.approx(np.mean(account**2) / square, abs=1e-5)
    assert result.terms["hinge"].share + result.terms["character"].share == pytest.approx(result.explained)
    assert result.terms["character"].share > 0.02
    expected = {name: np.mean(part**2) / square for name, part in parts.items()}
    assert result.remainder | {"answer": result.terms["answer"].share} == pytest.approx(expected, abs=1e-5)
    assert result.explained_with_answer == pytest.approx(result.explained + expected["answer"], abs=1e-5)
    assert [term.numbers for term in result.terms.values()] == [1, 1, 80, 23]


def test_the_nulls_are_what_structureless_logits_score():
    task = tasks.symmetric(4)
    model = hinge_model(task, {"2D_a": 1e-3, "standard": 1e-3})
    g, random, found = gaps(task), np.random.default_rng(0), []
    for _ in range(30):
        with adding(model, random.normal(size=24)[g] + random.normal(size=(24, 24))[task.labels]):
            found.append([(term.share, term.null) for term in probes.algorithm(model).terms.values()])
    shares, nulls = np.mean(found, axis=0)[:3].T
    assert shares == pytest.approx(nulls, rel=0.4)
    with adding(model, random.normal(size=g.shape)):
        ceiling = probes.algorithm(model).terms["ceiling"]
    assert 0.3 * ceiling.null < ceiling.share < 2 * ceiling.null


def test_noise_is_not_explained(untrained):
    assert probes.algorithm(untrained, force=True).explained_with_answer < 0.01
    nothing = probes.algorithm(untrained)
    assert (nothing.rows, nothing.explained, nothing.accuracy) == ((), 0, 1 / 36) and "No structure" in str(nothing)


def test_clusters_narrow_the_candidates_as_in_figure_7():
    clusters = planted.with_generator(15, 5, 1), planted.with_generator(15, 3, 2)
    model = planted.dihedral(15, *clusters, activation="quadratic")
    result = probes.algorithm(model)
    assert [(stage.irrep, stage.candidates) for stage in result.rows] == [("2D_5", 5), ("2D_3", 1)]
    assert result.accuracy == 1 and result.rows[0].accuracy == pytest.approx(0.2)
    assert result.explained > 0.7
    assert result.logits("r^2", "sr").argmax() == model.task.group.multiply("r^2", "sr")
    assert result.kernel[15 + 7] == pytest.approx(-result.kernel[0], rel=1e-4)  # sr^7 is sr mod 3 and sr^2 mod 5


@pytest.mark.parametrize(("model", "least"), [("mlp", 0.97), ("transformer", 0.3)])
def test_it_explains_what_it_says(model, least, request):
    model = request.getfixturevalue(model)
    result, logits = probes.algorithm(model), real_logits(model)
    predicted = np.array([result.logits(*pair) for pair in model.task.tokens.tolist()])
    assert result.explained == pytest.approx(1 - np.mean((logits - predicted) ** 2) / np.mean(logits**2), abs=1e-4)
    assert least < result.explained <= result.ceiling and result.accuracy == 1
    assert result.explained_with_answer + sum(result.remainder.values()) == pytest.approx(1, abs=1e-4)
    check_certificate(model, result)
    assert probes.columns(model)[0]["algorithm_certified"] == result.certified


def check_certificate(model, result):
    """Against the definition, and sound on every input."""
    task = model.task
    logits = real_logits(model)
    predicted = result.kernel[gaps(task)]
    slack = margins(torch.tensor(predicted), task.labels).numpy() - 2 * np.abs(logits - predicted).max(axis=1)
    assert np.allclose(result.certificate.slack, slack, atol=1e-3)
    assert (margins(torch.tensor(logits), task.labels)[result.certificate.holds] > 0).all()
    assert result.certified == pytest.approx(np.mean(slack > 0), abs=2 / task.size)


def test_exactly_the_spoiled_inputs_lose_their_certificate():
    task = tasks.dihedral(7)
    model = hinge_model(task, {"sign": 4, "2D_1": 4, "2D_3": 4})
    margin = probes.algorithm(model).rows[-1].margin
    spoiled = np.zeros((task.size, task.order))
    spoiled[[20, 101, 150], [5, 1, 2]] = np.array([9, 0.6, 0.4]) * margin
    with adding(model, spoiled):
        result = probes.algorithm(model)
        check_certificate(model, result)
    assert np.flatnonzero(~result.certificate.holds).tolist() == [20, 101]
    assert result.headline().holds and result.headline().startswith("Algorithm 1 certifies 98.98% of the 196 inputs.")
    wrong, right, close = result.worst(3)
    assert (wrong.input, wrong.tokens, wrong.answer, wrong.prediction) == ("r · r^6", (1, 6), "e", "r^5")
    assert (right.tokens, right.certified, close.tokens, close.certified) == ((7, 3), False, (10, 10), True)
    assert result.to_dict()["worst"][0]["input"] == wrong.input and wrong.input in str(result)
    assert result.worst(1000).rows[:50] == result.worst(50).rows and len(result.worst(1000)) == task.size
    with pytest.raises(InputError, match="from 1 up"):
        result.worst(0)


def test_the_worst_input_is_named_in_the_users_own_labels():
    model = md.train(tasks.parse("D9", operation="a/b"), steps=30)
    spoiled = np.zeros((model.task.size, model.task.order))
    spoiled[model.task.rows(model.task.encode("r^5", "r^2")), 4] = 500
    with adding(model, spoiled):
        result = probes.algorithm(model, force=True)
    (case,) = result.worst(1)
    assert (case.input, case.answer, case.prediction) == ("r^5 / r^2", "r^3", "r^4")
    assert np.array_equal(result.certificate.held_out, ~model.train_mask)


@pytest.mark.parametrize("force", [False, True])
def test_a_memoriser_is_not_certified(force):
    for model in (md.train("D18", steps=30), md.train(tasks.random_table(12))):
        result = probes.algorithm(model, force=force)
        assert model.run.test_accuracy < 0.5 < model.run.train_accuracy
        check_certificate(model, result)
        assert result.certified < 0.2 and not (result.headline() and result.headline().holds)
        assert f"{model.run.test_accuracy:.2%} of those held out" in probes.performance(model).headline()


def test_a_lookup_table_is_no_evidence_though_all_the_irreps_fit_it():
    model = models.build(tasks.dihedral(9), seed=1)
    with adding(model, 500 * np.eye(18)[model.task.labels]):
        unforced, forced = probes.algorithm(model), probes.algorithm(model, force=True)
    assert unforced.certified == 0 and "No structure in the logits" in str(unforced)
    assert forced.certified == 1 and not forced.headline().holds


@pytest.mark.parametrize(("group", "name", "numbers"), [("D7", "2D_2", 3), ("S4", "standard", 6), ("C9", "2D_2", 1)])
def test_an_irrep_without_a_cluster_has_its_hinge_fitted(group, name, numbers):
    task = tasks.parse(group)
    model, q = models.build(task, seed=1), hinge_of(task, name)
    with adding(model, 300 * (q @ task.group.irreps[name].matrices @ q)[gaps(task)]):
        result = probes.algorithm(model)
    (stage,) = result.rows
    assert (stage.irrep, stage.cluster, result.terms["hinge"].numbers) == (name, False, numbers)
    assert stage.alpha == pytest.approx(300, abs=0.5) and result.explained > 0.99


def test_a_longer_product_is_refused():
    with pytest.raises(InputError, match="products of two"):
        probes.algorithm(models.build(tasks.dihedral(3, length=3)))


def test_the_reference_checkpoints(reference):
    s5 = probes.algorithm(reference("chughtai_S5_MLP_seed2"))
    assert (s5.terms["hinge"].share, s5.explained, s5.ceiling) == pytest.approx((0.903, 0.985, 0.993), abs=0.003)
    assert s5.terms["answer"].share < 0.005
    transformer = probes.algorithm(reference("D18_transformer"))
    assert transformer.ceiling - transformer.explained < 0.01
    assert transformer.terms["answer"].share > 5 * transformer.terms["answer"].null
    assert s5.certified == probes.algorithm(reference("D18_mlp")).certified == 1
    assert transformer.certified == pytest.approx(0.1, abs=0.01) and not transformer.headline().holds
    check_certificate(reference("D18_transformer"), transformer)


def test_a_deep_layers_irrep_without_a_cluster_is_in_the_account(reference):
    result = probes.algorithm(reference("D18_mlp_two_layers"), layer=1)
    assert [stage.irrep for stage in result.rows if not stage.cluster] == ["2D_4"] and result.explained > 0.95


@pytest.mark.parametrize(
    ("group", "terms"), [("C9", ["character", "answer"]), ("D9", ["hinge", "character", "answer"])]
)
def test_only_a_group_with_hinges_is_said_to_have_a_hinge_term(group, terms):
    result = probes.algorithm(hinge_model(tasks.parse(group), {"2D_2": 2}), force=True)
    assert str(result.notes[0]).startswith(f"{terms[0].capitalize()} term 100.0%")
    labels = [label.get_text() for panel in md.viz.algorithm(result).figure.axes for label in panel.get_yticklabels()]
    assert [label.split()[0] for label in labels if " term, " in label] == terms
