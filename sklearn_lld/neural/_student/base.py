"""Training and running the student's network, on checked arrays."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from torch.utils.data import TensorDataset

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.validation import check_option, check_real, private_rng
from sklearn_lld.neural._student.calibration import calibrate, held_out_share
from sklearn_lld.neural._student.loss import StudentLoss
from sklearn_lld.neural._student.monte_carlo import DropoutPasses, Predictions, Spread
from sklearn_lld.neural._student.network import student_network
from sklearn_lld.neural._student.ridge import ridge_start
from sklearn_lld.neural._student.targets import StudentTargets
from sklearn_lld.neural._training import arrays, layers, runtime
from sklearn_lld.neural._training.arrays import location_and_scale, standardize
from sklearn_lld.neural._training.batches import Split, split_groups
from sklearn_lld.neural._training.trainer import check_training_parameters, train

# The smallest error, relative to a target's spread, that single precision resolves.
MIN_SPREAD = 1e-6


class BaseStudent(SavedModelMixin, BaseEstimator):
    """The fitted state of `UncertaintyStudent`, which documents it."""

    def _check_parameters(self) -> None:
        check_training_parameters(self)
        check_scalar(self.n_mc_samples, "n_mc_samples", Integral, min_val=1)
        check_real(self.dropout, "dropout", 0, 1, closed="left")
        check_real(self.population_weight, "population_weight", 0, closed="neither")
        check_real(self.variance_penalty, "variance_penalty", low=0)
        check_real(self.population_penalty, "population_penalty", low=0)
        if isinstance(self.weight_decay, str):
            check_option(self.weight_decay, "weight_decay", ("auto",))
        else:
            check_real(self.weight_decay, "weight_decay", low=0)

    def _fit(self, X: np.ndarray, targets: StudentTargets) -> None:
        self._check_parameters()
        X = X if len(targets.rows) == len(X) else X[targets.rows]
        rng = private_rng(self.random_state)
        share = held_out_share(self.validation_fraction, targets.y.size)
        split = split_groups(targets.groups, share, rng)
        self.within_variance_ = targets.within
        self.input_mean_, self.input_scale_ = location_and_scale(X, "X")
        self.population_mean_, self.target_scale_ = location_and_scale(targets.y, "y")
        if not self.target_scale_.any():
            raise ValueError("The targets are constant, so there is nothing to learn.")
        sizes = self.hidden_layer_sizes
        if sizes is None:
            sizes = (128, 128) if self.module is None and X.ndim == 2 else (128,)
        self.architecture_: dict[str, Any] = {
            "input_shape": X.shape[1:],
            "n_outputs": targets.y.shape[1],
            "hidden_sizes": layers.check_hidden_sizes(sizes),
            "dropout": float(self.dropout),
            "seed": int(rng.integers(2**31 - 1)),
        }
        with self._torch_state(runtime.find_device(self.device)):
            self._train(X, targets, split, rng)
        self.calibration_ = np.ones(targets.y.shape[1])
        varies = self.target_scale_ > 0
        factors = calibrate(self._moments, X, targets, split.held_out, varies)
        self.calibration_[varies] = factors

    def _train(
        self,
        X: np.ndarray,
        targets: StudentTargets,
        split: Split,
        rng: np.random.Generator,
    ) -> None:
        """Fit a ridge model to rows, and then the network to what that leaves."""
        scale = self.target_scale_
        inputs = torch.empty(X.shape, dtype=torch.float32)
        for rows in row_blocks(len(X), X[0].size):
            inputs[rows] = self._standardized(X[rows])
        y = torch.from_numpy(standardize(targets.y, self.population_mean_, scale))
        noise = torch.from_numpy(standardize(targets.noise, 0 * scale, scale**2))

        self.coef_, guess = None, torch.zeros_like(y)
        if X.ndim == 2:
            paired = targets.within is not None
            coef = ridge_start(inputs, y, split.train, split.held_out, paired)
            self.coef_, guess = coef.T.numpy().copy(), inputs.double() @ coef
        # The targets' own noise is not the network's to explain, but is only estimated.
        errors = (y - guess)[split.train].square().mean(0)
        errors = torch.maximum(errors - noise.mean(0), errors / 100)
        spread = errors.sqrt().clamp(min=MIN_SPREAD) * torch.from_numpy(scale > 0)
        self.residual_scale_ = spread.numpy().copy()

        weights = self.population_weight, self.variance_penalty, self.population_penalty
        loss = StudentLoss(spread.float(), *map(float, weights))
        self.population_variance_ = loss.population * scale**2
        decay = self.weight_decay
        if decay == "auto":
            decay = 2.0 if self.module is None and X.ndim > 2 else 0.01
        optimizer = partial(self.optimizer or torch.optim.AdamW, weight_decay=decay)
        network = student_network(self.module, **self.architecture_)
        data = TensorDataset(inputs, torch.stack([y, guess, noise], dim=1).float())
        self.n_iter_, self.loss_curve_ = train(
            self, network, loss, data, split, rng, optimizer
        )
        self.weights_ = layers.export_weights(network)

    def _moments(self, X: np.ndarray, spread: Spread) -> Predictions:
        """Calibrated moments of the dropout passes, in the units of the targets."""
        check_scalar(self.n_mc_samples, "n_mc_samples", Integral, min_val=1)
        dense = self.module is None and X.ndim == 2
        options = runtime.inference_options(self.device, double=dense)
        n, m = len(X), len(self.target_scale_)
        shape = (n, m, m) if spread == "full" else (n, m)
        mean, aleatoric, epistemic = np.empty((n, m)), np.empty((n, m)), np.empty(shape)
        with self._torch_state(options["device"]):
            network = student_network(self.module, **self.architecture_)
            layers.import_weights(network, self.weights_).to(**options)
            example = self._standardized(X[:1]).to(**options)
            seed = self.architecture_["seed"]
            passes = DropoutPasses(network, example, self.n_mc_samples, seed)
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
        return Predictions(*map(arrays.check_output, (mean, aleatoric, epistemic)))

    def _torch_state(self, device: torch.device) -> Any:
        seed = None if self.module is None else self.architecture_["seed"]
        return runtime.torch_state(self.n_threads, seed, device)

    def _standardized(self, X: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(standardize(X, self.input_mean_, self.input_scale_))
