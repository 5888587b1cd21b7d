"""Energy by irrep: of one hook or weight, of a whole model, or of each attention head."""

from mechdihedral.probes.spectral.heads import Heads
from mechdihedral.probes.spectral.irrep_shares import Spectrum, SpectrumOverview
from mechdihedral.probes.spectral.labelled_spectrum import LabelledSpectrum
from mechdihedral.viz.canvas import Figure
from mechdihedral.viz.figures import class_means
from mechdihedral.viz.figures.irrep_bars import draw_spectra


def spectrum(result: Spectrum | SpectrumOverview) -> Figure:
    """Each irrep's share of the variance, split by the factor that carries it, beside its chance level.

    Args:
        result: From `probes.spectrum`. An overview gets a row for each hook and weight, and one hook a row for
            each of its positions and heads. Labelled activations also get a picture of their class means, and their
            overview is a map of hooks and irreps.

    Returns:
        A figure with `.save`.
    """
    if isinstance(result, LabelledSpectrum):
        return class_means.draw_one(result)
    labelled = {name: each for name, each in result.items() if isinstance(each, LabelledSpectrum)}
    if labelled:
        return class_means.draw_many(result, labelled)
    rows = result if isinstance(result, SpectrumOverview) else result.breakdown()
    return draw_spectra(result, rows)


def heads(result: Heads) -> Figure:
    """For each head, the spectrum of its attention above that of its output.

    Args:
        result: From `probes.heads`.

    Returns:
        A figure with `.save`.
    """
    rows = {f"head {head.index}, {of}": each for head in result for of, each in head.spectra().items()}
    return draw_spectra(result, rows)
