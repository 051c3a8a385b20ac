"""The student's objective."""

import torch
from scipy.optimize import brentq
from torch import Tensor, nn


def gaussian_loss(errors: Tensor, variance: Tensor | float) -> Tensor:
    """Half of Σ_j (log v + e² / v), averaged over the rows of `errors`, (n, m)."""
    variance = torch.as_tensor(variance, dtype=errors.dtype)
    return (variance.log() + errors.square() / variance).sum() / (2 * len(errors))


class StudentLoss(nn.Module):
    """L_s + λ L_g + γ L_rs + δ L_rg, for a network that corrects a first guess at y.

    The network's outputs are in units of `spread`, (m,), the error of that guess.
    Columns where it is 0 are constant and are left out, or their variance would shrink
    without limit. `lam`, `gamma` and `delta` are λ, γ and δ.
    """

    spread: Tensor

    def __init__(self, spread: Tensor, lam: float, gamma: float, delta: float) -> None:
        super().__init__()
        self.register_buffer("spread", spread)
        self.lam, self.gamma, self.delta = lam, gamma, delta
        # Σ_g shares no term with the network, so it can sit at its optimum throughout.
        self.population = brentq(lambda v: 2 * delta / lam * v**3 + v - 1, 0, 1)

    def forward(self, outputs: tuple[Tensor, Tensor], targets: Tensor) -> Tensor:
        """`targets`, (n, 3, m): standardised y, the guess, and y's own variance."""
        # A mask is slow to differentiate, so a slice stands in if all columns vary.
        varies = slice(None) if self.spread.all() else self.spread > 0
        y, guess, noise = targets[:, :, varies].unbind(1)
        errors = y - guess - (self.spread * outputs[0])[:, varies]
        variance = (self.spread.square() * outputs[1].exp())[:, varies]
        if not self.training:
            # Calibration will undo overconfidence, so it must not end training early.
            excess = (errors.square() / (variance + noise)).mean().clamp(min=1)
            return gaussian_loss(errors, excess * (variance + noise))
        return (
            gaussian_loss(errors, variance + noise)
            + self.lam * gaussian_loss(y, self.population)
            + self.gamma / (2 * len(y)) * variance.square().sum()
            + self.delta / 2 * y.shape[1] * self.population**2
        )
