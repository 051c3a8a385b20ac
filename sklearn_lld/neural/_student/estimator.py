"""The student's public interface."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._utils.validation import atomic_fit, check_features, check_weights
from sklearn_lld.neural._student.base import BaseStudent
from sklearn_lld.neural._student.monte_carlo import Spread
from sklearn_lld.neural._student.targets import fit_targets, score_targets
from sklearn_lld.neural._training.arrays import DTYPES


class UncertaintyStudent(TransformerMixin, BaseStudent, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Predict a Gaussian, with honest variances, for each input's embedding.

    Given a teacher's embeddings, the student imitates the teacher from X, which holds
    feature rows or images. Given identities alone, X holds the embeddings and the
    student predicts the centre of each row's identity.

    Parameters
    ----------
    module : torch.nn.Module or callable, default=None
        Your own network, or a callable without arguments that builds it. It is
        copied, and receives float32 batches of X, standardised along axis 1. It
        returns either features, on which the dense layers and outputs are built, or a
        pair ``(mean, log_variance)``, both (n, n_outputs). None means no layers
        before the dense ones for rows, and a small convolutional network for images,
        which is made for thumbnails and uses no augmentation. Fits with a module of
        your own take turns in threads, as they share torch's generator; use processes.
    dropout : float, default=0.1
        Rate of dropout after the last dense layer, in [0, 1). It gives the epistemic
        variance, which rises outside the training data but need not in a gap inside.
        Lower it if the noise is tiny beside the signal.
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
        Most gradient steps, over which the learning rate falls to zero. It does not
        grow with the data: raise it beyond about 200,000 rows.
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
    check_rows : bool, default=True
        Whether `fit` raises on gross faults in the embeddings and warns of likely
        ones. See :func:`~sklearn_lld.capacity.audit_identities`.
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
        The pooled variance about the identity means, with the weight of very large
        identities capped; None with a teacher.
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

    # With metadata routing, the groups meant for a splitter must not raise here,
    # and a teacher or occasions can be meant for nothing else.
    __metadata_request__fit: ClassVar = {
        "groups": False,
        "teacher": True,
        "occasions": True,
    }
    __metadata_request__score: ClassVar = {"teacher": True, "occasions": True}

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
        check_rows: bool = True,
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
        self.check_rows = check_rows
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        teacher: ArrayLike | None = None,
        occasions: ArrayLike | None = None,
    ) -> Self:
        """Train the network, then calibrate its variances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            Rows, or images of shape (n_channels, height, width) or (height, width).
            A `module` may take any shape.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The identity of each row or, in place of `teacher`, its embeddings. Without
            a teacher, copies of a row and rows alone in their identity are left out.
        groups : array-like of shape (n_samples,), default=None
            With a teacher, rows of one group are held out together, so that the
            variances are honest for new groups. None takes the identities in y, or
            else ties each row to the one with the nearest target. That guess finds only
            some of a person's rows, and needs 4 outputs and at most 20,000 rows.
        teacher : array-like of shape (n_samples, n_outputs), default=None
            The embeddings to imitate. It leaves y free for the identities, which a
            later step of a Pipeline needs; y may also be None.
        occasions : array-like of shape (n_samples,), default=None
            The video, visit or camera of each row. Rows of one identity and one
            occasion count as one observation: one of them stands for all. With a
            teacher every row is used, as whole identities are held out anyway.

        Returns
        -------
        self : UncertaintyStudent
            The fitted student.
        """
        data = self._check_inputs(X, reset=True, ensure_min_samples=2)
        targets = fit_targets(data, y, groups, teacher, occasions, self.check_rows)
        self._fit(data, targets)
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
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        teacher: ArrayLike | None = None,
        occasions: ArrayLike | None = None,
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
        teacher : array-like of shape (n_samples, n_outputs), default=None
            The teacher's embeddings, as in `fit`; y is then ignored.
        occasions : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        score : float
            Higher is better. Outputs that were constant in `fit` do not count.
        """
        data = self._check_new(X)
        weights = check_weights(sample_weight, len(data))
        targets = score_targets(
            data, y, teacher, occasions, self.within_variance_, len(self.target_scale_)
        )
        if not weights[targets.rows].any():
            raise ValueError("sample_weight is zero for every row that has a target.")
        mean, aleatoric, epistemic = self._moments(data[targets.rows], "diag")
        varies = self.target_scale_ > 0
        errors = (targets.y - mean)[:, varies]
        variance = (aleatoric + epistemic + targets.noise)[:, varies]
        losses = (np.log(2 * np.pi * variance) + errors**2 / variance).mean(axis=1)
        return -0.5 * float(np.average(losses, weights=weights[targets.rows]))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since no data frame holds the three axes of `transform`."""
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

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version == 2:
            state["check_rows"] = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.three_d_array = True
        return tags
