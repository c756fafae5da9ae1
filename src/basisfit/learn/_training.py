"""Two ways to train a network: stochastic steps for large problems, exact ones for small."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from basisfit._arrays import Array
from basisfit._blocks import serial_blas
from basisfit.learn._network import Network
from basisfit.learn._study import Adam, Rows, Study

BATCH_ROWS = 256
CHECK_EVERY = 100
WEIGHT_DECAY = 0.03


def held_out_error(network: Network, rows: Rows) -> float:
    errors = network.predict(rows.X.astype(network.theta.flat.dtype, copy=False)) - rows.y
    return float(rows.weights @ np.sum(errors**2, axis=1))


def train_by_adam(
    network: Network,
    train: Rows,
    held: Rows,
    n_steps: int,
    study: Study,
    map_rates: Array | float = 0.0,
) -> int:
    """Train all parameters in float32, and leave the running average that did best on ``held``.

    Return the number of steps that it had taken.
    """
    live = replace(network, theta=network.theta.like(network.theta.flat, np.float32))
    average = replace(network, theta=live.theta.like(live.theta.flat))
    X, y, weights = (
        a.astype(np.float32, copy=False) for a in (train.X, train.y, train.weights / BATCH_ROWS)
    )
    rates, decay = live.theta.like(0.03), live.theta.like()
    rates["map"], rates["bias"] = 0.03 * map_rates, 0.03 * study.settings.has_intercept
    decay["map"] = decay["weight"] = WEIGHT_DECAY
    decay.flat *= rates.flat
    optimizer, theta = Adam(rates.flat, 0.9, 0.99, 1e-9), live.theta.flat
    best, best_step, batches = np.inf, 0, study.rng.integers(len(X), size=(CHECK_EVERY, BATCH_ROWS))
    with serial_blas(), np.errstate(all="ignore"):
        for step in study.progress(n_steps, "trained"):
            rows = batches[step % CHECK_EVERY]
            errors = (live.predict(X[rows], keep=True) - y[rows]) * weights[rows, None]
            pace = float(np.cos(np.pi / 2 * step / n_steps) ** 2 * min(1, (step + 1) / 50))
            theta -= optimizer.step(live.backward(errors), pace) + pace * decay.flat * theta
            average.theta.flat += 0.02 * (theta - average.theta.flat)
            if (step + 1) % CHECK_EVERY == 0 or step + 1 == n_steps:
                batches = study.rng.integers(len(X), size=batches.shape)
                if (error := held_out_error(average, held)) < best:
                    best, best_step, network.theta.flat[:] = error, step + 1, average.theta.flat
    return best_step


@dataclass
class Projected:
    """The loss of a network's centers and scales alone, with the best weights for them put in."""

    network: Network
    rows: Rows
    has_intercept: bool
    alpha: float
    stiffness: float
    """Pulls the centers and scales towards ``anchor``, in units of the loss."""
    anchor: Array

    def solve(self, keep: bool = False) -> tuple[Array, Array]:
        """Set the weights. Return the errors, and the squared singular values of the units."""
        theta, rows = self.network.theta, self.rows
        H = self.network.units(rows.X, keep)
        shares = rows.weights / rows.weights.sum() * self.has_intercept
        roots, means, level = np.sqrt(rows.weights)[:, None], shares @ H, shares @ rows.y
        A, Y = (H - means) * roots, (rows.y - level) * roots
        values, V = np.linalg.eigh(A.T @ A)
        values = np.maximum(values, 0.0)
        gains = 1 / (values + self.alpha + 1e-13 * values[-1] + 1e-30)
        theta["weight"] = V @ (gains[:, None] * (V.T @ (A.T @ Y)))
        theta["bias"] = level - means @ theta["weight"]
        return H @ theta["weight"] + theta["bias"] - rows.y, values

    def __call__(self, flat: Array) -> tuple[float, Array]:
        theta = self.network.theta
        theta.flat[: len(flat)] = flat
        errors = self.solve(keep=True)[0]
        weighted, moves = errors * self.rows.weights[:, None], flat - self.anchor
        loss = np.vdot(weighted, errors) + self.alpha * np.sum(theta["weight"] ** 2)
        loss += self.stiffness * moves @ moves + 1e-30
        # At the best weights, their own change does not count. The log makes progress even.
        gradient = self.network.backward(weighted)[: len(flat)] + self.stiffness * moves
        return float(np.log(loss)), 2 * gradient / loss

    def reestimate(self, is_alpha_free: bool, prior_width: float) -> None:
        """Update the penalties from the noise that is left (MacKay's rule for the evidence)."""
        errors, values = self.solve()
        dof = np.sum(values / (values + self.alpha + 1e-200))
        noise = self.rows.weights @ np.sum(errors**2, axis=1) / max(len(errors) - dof, 1)
        self.stiffness = noise / prior_width**2
        if is_alpha_free:
            size = np.sum(self.network.theta["weight"] ** 2) + 1e-30
            self.alpha = float(np.clip(noise * dof / size, 1e-12, 1e3))


class ExactTraining:
    """Variable projection by L-BFGS, in rounds that may be raced against each other."""

    def __init__(self, network: Network, train: Rows, held: Rows, study: Study) -> None:
        settings, theta = study.settings, network.theta
        self.is_alpha_free = isinstance(settings.alpha, str)
        alpha = (
            1e-2 if isinstance(settings.alpha, str) else float(settings.alpha) / study.mean_weight
        )
        # Plain least squares is asked for with alpha=0, so nothing else may pull either.
        self.prior_width = np.inf if settings.is_least_squares else 2.0 if len(held) else 6.0
        size = sum(theta[name].size for name in ("center", "precision", "direction"))
        self.flat, self.held, self.network = theta.flat[:size].copy(), held, network
        self.loss = Projected(network, train, settings.has_intercept, alpha, 0.0, self.flat.copy())
        limits = theta.like(np.inf)
        limits["precision"] = 30.0
        self.bounds = Bounds(-limits.flat[:size], limits.flat[:size])
        self.n_iter, self.is_done = 0, False
        self.best, self.best_flat, self.best_iter = np.inf, theta.flat.copy(), 0

    def run(self, n_iter: int) -> float:
        """Take up to ``n_iter`` more steps, and return the least error so far."""
        if self.is_done:
            return self.best
        with serial_blas(), np.errstate(all="ignore"):
            self.network.theta.flat[: len(self.flat)] = self.flat
            self.loss.reestimate(self.is_alpha_free, self.prior_width)
            result = minimize(
                self.loss,
                self.flat,
                jac=True,
                method="L-BFGS-B",
                bounds=self.bounds,
                callback=self._watch,
                options={"maxiter": n_iter, "maxcor": 20, "ftol": 1e-15, "gtol": 1e-10},
            )
        self.flat = result.x
        self.is_done |= result.nit < 2
        return self.best

    def _watch(self, intermediate_result: OptimizeResult) -> None:
        self.n_iter += 1
        error = held_out_error(self.network, self.held if len(self.held) else self.loss.rows)
        if error < self.best or not len(self.held):
            self.best, self.best_flat, self.best_iter = (
                error,
                self.network.theta.flat.copy(),
                self.n_iter,
            )
        elif self.n_iter > 2 * self.best_iter + 40:
            self.is_done = True
            raise StopIteration

    def finish(self) -> Network:
        self.network.theta.flat[:] = self.best_flat
        return self.network
