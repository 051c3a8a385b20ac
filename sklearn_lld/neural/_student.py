"""A network that gives each embedding a mean and a variance."""

from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.utils.data import TensorDataset

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.validation import (
    atomic_fit,
    check_features,
    check_option,
    check_real,
    check_weights,
    private_rng,
)
from sklearn_lld.neural._base import (
    DTYPES,
    check_output,
    inference_options,
    make_trainer,
)
from sklearn_lld.neural._calibration import (
    covering_factors,
    noise_matching_factors,
    widening_factor,
)
from sklearn_lld.neural._linear import location_and_scale, ridge_start, standardize
from sklearn_lld.neural._losses import (
    LossWeights,
    StudentLoss,
    best_population_variance,
)
from sklearn_lld.neural._modules import (
    check_hidden_sizes,
    export_weights,
    import_weights,
    student_network,
)
from sklearn_lld.neural._monte_carlo import DropoutPasses, Moments, Spread
from sklearn_lld.neural._runtime import (
    borrowed_generators,
    draw_seed,
    limited_threads,
)
from sklearn_lld.neural._targets import (
    Targets,
    holds_identities,
    identity_targets,
    teacher_groups,
    teacher_targets,
)
from sklearn_lld.neural._training import Split, Trainer, split_groups

# The smallest error, relative to a target's spread, that single precision resolves.
MIN_SPREAD = 1e-6
# This many independent values measure a coverage of 90% to within 0.7 points.
CALIBRATION_VALUES = 2000


class UncertaintyStudent(
    SavedModelMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """Predict a Gaussian, with honest variances, for each input's embedding.

    The shape of y decides what is learned. With y of shape (n_samples, n_outputs), a
    teacher's embeddings, the student imitates the teacher from X, which holds feature
    rows or images. With y of shape (n_samples,), identities, X holds the embeddings
    and the student predicts the centre of each row's identity.

    Parameters
    ----------
    module : torch.nn.Module or callable, default=None
        Your own network, or a callable without arguments that builds it. It is
        copied, and receives float32 batches of X, standardised along axis 1. It
        returns either features, on which the dense layers and outputs are built, or a
        pair ``(mean, log_variance)``, both (n, n_outputs). None means no layers
        before the dense ones for rows, and a small convolutional network for images.
    dropout : float, default=0.1
        Rate of dropout after the last dense layer, in [0, 1).
    n_mc_samples : int, default=100
        Number of dropout passes; it can be changed after `fit`.
    hidden_layer_sizes : tuple of int, default=None
        Widths of the dense layers. None means (128, 128) for rows, and (128,) after
        convolutions or a `module`.
    population_weight : float, default=0.1
        λ, the weight of the population's Gaussian loss.
    variance_penalty : float, default=1e-3
        γ, the penalty on each row's variances.
    population_penalty : float, default=1e-3
        δ, the penalty on the population's variances.
    weight_decay : float or "auto", default="auto"
        The optimizer's weight decay. "auto" is 2 for the built-in convolutional
        network, which overfits without it, and 0.01 otherwise.
    max_iter : int, default=3000
        Most gradient steps, over which the learning rate falls to zero.
    batch_size : int, default=64
        Rows in a step.
    learning_rate : float, default=3e-3
        The highest learning rate.
    validation_fraction : float or "auto", default="auto"
        Share of the rows (about 4,000 at most) held out, in whole identities or
        groups, to choose the best weights and to calibrate the variances. "auto"
        aims at 2,000 target values, within 10% to 30%.
    n_iter_no_change : int, default=600
        Stop after this many steps without a better held-out loss. None never stops.
    optimizer : callable, default=None
        A torch optimizer class, or a :func:`functools.partial` of one, that takes
        `lr` and `weight_decay`. None means AdamW.
    callbacks : list of skorch callbacks, default=None
        Passed to skorch, as shallow copies.
    device : str, default="cpu"
        The torch device. Where it is absent, a fitted model runs on the CPU.
    n_threads : int, default=1
        CPU threads for torch; more help with images. Results are reproducible for a
        given number.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Seed of the weights, batches and masks. Global generators are left as they are.

    Attributes
    ----------
    population_mean_ : ndarray of shape (n_outputs,)
        Mean of the targets.
    population_variance_ : ndarray of shape (n_outputs,)
        The diagonal of Σ_g: the variance of the targets, shrunk by δ.
    within_variance_ : ndarray of shape (n_outputs,) or None
        The pooled variance about the identity means; None with a teacher.
    calibration_ : ndarray of shape (n_outputs,)
        The factors that calibration put on the network's variances.
    input_mean_, input_scale_ : ndarray of shape (n_features,) or (n_channels,)
        The standardisation of X.
    target_scale_ : ndarray of shape (n_outputs,)
        Standard deviation of the targets.
    coef_ : ndarray of shape (n_outputs, n_features) or None
        The ridge fit, on standardised data, that the network corrects; None unless X
        holds rows.
    residual_scale_ : ndarray of shape (n_outputs,)
        The unit of the network's outputs, as a share of `target_scale_`.
    architecture_ : dict
        The sizes, dropout rate and seed of the network.
    weights_ : dict of str to ndarray
        The weights of the network.
    n_iter_ : int
        Gradient steps taken.
    loss_curve_ : ndarray of shape (n_epochs,)
        Mean training loss of each epoch, which is 10 to 100 steps.
    n_features_in_ : int
        Size of axis 1 of X in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Names of the features, if X had string column names.

    See Also
    --------
    GaussianCapacityEstimator : Takes the output of `transform` to a capacity.

    Examples
    --------
    >>> from sklearn_lld import UncertaintyStudent
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 8, random_state=0)
    >>> student = UncertaintyStudent(random_state=0).fit(people.data, people.target)
    >>> mean, std = student.predict(people.data, return_std=True)
    >>> covered = abs(people.centers[people.target] - mean) < 1.645 * std
    >>> round(float(covered.mean()), 1)
    0.9
    >>> student.transform(people.data).shape
    (800, 8, 2)
    """

    # With metadata routing, the groups meant for a splitter must not raise here.
    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        module: Any = None,
        dropout: float = 0.1,
        n_mc_samples: int = 100,
        *,
        hidden_layer_sizes: tuple[int, ...] | None = None,
        population_weight: float = 0.1,
        variance_penalty: float = 1e-3,
        population_penalty: float = 1e-3,
        weight_decay: float | str = "auto",
        max_iter: int = 3000,
        batch_size: int = 64,
        learning_rate: float = 3e-3,
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | None = 600,
        optimizer: Any = None,
        callbacks: list[Any] | None = None,
        device: str = "cpu",
        n_threads: int = 1,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.module = module
        self.dropout = dropout
        self.n_mc_samples = n_mc_samples
        self.hidden_layer_sizes = hidden_layer_sizes
        self.population_weight = population_weight
        self.variance_penalty = variance_penalty
        self.population_penalty = population_penalty
        self.weight_decay = weight_decay
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train the network, then calibrate its variances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            Rows, or images of shape (n_channels, height, width) or (height, width).
            A `module` may take any shape.
        y : array-like of shape (n_samples, n_outputs) or (n_samples,)
            A teacher's embeddings, or the identity of each row. Rows alone in their
            identity are left out.
        groups : array-like of shape (n_samples,), default=None
            With a teacher, rows of one group (a person, say) are held out together,
            so that the variances are honest for new groups. None guesses them by
            tying each row to the one with the nearest target. Identities are their
            own groups, and ignore this.

        Returns
        -------
        self : UncertaintyStudent
            The fitted student.
        """
        trainer = make_trainer(self, torch.optim.AdamW)
        check_scalar(self.n_mc_samples, "n_mc_samples", Integral, min_val=1)
        data = self._check_inputs(X, reset=True, ensure_min_samples=2)
        if holds_identities(y):
            targets = identity_targets(data, y)
            data = data[targets.rows]
        else:
            targets = teacher_targets(y, len(data))
            targets = targets._replace(groups=teacher_groups(targets.y, groups))

        if not targets.groups.any():
            raise ValueError(
                "Only one class of rows can be used: it takes two groups, or two "
                "identities with several rows each, to hold one out."
            )

        rng = private_rng(self.random_state)
        split = split_groups(targets.groups, self._fraction(targets.y.size), rng)
        self.within_variance_ = targets.within
        self.input_mean_, self.input_scale_ = location_and_scale(data, "X")
        self.population_mean_, self.target_scale_ = location_and_scale(targets.y, "y")
        self.architecture_: dict[str, Any] = {
            "input_shape": data.shape[1:],
            "n_outputs": targets.y.shape[1],
            "hidden_sizes": self._hidden_sizes(data),
            "dropout": check_real(self.dropout, "dropout", 0, 1, closed="left"),
            "seed": draw_seed(rng),
        }
        with limited_threads(self.n_threads), self._seeded(trainer.device):
            self._train(data, targets, split, trainer, rng)
        self._calibrate(data, targets, split.held_out)
        return self

    def predict(
        self, X: ArrayLike, return_std: bool = False, return_cov: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predict the teacher's embeddings, or the centres of the rows' identities.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Inputs like those of `fit`.
        return_std : bool, default=False
            Also return standard deviations.
        return_cov : bool, default=False
            Also return each row's covariance.

        Returns
        -------
        mean : ndarray of shape (n_samples, n_outputs)
            The mean over the dropout passes.
        std : ndarray of shape (n_samples, n_outputs)
            With `return_std`: the root of aleatoric plus epistemic variance.
        cov : ndarray of shape (n_samples, n_outputs, n_outputs)
            With `return_cov`: the covariance of a row's outputs with each other.
        """
        if return_std and return_cov:
            raise ValueError("At most one of return_std and return_cov can be set.")
        spread: Spread = "full" if return_cov else "diag" if return_std else "none"
        mean, aleatoric, epistemic = self._moments(self._check_new(X), spread)
        if return_cov:
            diagonal = np.arange(mean.shape[1])
            epistemic[:, diagonal, diagonal] += aleatoric
            return mean, epistemic
        return (mean, np.sqrt(aleatoric + epistemic)) if return_std else mean

    def predict_uncertainty(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Give the two parts of the predicted variance.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Inputs like those of `fit`.

        Returns
        -------
        aleatoric : ndarray of shape (n_samples, n_outputs)
            The noise that the network predicts.
        epistemic : ndarray of shape (n_samples, n_outputs)
            The variance of its mean over the dropout passes.
        """
        return self._moments(self._check_new(X), "diag")[1:]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give each row as an embedding with variances.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Inputs like those of `fit`.

        Returns
        -------
        embeddings : ndarray of shape (n_samples, n_outputs, 2)
            ``[..., 0]`` is the embedding and ``[..., 1]`` its variance. With a
            teacher they are the predicted mean and variance. With identities they are
            the row itself and its expected squared distance from its centre.
        """
        data = self._check_new(X)
        mean, aleatoric, epistemic = self._moments(data, "diag")
        variance = aleatoric + epistemic
        if self.within_variance_ is None:
            return np.stack([mean, variance], axis=-1)
        # Predicted centres are shrunk, and would understate the population's spread.
        return np.stack([data, (data - mean) ** 2 + variance], axis=-1)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Mean Gaussian log-likelihood of the targets, in nats a dimension.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Inputs like those of `fit`.
        y : array-like of shape (n_samples, n_outputs) or (n_samples,)
            The teacher's embeddings or the identities, as in `fit`. A row's target is
            then the centre of its identity's other rows in X, whose own noise is
            added to the variance.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.

        Returns
        -------
        score : float
            Higher is better. Outputs that were constant in `fit` do not count.
        """
        data = self._check_new(X)
        weights = check_weights(sample_weight, len(data))
        if self.within_variance_ is None:
            targets = teacher_targets(y, len(data), n_outputs=len(self.target_scale_))
        else:
            targets = identity_targets(data, y)._replace(within=self.within_variance_)
        if not weights[targets.rows].any():
            raise ValueError("sample_weight is zero for every row that has a target.")
        mean, aleatoric, epistemic = self._moments(data[targets.rows], "diag")
        varies = self.target_scale_ > 0
        errors = (targets.y - mean)[:, varies]
        variance = (aleatoric + epistemic + targets.noise)[:, varies]
        losses = (np.log(2 * np.pi * variance) + errors**2 / variance).mean(axis=1)
        return -0.5 * float(np.average(losses, weights=weights[targets.rows]))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: `transform` gives three axes, which no data frame holds.

        Parameters
        ----------
        transform : str, default=None
            Ignored, so that a Pipeline can set its other steps.

        Returns
        -------
        self : UncertaintyStudent
            The student.
        """
        return self

    def _check_inputs(self, X: ArrayLike, **options: Any) -> np.ndarray:
        data = check_features(self, X, dtype=DTYPES, allow_nd=True, **options)
        if self.module is None and data.ndim == 3:
            data = data[:, None]
        if not data.size or (self.module is None and data.ndim > 4):
            raise ValueError(
                "X must hold rows, or images of shape (n_channels, height, width), "
                f"but has shape {data.shape}. Other inputs need a module."
            )
        return data

    def _check_new(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "weights_")
        data = self._check_inputs(X, reset=False)
        if data.shape[1:] != (expected := self.architecture_["input_shape"]):
            raise ValueError(
                f"X has samples of shape {data.shape[1:]}, but {type(self).__name__} "
                f"was fitted on shape {expected}."
            )
        return data

    def _seeded(self, device: torch.device) -> AbstractContextManager[None]:
        if self.module is None:
            return nullcontext()
        return borrowed_generators(self.architecture_["seed"], device)

    def _loss_weights(self) -> LossWeights:
        return LossWeights(
            check_real(
                self.population_weight, "population_weight", 0, closed="neither"
            ),
            check_real(self.variance_penalty, "variance_penalty", low=0),
            check_real(self.population_penalty, "population_penalty", low=0),
        )

    def _fraction(self, n_values: int) -> float:
        name, value = "validation_fraction", self.validation_fraction
        if not isinstance(value, str):
            return check_real(value, name, 0, 1, closed="neither")
        check_option(value, name, ("auto",))
        return min(max(CALIBRATION_VALUES / n_values, 0.1), 0.3)

    def _hidden_sizes(self, X: np.ndarray) -> tuple[int, ...]:
        if self.hidden_layer_sizes is None:
            return (128, 128) if self.module is None and X.ndim == 2 else (128,)
        return check_hidden_sizes(self.hidden_layer_sizes)

    def _weight_decay(self) -> float:
        if not isinstance(self.weight_decay, str):
            return check_real(self.weight_decay, "weight_decay", low=0)
        check_option(self.weight_decay, "weight_decay", ("auto",))
        return 2.0 if self.module is None and self.coef_ is None else 0.01

    def _standardized(self, X: np.ndarray) -> Tensor:
        return torch.from_numpy(standardize(X, self.input_mean_, self.input_scale_))

    def _train(
        self,
        X: np.ndarray,
        targets: Targets,
        split: Split,
        trainer: Trainer,
        rng: np.random.Generator,
    ) -> None:
        """Fit a ridge model to rows, and then the network to what that leaves."""
        weights = self._loss_weights()
        scale = self.target_scale_
        if not scale.any():
            raise ValueError("The targets are constant, so there is nothing to learn.")
        self.population_variance_ = best_population_variance(weights) * scale**2
        inputs = torch.empty(X.shape, dtype=torch.float32)
        for rows in row_blocks(len(X), X[0].size):
            inputs[rows] = self._standardized(X[rows])
        y = torch.from_numpy(standardize(targets.y, self.population_mean_, scale))
        noise = torch.from_numpy(standardize(targets.noise, 0 * scale, scale**2))

        self.coef_, guess = None, torch.zeros_like(y)
        if X.ndim == 2:
            coef = ridge_start(inputs, y, *split, paired=targets.within is not None)
            self.coef_, guess = coef.T.numpy().copy(), inputs.double() @ coef
        # The targets' own noise is not the network's to explain, but is only estimated.
        errors = (y - guess)[split.train].square().mean(0)
        errors = torch.maximum(errors - noise.mean(0), errors / 100)
        spread = errors.sqrt().clamp(min=MIN_SPREAD) * torch.from_numpy(scale > 0)
        self.residual_scale_ = spread.numpy().copy()

        network = student_network(self.module, **self.architecture_)
        self.n_iter_, self.loss_curve_ = trainer.train(
            network,
            StudentLoss(spread.float(), weights),
            TensorDataset(inputs, torch.stack([y, guess, noise], dim=1).float()),
            split,
            rng,
            weight_decay=self._weight_decay(),
        )
        self.weights_ = export_weights(network)

    def _calibrate(self, X: np.ndarray, targets: Targets, held_out: np.ndarray) -> None:
        varies = self.target_scale_ > 0
        self.calibration_ = np.ones(len(varies))
        if targets.within is not None:
            mean, aleatoric, epistemic = self._moments(X, "diag")
            self.calibration_[varies] = noise_matching_factors(
                (X - mean)[:, varies],
                (aleatoric + epistemic)[:, varies],
                targets.groups,
                targets.within[varies],
            )
        mean, aleatoric, epistemic = self._moments(X[held_out], "diag")
        errors = (targets.y[held_out] - mean)[:, varies]
        variance = (aleatoric + epistemic)[:, varies]
        noise = targets.noise[held_out][:, varies]
        if targets.within is None:
            self.calibration_[varies] = covering_factors(errors, variance, noise)
        else:
            count = len(np.unique(targets.groups[held_out]))
            self.calibration_ *= widening_factor(errors, variance, noise, count)

    def _moments(self, X: np.ndarray, spread: Spread) -> Moments:
        """Calibrated moments of the dropout passes, in the units of the targets."""
        check_scalar(self.n_mc_samples, "n_mc_samples", Integral, min_val=1)
        dense = self.module is None and X.ndim == 2
        options = inference_options(self.device, double=dense)
        n, m = len(X), len(self.target_scale_)
        shape = (n, m, m) if spread == "full" else (n, m)
        mean, aleatoric, epistemic = np.empty((n, m)), np.empty((n, m)), np.empty(shape)
        with limited_threads(self.n_threads), self._seeded(options["device"]):
            network = student_network(self.module, **self.architecture_)
            import_weights(network, self.weights_)
            passes = DropoutPasses(
                network.to(**options),
                self._standardized(X[:1]).to(**options),
                self.n_mc_samples,
                self.architecture_["seed"],
            )
            for rows in row_blocks(n, max(X[0].size, epistemic[0].size, 128), 2**17):
                inputs = self._standardized(X[rows])
                block = passes(inputs.to(**options, copy=True), spread)
                mean[rows], aleatoric[rows], epistemic[rows] = block
                mean[rows] *= self.residual_scale_
                if self.coef_ is not None:
                    mean[rows] += (inputs @ torch.tensor(self.coef_).T).numpy()

        unit = self.target_scale_ * self.residual_scale_ * np.sqrt(self.calibration_)
        aleatoric *= unit**2
        epistemic *= np.outer(unit, unit) if spread == "full" else unit**2
        mean = mean * self.target_scale_ + self.population_mean_
        return Moments(*map(check_output, (mean, aleatoric, epistemic)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.three_d_array = True
        return tags
