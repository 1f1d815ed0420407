import pytest
import torch

from renobench.kernels.products import multiply_transposed


@pytest.mark.parametrize("rows", [1, 31, 33, 520, 32768, 40_013])
@pytest.mark.parametrize("columns", [(1, 5), (5, 2), (4, 4), (32, 32), (64, 32), (20, 48)], ids=str)
def test_a_sum_of_products_counts_every_row_once(rows, columns):
    a, b = (torch.randint(-3, 4, (rows, n)) for n in columns)
    for layout in (a.float(), a.T.contiguous().float().T):
        assert torch.equal(multiply_transposed(layout, b.float()), (a.T @ b).float())
