"""The projector's network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sklearn_lld.neural._projector.stress import from_squares, squared_distances
from sklearn_lld.neural._training.arrays import principal_axes
from sklearn_lld.neural._training.layers import Linear, dense_layers, soft_clip

MAX_LOG_GAIN = 2.0  # Keeps the gain finite far from the training rows.
# Adam's steps are of one size for all weights, which is too large for output layers.
# Dividing their outputs by this slows them down.
OUTPUT_DIVISOR = 8
SCALE_ROWS = 500  # Their pairs are plenty to fit a single factor.


class ProjectorNetwork(nn.Module):
    """A linear map, corrected by a small network and then stretched by a gain.

    A linear map loses more of some rows' length than of others'. The gain sees both
    lengths and puts it back, which a plain network is slow to learn. Correction and
    gain have no effect at the start.
    """

    def __init__(
        self, n_features: int, n_components: int, hidden_sizes: Sequence[int], seed: int
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        sizes = [n_features + 2, *hidden_sizes]
        self.linear = Linear(n_features, n_components, bias=False)
        self.hidden = nn.Sequential(*dense_layers(sizes, generator))
        self.correction = Linear(sizes[-1], n_components + 1)
        self.gain = nn.Parameter(torch.zeros(2, dtype=torch.float32))

    def start_at_pca(self, X: Tensor, metric: str) -> None:
        """Make the untrained network the best-scaled PCA of the inputs X."""
        k, d = self.linear.weight.shape
        axes = principal_axes(X[:, :d])[1][:, :k]
        axes = nn.functional.pad(axes, (0, k - axes.shape[1]))
        wanted = from_squares(squared_distances(X[:SCALE_ROWS], d), metric)
        found = squared_distances(X[:SCALE_ROWS, :d] @ axes, k).sqrt()
        scale = ((wanted * found).sum() / found.square().sum()).nan_to_num(1.0)
        self.linear.load_state_dict({"weight": axes.T * scale * OUTPUT_DIVISOR})

    def forward(self, X: Tensor) -> Tensor:
        """Map inputs of mean squared length 1 (see `network_inputs`) to (n, k)."""
        known = X[:, : self.linear.in_features]
        points = self.linear(known) / OUTPUT_DIVISOR
        squares = torch.stack([points.square().sum(1), X.square().sum(1)], dim=1)
        lengths = (squares + 0.01).log()
        # The factor takes the hidden units out of their linear range from the start.
        hidden = self.hidden(torch.cat([4 * known, lengths], dim=1))
        outputs = self.correction(hidden) / OUTPUT_DIVISOR
        shift, log_gain = outputs.tensor_split([-1], 1)
        log_gain = soft_clip(log_gain + lengths @ self.gain[:, None], MAX_LOG_GAIN)
        return (points + shift) * log_gain.exp()
