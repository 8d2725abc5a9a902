"""Pooling a network's output into one vector for each image.

This module imports torch, and so is imported late.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

Pooling = Callable[[Any], Any]  # from a model's output to an (n_images, n_features) tensor

# The learned tokens that a transformer puts before those of its patches.
LEADING_TOKENS = ("cls_token", "distillation_token", "register_tokens")


@dataclass(frozen=True)
class LastStates:
    """A pooling that takes the mean of the last maps or tokens, after the class token if any.

    Attributes
    ----------
    n_leading
        How many tokens precede those of the patches. The first of them is the class token.
    """

    n_leading: int

    def __call__(self, output: Any) -> Any:
        """Return an (n_images, n_features) tensor for a model's `output`."""
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        patches = states[:, self.n_leading :].mean(dim=1)
        return torch.cat([states[:, 0], patches], dim=1) if self.n_leading else patches


def choose_pooling(model: Any, pooler_is_trained: bool) -> Pooling:
    """Return the pooling that suits a vision `model` of `transformers`.

    ViT, DINO and their kin have a class token, and their pooler adds nothing to it. In any other
    network the pooler's output is what its classifier or its text tower was trained against, so
    that is used if `pooler_is_trained`.
    """
    n_leading = sum(
        tokens.shape[1]
        for name, tokens in model.named_parameters()
        if "embedding" in name and name.rpartition(".")[2] in LEADING_TOKENS
    )
    last_states = LastStates(n_leading)
    reads_class_token = n_leading > 0 and not getattr(model.config, "use_mean_pooling", False)
    if reads_class_token or not pooler_is_trained:
        return last_states

    def pooler_output(output: Any) -> Any:
        pooled = getattr(output, "pooler_output", None)
        return last_states(output) if pooled is None else pooled.flatten(start_dim=1)

    return pooler_output
