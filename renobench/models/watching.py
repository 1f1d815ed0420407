"""Whether a shortcut may skip the calls of some modules."""

from operator import attrgetter, itemgetter

import torch
from torch import nn

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_hooks, _global_hooks = itemgetter(*_HOOKS), attrgetter(*(f"_global{name}" for name in _HOOKS))


def is_ours(kind: type) -> bool:
    """Whether this is a class of renobench. A user's subclass may do anything, and so is not."""
    return kind.__module__.startswith("renobench.")


def is_watched(*modules: nn.Module) -> bool:
    """Whether all calls in `modules` must be made: for a hook, a compiler or a user's class."""
    return (
        torch.compiler.is_compiling()
        or any(_global_hooks(nn.modules.module))
        or any(map(_is_altered, modules))
    )


def _is_altered(module: nn.Module) -> bool:
    own, kind = vars(module), type(module)
    if not is_ours(kind) and kind not in (nn.Sequential, nn.Identity):
        return True
    is_patched = "forward" in own or "function" in own
    return is_patched or any(_hooks(own)) or any(map(_is_altered, own["_modules"].values()))
