"""Matrix products by the faster library. They have no derivatives, and so serve inside a `Kernel`.

oneDNN, which torch ships for its convolutions, multiplies the thin matrices of an FNO about twice
as fast as torch's BLAS does on AMD CPUs. Small products do not repay its call.
"""

import platform

import torch
from torch import Tensor

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
_MIN_ONEDNN_MULTIPLIES, _MIN_CONVOLVED_MULTIPLIES = 2**22, 2**24
_VECTOR = 16  # A thinner matrix costs as much as one of this width.
_THIN = 4  # So few columns are quick to transpose.
_IMAGE_WIDTH = 32


def multiply(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a @ b + bias, for a of (m, k), b of (k, n) and a bias of (n,)."""
    (rows, inner), columns = a.shape, b.shape[1]
    if inner == 1:
        return a * b if bias is None else torch.addcmul(bias, a, b)
    multiplies = max(rows, _VECTOR) * max(inner, _VECTOR) * max(columns, _VECTOR)
    if multiplies >= _MIN_ONEDNN_MULTIPLIES and _suits_onednn(a, b):
        weight = b.T if b.is_contiguous() else b.T.contiguous()
        bias = None if bias is None else bias.contiguous()  # oneDNN ignores its stride.
        return torch.ops.mkldnn._linear_pointwise.default(a, weight, bias, "none", [], "")
    return a @ b if bias is None else torch.addmm(bias, a, b)


def multiply_transposed(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ @ b, for a of (k, m) and b of (k, n) with a long k: the gradient of a weight."""
    if b.shape[1] < min(a.shape[1], _THIN):
        return multiply(b.T, a).T
    if a.shape[1] < _THIN:
        return multiply(a.T, b)
    is_large = len(a) >= _IMAGE_WIDTH and a.numel() * b.shape[1] >= _MIN_CONVOLVED_MULTIPLIES
    if not (is_large and _suits_onednn(a, b)):
        return a.T @ b
    # oneDNN has this product only as the gradient of a 1 × 1 convolution, fastest on short images.
    rest = len(a) % _IMAGE_WIDTH
    images = (
        x[rest:].contiguous().view(-1, 1, _IMAGE_WIDTH, x.shape[1]).permute(0, 3, 1, 2)
        for x in (a, b)
    )
    like, wanted = a.new_empty(a.shape[1], b.shape[1], 1, 1), [False, True, False]
    _, result, _ = torch.ops.aten.convolution_backward(
        *images, like, None, [1], [0], [1], False, [0], 1, wanted
    )
    return result.view(like.shape[:2]).addmm_(a[:rest].T, b[:rest])


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    is_filled = a.numel() > 0 and b.numel() > 0
    return _HAS_ONEDNN and a.is_cpu and a.dtype == b.dtype == torch.float32 and is_filled
