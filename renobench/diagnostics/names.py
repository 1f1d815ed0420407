"""What the name of an operation says about it."""

import re
from collections.abc import Sequence

from renobench.diagnostics.tape import Operation

ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish"),
    *("tanh", "sigmoid", "log_sigmoid", "softplus", "softshrink", "tanhshrink", "hardshrink"),
    *("hardtanh", "hardswish", "hardsigmoid", "softsign", "threshold", "clamp", "clip"),
    *("sin", "cos", "exp", "log", "erf", "abs", "square", "pow", "sqrt"),
}
RESHAPES = {"view", "reshape", "flatten", "unflatten", "view_as", "reshape_as"}
# These move numbers without changing them.
MOVES = RESHAPES | {
    *("permute", "transpose", "movedim", "moveaxis", "swapaxes", "squeeze", "unsqueeze", "expand"),
    *("contiguous", "clone", "detach", "to", "float", "double", "type_as", "real", "imag"),
}
SLICES = {"getitem", "narrow", "select", "index_select", "split", "chunk"}
PADS = {"pad", "constant_pad_nd", "cat", "concat", "concatenate"}
OVERWRITES = {"setitem", "index_fill", "index_put"}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
PRODUCTS = {"matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "tensordot", "linear"}
PERIODIC = {"spectral_convolution", "resample", "change_frame"}  # Ours, with FFTs inside.
SHIFTS = {"roll", "flip", "diff", "gradient"}
RESAMPLERS = {"interpolate", "grid_sample", "pixel_shuffle", "pixel_unshuffle", "repeat_interleave"}

_FFT = re.compile(r"(?P<inverse>i?)[rh]?fft(?P<axes>[2n]?)")
_WINDOW = re.compile(r"(avg|max|lp)_pool\dd.*|unfold|fold")
_CONVOLUTION = re.compile(r"conv(_transpose)?\dd|stencil_convolution")


def has_window(operation: Operation) -> bool:
    """Whether it is a pool, or a convolution whose kernel spans several cells."""
    if _CONVOLUTION.fullmatch(operation.name):
        return max(operation.inputs[1].meta.shape[2:]) > 1
    return bool(_WINDOW.fullmatch(operation.name))


def is_resampler(operation: Operation) -> bool:
    if operation.name.startswith("adaptive_"):
        return operation.outputs[0].meta.shape[-1] > 1
    return operation.name in RESAMPLERS or operation.name.startswith("upsample")


def is_unbiased(operation: Operation) -> bool:
    """Whether it is a variance or a deviation with Bessel's correction."""
    if operation.name not in ("var", "std", "var_mean", "std_mean"):
        return False
    args, kwargs = operation.arguments(lambda value: None)
    flags = [argument for argument in args if isinstance(argument, bool)]
    return bool(kwargs.get("correction", kwargs.get("unbiased", flags[0] if flags else True)))


def transformed_axes(operation: Operation) -> int:
    """The number of axes that an FFT transforms, which is negative for an inverse one."""
    if not (match := _FFT.fullmatch(operation.name)):
        return 0
    args, kwargs = operation.arguments(lambda value: value.meta)
    given = dict(zip(("input", "s", "dim"), args, strict=False)) | kwargs
    axes = given.get("s") if given.get("dim") is None else given["dim"]
    count = {"": 1, "2": 2, "n": given["input"].ndim}[match["axes"]]
    if axes is not None:
        count = len(axes) if isinstance(axes, Sequence) else 1
    return -count if match["inverse"] else count
