"""Which rows a long product is first trained on."""

import numpy as np
from jaxtyping import Float

from mechdihedral.tasks import Task


def short_products(task: Task) -> Float[np.ndarray, " row"]:
    """Weights for the rows under which each factor is the identity half the time.

    Under uniform inputs, no subset of a long product's factors says anything about the answer, so the first
    gradients are noise.
    """
    is_identity = task.tokens.numpy() == task.group.identity
    other_elements = task.order - 1.0
    return other_elements ** is_identity.sum(axis=1)
