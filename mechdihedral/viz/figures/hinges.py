"""The hinges of a cluster's neurons, on a dial."""

from mechdihedral.errors import InputError
from mechdihedral.probes.graphs.hinges import ClusterHinges, Hinges
from mechdihedral.viz.canvas import Figure
from mechdihedral.viz.scenes.dial import dial_scene
from mechdihedral.viz.scenes.still import draw_scenes


def hinges(result: Hinges | ClusterHinges) -> Figure:
    """Draw each neuron's hinge on a dial whose marks are the reflections.

    A full graph is one needle on a mark, and a tie one needle between two marks. Several hinges have a needle each,
    and a continuum has none. An irrep of three dimensions or more gets a map of directions in place of the dial.

    Args:
        result: From `probes.hinges`, or one cluster of that.

    Returns:
        A dial for each cluster whose hinges can differ.

    Raises:
        InputError: If there is no such cluster: one-dimensional irreps and those of abelian groups have no hinges.

    Example:
        >>> import mechdihedral as md
        >>> found = md.probes.hinges(md.train("D18", progress=False))
        >>> md.viz.hinges(found).save("hinges.pdf").name
        'hinges.pdf'
    """
    clusters = list(result.values()) if isinstance(result, Hinges) else [result]
    scenes = [dial_scene(cluster) for cluster in clusters if cluster.arrangement != "not_applicable"]
    if not scenes:
        raise InputError(
            "There are no hinges to draw: they need a cluster of two dimensions or more, in a group that is not "
            "abelian. Draw the Cayley graph instead."
        )
    return draw_scenes(result.title, result.notes, scenes)
