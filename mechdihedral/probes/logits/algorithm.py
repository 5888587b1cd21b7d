"""Algorithm 1 as a test: the logits that it predicts, the inputs that it certifies, and what it leaves unexplained."""

from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
from scipy.special import entr, softmax

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.core import names
from mechdihedral.groups import Element, Group
from mechdihedral.notes import Claim, Note, counted, percent
from mechdihedral.probes import needs
from mechdihedral.probes.logits.certificate import TIED, Cases, Certificate, certify
from mechdihedral.probes.logits.logit_means import LogitMeans, logit_means
from mechdihedral.probes.logits.terms import IrrepTerms, Kernel, cluster_terms, fit_terms
from mechdihedral.probes.logits.usage import EVEN_SPREAD, coarsest_first, is_structured, logit_shares, used_irreps
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.results.printing import Block
from mechdihedral.results.result import Row, Table

DECIMALS = 9  # of a margin, so that a tie reads as zero
MENTIONED = 0.0005  # a smaller part of the remainder would print as 0.0%
MOST = 0.5  # of the inputs, and of those held out, must be certified for the headline to count as support
WORST_PRINTED = 3
WORST_LISTED = 10  # by default, and in JSON

TermName = Literal["hinge", "character", "answer", "ceiling"]
Place = Literal["own_irreps", "other_irreps", "other_answer", "one_factor", "class_bias", "rest"]

PLACES: dict[Place, str] = {
    "own_irreps": "other functions of g in the account's irreps",
    "other_irreps": "functions of g in other irreps",
    "other_answer": "other functions of the answer and the class",
    "one_factor": "functions of one factor and the class",
    "class_bias": "a bias for each class",
    "rest": "other functions of both factors and the class",
}
MEANINGS = {
    "irrep": "the irrep that is added to those above it",
    "cluster": "whether it has one; if not, its hinge is fitted to the logits",
    "amplitude": "the logit that it gives to the right answer",
    "alpha": "the fitted size of its hinge term or, in an abelian group, its only one",
    "beta": "that of its character term, where the two differ",
    "candidates": "the answers that still tie for the highest predicted logit",
    "effective": "the same, counting near ties in part (exp of the entropy)",
    "margin": "the account's logit for the right answer, less its highest other",
    "explained": "the part of the real logits' variance predicted so far",
}


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One irrep's fit, and the prediction once it is added to the irreps before it.

    Attributes:
        irrep: Its name.
        cluster: Whether the layer has a cluster for it.
        amplitude: The logit that it gives the answer, α + β·d.
        alpha: The coefficient of its hinge term.
        beta: That of its character term. None where the hinge term already holds it.
        candidates: The classes that tie for the highest logit.
        effective: The exponential of the softmax's entropy, which also shrinks for approximate cosets.
        accuracy: Of the predicted logits, and not of the model, with ties broken at random.
        margin: The answer's logit less the best other.
        explained: The share of the real logits' variance.
    """

    irrep: str
    cluster: bool
    amplitude: float
    alpha: float
    beta: float | None
    candidates: int
    effective: float
    accuracy: float
    margin: float
    explained: float


@dataclass(frozen=True, kw_only=True)
class Term:
    """A part of the logits' variance.

    Attributes:
        share: What the term explains.
        null: What the same fit explains on average when the elements are shuffled.
        numbers: How many are fitted.
    """

    share: float
    null: float
    numbers: int

    def __str__(self) -> str:
        return f"{self.share:.1%} (null {self.null:.1%})"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Algorithm(Table[Stage]):
    """The account of a model's logits. Every share is of their variance, after centring over the classes.

    Attributes:
        group: Whose elements `kernel` runs over.
        kernel: The predicted logit of class c, as a function of g = a⁻¹·c·b⁻¹.
        terms: "hinge" is what α alone explains, "character" what β adds, and "answer" what the answer term adds.
            "ceiling" is what any function of g could explain.
        remainder: Where the rest lies. With `explained_with_answer` it adds up to 1.
        certificate: The account against the real logits, on each input.
        structured: Whether there is a sign of anything but a lookup table, which all the irreps together would fit.
    """

    group: Group
    kernel: Kernel
    terms: dict[TermName, Term]
    remainder: dict[Place, float]
    certificate: Certificate
    structured: bool

    @property
    def certified(self) -> float:
        """The share of the inputs on which the account is near enough to the logits to prove the model right."""
        return float(self.certificate.holds.mean())

    def worst(self, count: int = WORST_LISTED) -> Cases:
        """The inputs that are furthest from being certified, or nearest to failing, the worst first."""
        return self.certificate.worst(count)

    @property
    def accuracy(self) -> float:
        """Of the predicted logits, with ties broken at random. It is 1 for many models that fail: see `certified`."""
        return self.rows[-1].accuracy if self.rows else 1 / self.group.order

    @property
    def explained(self) -> float:
        """By the hinge and character terms, which fit at most two numbers for an irrep with a cluster."""
        return self.rows[-1].explained if self.rows else 0.0

    @property
    def explained_with_answer(self) -> float:
        """With the answer term as well, which fits up to d⁴ numbers for an irrep of dimension d."""
        return self.explained + self.terms["answer"].share

    @property
    def ceiling(self) -> float:
        """The most that `explained` could be."""
        return self.terms["ceiling"].share

    def logits(self, a: Element, b: Element) -> Kernel:
        """The logits that the hinge and character terms predict for one input, given by indices or names."""
        inverse_a, inverse_b = (self.group.inverse[self.group.element(factor)] for factor in (a, b))
        return self.kernel[self.group.table[self.group.table[inverse_a], inverse_b]]

    def headline(self) -> str:
        """The inputs that the account certifies, and how much of the logits it explains."""
        if not self.rows:
            return ""
        numbers = counted(self.terms["hinge"].numbers + self.terms["character"].numbers, "fitted number")
        fit = f"With {numbers}, it explains {self.explained:.1%} of the logits."
        if not self.structured:
            return Claim("Algorithm 1 shows nothing here: it was given every irrep, and so fits any lookup table.")
        holds, held_out = self.certificate.holds, self.certificate.held_out
        of_held_out = self.certified if held_out is None else float(holds[held_out].mean())
        share = percent(self.certified) if holds.any() else "none"
        found = f"Algorithm 1 certifies {share} of the {len(holds):,} inputs"
        if of_held_out != self.certified:
            found += f" ({percent(of_held_out)} of those held out)"
        if min(self.certified, of_held_out) > MOST:
            return Claim(f"{found}. {fit}", holds=True)
        return Claim(f"{found}, so it is not confirmed. {fit}")

    def shown(self) -> list[Row]:
        """Without the predicted logits' accuracy, which would be taken for the model's."""
        return [{name: value for name, value in row.items() if name != "accuracy"} for row in self.records()]

    def blocks(self) -> list[Block]:
        """The irreps, and then the worst few inputs."""
        worst = self.worst(WORST_PRINTED).blocks() if self.rows else []
        return [*super().blocks(), *worst]

    def meanings(self) -> dict[str, str]:
        """The columns."""
        return MEANINGS

    def totals(self) -> Row:
        """The figures that sum it up."""
        return {
            "certified": self.certified,
            "accuracy": self.accuracy,
            "explained": self.explained,
            "ceiling": self.ceiling,
            "explained_with_answer": self.explained_with_answer,
        }

    def details(self) -> Row:
        """The totals, the terms, the remainder and the worst inputs."""
        return self.totals() | {"terms": self.terms, "remainder": self.remainder, "worst": self.worst().rows}


def _stage(fit: IrrepTerms, kernel: Kernel, means: LogitMeans) -> Stage:
    """The scores of `kernel`, to which this irrep has just been added."""
    identity = means.group.identity
    is_best = kernel >= kernel.max() - TIED * np.abs(kernel).max()
    margin = kernel[identity] - np.delete(kernel, identity).max()
    return Stage(
        irrep=fit.irrep.name,
        cluster=fit.has_cluster,
        amplitude=float(fit.kernel[identity]),
        alpha=fit.alpha,
        beta=fit.beta,
        candidates=int(is_best.sum()),
        effective=float(np.exp(entr(softmax(kernel)).sum())),
        accuracy=float(is_best[identity] / is_best.sum()),
        margin=round(float(margin), DECIMALS),
        explained=means.share(kernel),
    )


def _terms(fits: list[IrrepTerms], means: LogitMeans) -> dict[TermName, Term]:
    """On shuffled elements, each fitted number explains on average one dimension's worth of what is left to fit."""
    order = means.group.order
    dimensions = order - 1  # of the centred functions on the group
    ceiling = means.share(means.by_gap)
    hinge = sum(means.share(fit.hinge_alone) for fit in fits)
    character = sum(means.share(fit.kernel - fit.hinge_alone) for fit in fits)
    answer = sum(means.share(fit.answer_map) * fit.answer_map.size for fit in fits)  # the basis is orthonormal
    hinge_numbers = sum(fit.hinge_numbers for fit in fits)
    betas = sum(fit.beta is not None for fit in fits)
    answer_numbers = sum(fit.answer_numbers for fit in fits)
    answer_null = means.share(means.asymmetry) * answer_numbers / dimensions**2
    return {
        "hinge": Term(share=hinge, null=ceiling * hinge_numbers / dimensions, numbers=hinge_numbers),
        "character": Term(share=character, null=(ceiling - hinge) * betas / dimensions, numbers=betas),
        "answer": Term(share=answer, null=answer_null, numbers=answer_numbers),
        "ceiling": Term(share=ceiling, null=1 / order**2, numbers=dimensions),
    }


def _remainder(fits: list[IrrepTerms], terms: dict[TermName, Term], means: LogitMeans) -> dict[Place, float]:
    explained = terms["hinge"].share + terms["character"].share
    answer = terms["answer"].share
    in_own_irreps = sum(means.share(fit.irrep.project(means.by_gap)) for fit in fits)
    places: dict[Place, float] = {
        "own_irreps": in_own_irreps - explained,
        "other_irreps": terms["ceiling"].share - in_own_irreps,
        "other_answer": means.share(means.asymmetry) - answer,
        "one_factor": sum(means.share(part) for part in means.by_factor),
        "class_bias": means.share(means.bias),
    }
    places["rest"] = 1 - explained - answer - sum(places.values())
    return {place: max(share, 0.0) for place, share in places.items()}  # rounding can leave a hair under zero


def shown_terms(group: Group, terms: dict[TermName, Term]) -> dict[TermName, Term]:
    """Algorithm 1's own terms. An abelian group has no hinges, so what α explains there is the character term."""
    if np.array_equal(group.table, group.table.T):
        return {"character": terms["hinge"]}
    return {"hinge": terms["hinge"], "character": terms["character"]}


def _verdict(
    group: Group, stages: list[Stage], terms: dict[TermName, Term], remainder: dict[Place, float]
) -> list[Note]:
    if not stages:
        return []
    last = stages[-1]
    answer = terms["answer"]
    largest_first = sorted(remainder.items(), key=lambda entry: -entry[1])
    left = [f"{share:.1%} in {PLACES[place]}" for place, share in largest_first if share >= MENTIONED]
    shares = ", ".join(f"{name} term {term}" for name, term in shown_terms(group, terms).items())
    lines = [f"{shares.capitalize()}. The ceiling, for any function of g = a^-1·c·b^-1, is {terms['ceiling']}."]
    if answer.numbers:
        lines.append(
            f"The answer term adds {answer} with {answer.numbers} more numbers, "
            f"which makes {last.explained + answer.share:.1%}."
        )
    if left:
        lines.append(f"Left over: {'; '.join(left)}.")
    return [Note(line) for line in lines]


def _columns(analysis: Analysis, layer: int) -> Columns:
    account = algorithm(analysis)
    run = account.totals()
    for name in ("hinge", "character", "answer"):
        run[name] = account.terms[name].share
        run[f"{name}_null"] = account.terms[name].null
    return Columns(
        run={f"algorithm_{name}": value for name, value in run.items()},
        clusters={stage.irrep: {"alpha": stage.alpha, "beta": stage.beta} for stage in account.rows if stage.cluster},
    )


def _fits(analysis: Analysis, layer: Layer | None) -> list[IrrepTerms]:
    """The terms of each cluster, and of each other irrep that the logits use, coarsest first.

    All the irreps together would make a lookup table, so without any sign of structure there are none.
    """
    if not (analysis.options["force"] or is_structured(analysis)):
        return []
    fits = {} if layer is None else dict(cluster_terms(analysis, layer))
    for name in used_irreps(analysis):
        if name not in fits:
            fits[name] = fit_terms(analysis.group.irreps[name], logit_means(analysis))
    shares = {name: logit_shares(analysis)[name] for name in fits}
    return [fits[name] for name in coarsest_first(analysis.group, shares)]


@register(
    needs=[needs.pairs],
    per_layer=False,
    plots=[Plot(draw="mechdihedral.viz.figures.algorithm:algorithm")],
    columns=_columns,
    section=Section(
        heading="Does the algorithm predict the output?",
        method="The paper's Algorithm 1 scores each answer by how near it lies to the true product on each irrep's "
        "graph. Here it is fitted to the logits, which are the model's own scores for the answers. An input is "
        "certified if the fit is so close that the model must get it right. The hinge term is that nearness, and "
        "the character term is the same averaged over every hinge. The answer term is any linear map from the true "
        "product to the class c that is scored. A null is what a term explains by chance.",
        part="tests",
    ),
)
def algorithm(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Algorithm:
    """Algorithm 1's predicted logits, tested against the real ones, for any group.

    Class c gets the sum of α·tr(M·ρ(g)) + β·χ(g) over the irreps ρ that the logits use, where g = a⁻¹·c·b⁻¹ and χ
    is ρ's character. Where ρ has a cluster, the hinge matrix M is read from the preactivations, and only α and β are
    fitted to the logits. The answer term, a linear map from ρ's basis functions of a·b to those of c, is reported
    apart. An input is certified if the predicted margin exceeds twice the largest residual of its logits. The
    headline counts as support if most of the inputs are, and most of those held out.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer whose clusters give the hinges, if the model has neurons.
        **options: See `Options`.

    Returns:
        The certificate, a row for each irrep as it is added, each term's share, and where the rest lies.

    Raises:
        InputError: If the model multiplies more than two elements.

    Example:
        >>> import mechdihedral as md
        >>> account = md.probes.algorithm(md.train("D18", progress=False))
        >>> account.certified > 0.5, account.explained > 0.9
        (True, True)
    """
    analysis = Analysis.of(source, **options)
    group = analysis.group
    analysis.reader.keep(names.LOGITS)
    neurons = analysis.layer(layer) if analysis.model.n_layers else None
    means = logit_means(analysis)
    fits = _fits(analysis, neurons)

    kernel = np.zeros(group.order)
    stages = []
    for fit in fits:
        kernel = kernel + fit.kernel
        stages.append(_stage(fit, kernel, means))
    terms = _terms(fits, means)
    remainder = _remainder(fits, terms, means)
    structured = is_structured(analysis)
    cautions = () if structured else (EVEN_SPREAD,)
    model_notes = analysis.reader.notes if neurons is None else neurons.notes
    return Algorithm(
        title=f"Algorithm 1: {analysis.task}" if neurons is None else neurons.title("Algorithm 1"),
        notes=(*_verdict(group, stages, terms, remainder), *cautions, *model_notes),
        rows=tuple(stages),
        group=group,
        kernel=kernel,
        terms=terms,
        remainder=remainder,
        certificate=certify(analysis.reader, kernel),
        structured=structured,
    )
