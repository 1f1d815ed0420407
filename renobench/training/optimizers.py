"""Optimizers. Any class of `torch.optim` serves, and so does our quicker-starting Adam."""

from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor
from torch.optim.adam import adam

from renobench.support.schema import Fraction, NonNegative, Positive


@runtime_checkable
class Optimizer(Protocol):
    """What the loop needs of `torch.optim.Optimizer`, beside its `param_groups`."""

    def step(self) -> Any: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: dict[str, Any], /) -> None: ...


class Adam:
    """torch's fused Adam update, or AdamW if the weight decay is `decoupled`.

    Making a `torch.optim.Adam` imports torch's compiler, which takes over a second.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: Positive,
        betas: tuple[Fraction, Fraction] = (0.9, 0.999),
        eps: Positive = 1e-8,
        weight_decay: NonNegative = 0.0,
        decoupled: bool = False,
    ) -> None:
        self.params = list(params)
        self.param_groups = [{"lr": lr}]
        self.state = {
            "means": [torch.zeros_like(p) for p in self.params],
            "squares": [torch.zeros_like(p) for p in self.params],
            "steps": [torch.zeros((), device=p.device) for p in self.params],
        }
        any_complex = any(p.is_complex() for p in self.params)
        # The fused kernel ignores strides, and so would miss the entries of a view such as w.real.
        pairs = zip(self.params, self.state["means"], strict=True)
        all_dense = all(p.stride() == mean.stride() for p, mean in pairs)
        self.options: dict[str, Any] = {
            "beta1": betas[0],
            "beta2": betas[1],
            "eps": eps,
            "weight_decay": weight_decay,
            "decoupled_weight_decay": decoupled,
            "fused": all_dense and not any_complex,
            "has_complex": any_complex,
            "amsgrad": False,
            "maximize": False,
        }

    @torch.no_grad()
    def step(self) -> None:
        rows = zip(self.params, *self.state.values(), strict=True)
        active = [(p, p.grad, *state) for p, *state in rows if p.grad is not None]
        params, gradients, means, squares, steps = map(list, zip(*active, strict=True))
        lr = self.param_groups[0]["lr"]
        adam(params, gradients, means, squares, [], steps, lr=lr, **self.options)

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any], /) -> None:
        for key, tensors in self.state.items():
            for tensor, saved in zip(tensors, state_dict[key], strict=True):
                tensor.copy_(saved)
