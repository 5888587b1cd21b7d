"""Attention over a few tokens gives torch's own values, laid out as torch's are."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from mechdihedral.core.short_attention import FEWEST_ROWS, attend, multiply


def drawn(positions):
    together = torch.randn(FEWEST_ROWS, positions, 3, 4, 8, generator=torch.Generator().manual_seed(0))
    return together.permute(2, 0, 3, 1, 4)


@pytest.mark.parametrize("positions", [2, 3])
@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"scale": 1.0}])
def test_it_is_torchs_attention(positions, options):
    for operands in (drawn(positions), drawn(positions).contiguous()):
        expected = scaled_dot_product_attention(*operands, **options)
        torch.testing.assert_close(attend(*operands, **options), expected, check_stride=True)
    query, key, value = drawn(positions)
    for left, right in ((query, key.mT), (query @ key.mT, value)):
        torch.testing.assert_close(multiply(left, right), left @ right, check_stride=True)


def test_masks_and_shared_keys_are_left_to_torch():
    query, key, value = drawn(2)
    assert attend(query, key, value, torch.ones(2, 2, dtype=torch.bool)) is None
    assert attend(query, key[:, :2], value[:, :2], enable_gqa=True) is None
    assert multiply(query, key[:1].mT) is None
