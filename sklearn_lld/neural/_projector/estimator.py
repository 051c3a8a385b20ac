"""Multidimensional scaling by a network, so that it applies to new rows."""

import copy
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted
from torch.utils.data import TensorDataset

from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.validation import (
    atomic_fit,
    check_features,
    check_option,
    check_real,
    private_rng,
)
from sklearn_lld.neural._projector import inputs
from sklearn_lld.neural._projector.network import ProjectorNetwork
from sklearn_lld.neural._projector.stress import ProjectorLoss, stress
from sklearn_lld.neural._training import arrays, batches, layers, runtime
from sklearn_lld.neural._training.trainer import check_training_parameters, train

MAX_STRESS_ROWS = 10_000  # Their 50 million pairs fix the stress to about 1%.
BLOCK_ROWS = 512  # Enough for efficient products, and few enough for the cache.
MIN_HELD_OUT = 5  # Fewer rows cannot tell a good map from a bad one.


class MDSProjector(
    SavedModelMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Project embeddings to few dimensions while preserving their distances.

    A network f is trained to minimise ``Σ (d(x_i, x_j) - ‖f(x_i) - f(x_j)‖)²`` over
    the pairs in small batches of rows, while each row keeps its nearest neighbours. It
    starts from PCA. Unlike :class:`sklearn.manifold.MDS`, it maps new rows and builds
    no n x n matrix.

    Parameters
    ----------
    n_components : int, default=2
        Dimension of the output; at most that of the input.
    metric : {"cosine", "euclidean"}, default="cosine"
        The distance d between input rows. "cosine" is ``1 - cos``. It refuses a dense
        row of zeros, and puts an empty sparse row at 0.5 from every other.
    neighbor_weight : float, default=0.15
        Weight of keeping each row's neighbours, which decide identification, against
        keeping all distances. 0 minimises the stress alone. Raise it if minor
        directions matter, which the cosine metric's stress neglects.
    hidden_layer_sizes : tuple of int, default=(128,)
        Widths of the hidden layers that correct the linear map.
    alpha : float, default=1.0
        Weight of the penalty ``‖θ‖²`` against the sum over all training pairs, for
        inputs scaled to a mean squared length of 1. It matters below a few thousand
        rows, where it keeps the map good for new ones.
    max_iter : int, default=400
        Number of gradient steps, over which the learning rate falls to zero.
    batch_size : int, default=128
        Rows in a step; all their pairs are used.
    learning_rate : float, default=0.01
        The highest learning rate.
    validation_fraction : float, default=0.1
        Share of the rows (about 4,000 at most) held out to choose the best weights,
        which may be those of PCA. With 0, or a share of fewer than 5 rows, all rows
        train, and the training loss chooses.
    n_iter_no_change : int, default=None
        Stop after this many steps without a better held-out loss. None never stops.
    check_rows : bool, default=True
        Whether `fit` raises on gross faults in the rows, such as wild values.
    optimizer : callable, default=None
        A torch optimizer class, or a :func:`functools.partial` of one, that takes
        `lr` and `weight_decay`. None means Adam.
    callbacks : list of skorch callbacks, default=None
        Passed to skorch, as shallow copies.
    device : str, default="cpu"
        The torch device. Where it is absent, a fitted model runs on the CPU.
    n_threads : int, default=1
        CPU threads for torch. Results are reproducible for a given number.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Seed of the weights and batches. No global generator is ever used.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Mean of the rows (scaled to unit length under "cosine").
    scale_ : float
        Their root mean squared distance from `mean_`.
    basis_ : ndarray of shape (n_features, n_axes) or None
        The leading axes on which the network sees rows of many columns (over 512, and
        over 8 a component). None for other rows.
    metric_ : str
        The metric that was fitted.
    architecture_ : dict
        The sizes of the network.
    weights_ : dict of str to ndarray
        The weights of the network.
    n_iter_ : int
        Gradient steps taken.
    loss_curve_ : ndarray of shape (n_epochs,)
        Mean training loss of each epoch, which is 10 to 100 steps.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    UncertaintyStudent : Models the noise of the projected rows.

    Examples
    --------
    >>> from sklearn_lld import MDSProjector
    >>> from sklearn_lld.datasets import make_identities
    >>> X = make_identities(100, 4, 16, random_state=0).data
    >>> projector = MDSProjector(8, random_state=0).fit(X[:300])
    >>> projector.transform(X[300:]).shape
    (100, 8)
    >>> projector.stress(X[300:]) < 0.25
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        metric: str = "cosine",
        *,
        neighbor_weight: float = 0.15,
        hidden_layer_sizes: tuple[int, ...] = (128,),
        alpha: float = 1.0,
        max_iter: int = 400,
        batch_size: int = 128,
        learning_rate: float = 0.01,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        check_rows: bool = True,
        optimizer: Any = None,
        callbacks: list[Any] | None = None,
        device: str = "cpu",
        n_threads: int = 1,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.neighbor_weight = neighbor_weight
        self.hidden_layer_sizes = hidden_layer_sizes
        self.alpha = alpha
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.check_rows = check_rows
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The embeddings. Beyond ``max_iter * batch_size`` rows, a random sample of
            that size is all that training can visit.
        y : None
            Ignored.

        Returns
        -------
        self : MDSProjector
            The fitted projector.
        """
        check_training_parameters(self)
        check_option(self.metric, "metric", ("cosine", "euclidean"))
        weight = check_real(self.neighbor_weight, "neighbor_weight", low=0)
        alpha = check_real(self.alpha, "alpha", low=0)
        fraction = check_real(
            self.validation_fraction, "validation_fraction", 0, 1, closed="left"
        )
        self.metric_ = self.metric
        data = self._read_rows(X, reset=True, ensure_min_samples=2)
        n, d = data.shape
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        if (k := int(self.n_components)) > d:
            raise ValueError(f"n_components={k} must not exceed n_features={d}.")
        hidden_sizes = layers.check_hidden_sizes(self.hidden_layer_sizes)

        rng = private_rng(self.random_state)
        sample = inputs.sample_rows(data, self.max_iter * self.batch_size, rng)
        sample = inputs.as_compared(sample, self.metric)
        self.mean_, deviations = inputs.fit_scaling(sample)
        self.scale_ = float(np.linalg.norm(deviations)) or 1.0
        if self.check_rows:
            inputs.check_values(data, sample, deviations, self.metric)
        split = _split_rows(sample.shape[0], fraction, rng)
        seed = int(rng.integers(2**31 - 1))
        first = split.train[: arrays.MAX_LINEAR_ROWS]
        self.basis_ = inputs.fit_basis(sample, first, k, seed)
        width = d if self.basis_ is None else self.basis_.shape[1]
        self.architecture_: dict[str, Any] = {
            "n_features": width,
            "n_components": k,
            "hidden_sizes": hidden_sizes,
        }
        decay = 4 * alpha / (n * (n - 1))
        optimizer = partial(self.optimizer or torch.optim.Adam, weight_decay=decay)
        with runtime.torch_state(self.n_threads):
            rows = self._inputs(sample).float()
            start = ProjectorNetwork(**self.architecture_, seed=seed)
            start.start_at_pca(rows[first].double(), self.metric)
            network, pairs = copy.deepcopy(start), TensorDataset(rows, rows)
            loss = ProjectorLoss(self.metric, weight, width)
            self.n_iter_, self.loss_curve_ = train(
                self, network, loss, pairs, split, rng, optimizer
            )
            # Where PCA is exact, training can only add noise.
            held_out = batches.in_order(split.subsets(pairs)[1], self.batch_size)
            best = min(
                [start, network.cpu()],
                key=lambda f: sum(loss(f(part), part).item() for part, _ in held_out),
            )
        self.weights_ = layers.export_weights(best)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Project rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The embeddings.

        Returns
        -------
        points : ndarray of shape (n_samples, n_components)
            Points whose Euclidean distances approximate the rows' distances.
        """
        check_is_fitted(self, "weights_")
        return self._project(self._read_rows(X, reset=False))

    def stress(self, X: ArrayLike) -> float:
        """Relative error of the distances, ``sqrt(Σ (d_H - d_L)² / Σ d_H²)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The embeddings. All pairs count; of more than 10,000 rows, all pairs of a
            fixed sample of that size.

        Returns
        -------
        stress : float
            0 if every distance is preserved, and 1 for a map to a single point.
        """
        check_is_fitted(self, "weights_")
        data = self._read_rows(X, reset=False, ensure_min_samples=2)
        data = inputs.sample_rows(data, MAX_STRESS_ROWS, private_rng(0))
        rows = inputs.as_compared(data, self.metric_)
        points = self._project(data.astype(np.float64)) / self._distance_unit
        return stress(rows / self.scale_, points, self.metric_)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The negative of `stress`, so that higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The embeddings.
        y : None
            Ignored.

        Returns
        -------
        score : float
            At most 0.
        """
        return -self.stress(X)

    def _read_rows(self, X: ArrayLike, **options: Any) -> Any:
        data = check_features(
            self, X, dtype=arrays.DTYPES, accept_sparse="csr", **options
        )
        if self.metric_ == "euclidean" or sparse.issparse(data):
            return data
        if not (nonzero := data.any(axis=1)).all():
            raise ValueError(
                f"Row {nonzero.argmin()} of X is all zeros, so it has no cosine "
                "distance to any other. Drop it, or use metric='euclidean'."
            )
        return data

    def _inputs(self, rows: Any) -> torch.Tensor:
        scaled = inputs.network_inputs(rows, self.mean_, self.scale_, self.basis_)
        return torch.from_numpy(scaled)

    def _project(self, X: Any) -> np.ndarray:
        options = runtime.inference_options(self.device)
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        points = np.empty((X.shape[0], self._n_features_out), dtype=dtype)
        with runtime.torch_state(self.n_threads), torch.no_grad():
            network = ProjectorNetwork(**self.architecture_, seed=0)
            layers.import_weights(network, self.weights_).to(**options)
            for start in range(0, len(points), BLOCK_ROWS):
                rows = slice(start, start + BLOCK_ROWS)
                block = self._inputs(inputs.as_compared(X[rows], self.metric_))
                block = network(block.to(**options)).cpu().numpy()
                points[rows] = _round(arrays.check_output(block * self._distance_unit))
        return points

    @property
    def _distance_unit(self) -> float:
        """What a distance of 1 between scaled rows is between the rows themselves."""
        return self.scale_**2 if self.metric_ == "cosine" else self.scale_

    @property
    def _n_features_out(self) -> int:
        return self.architecture_["n_components"]

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version == 1:
            state["neighbor_weight"] = 0.15
            if "weights_" in state:
                state["basis_"] = None
        if version == 2:
            state["check_rows"] = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


def _round(values: np.ndarray) -> np.ndarray:
    """Keep single precision's digits, so that copies of a row stay exact copies.

    The last bits of a matrix product depend on a row's place in it.
    """
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)


def _split_rows(n_rows: int, share: float, rng: np.random.Generator) -> batches.Split:
    order = rng.permutation(n_rows)
    if share * n_rows < MIN_HELD_OUT:
        return batches.Split(order, order[: batches.MAX_HELD_OUT])
    return batches.split_groups(order, min(share, 1 - 3 / n_rows), rng)
