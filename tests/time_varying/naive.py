"""The slow, obvious twin: a dense Kalman filter and Rauch-Tung-Striebel smoother."""

import numpy as np
from scipy.optimize import nnls
from scipy.stats import multivariate_normal


def kalman(model, init, X, y, exog):
    """Return the log-likelihood, the forecasts, and each kind's means and covariances.

    The state is the varying factor, row after row.
    """
    factor, noise = init["constant_factor"], init["noise_covariance"]
    identity = np.eye(len(init["initial_state"]))
    drift = np.kron(identity, init["drift_covariance"])
    mean = init["initial_state"].ravel()
    covariance = np.kron(identity, init["initial_covariance"])
    log_likelihood, forecasts, predicted, filtered = 0.0, [], [], []
    for x, response, u in zip(X, y, exog, strict=True):
        design = np.kron(identity, x @ factor) if model == "A" else np.kron(x, factor)
        covariance = covariance + drift
        predicted.append((mean, covariance))
        forecasts.append(design @ mean + init["exog_coef"] @ u)
        if (seen := ~np.isnan(response)).any():
            design, error = design[seen], (response - forecasts[-1])[seen]
            spread = design @ covariance @ design.T + noise[np.ix_(seen, seen)]
            log_likelihood += multivariate_normal(cov=spread).logpdf(error)
            gain = covariance @ design.T @ np.linalg.inv(spread)
            mean = mean + gain @ error
            covariance = covariance - gain @ spread @ gain.T
        filtered.append((mean, covariance))

    smoothed = [filtered[-1]]
    for now, ahead in zip(filtered[-2::-1], predicted[:0:-1], strict=True):
        gain = now[1] @ np.linalg.inv(ahead[1])
        mean = now[0] + gain @ (smoothed[0][0] - ahead[0])
        smoothed.insert(0, (mean, now[1] + gain @ (smoothed[0][1] - ahead[1]) @ gain.T))
    kinds = {"predicted": predicted, "filtered": filtered, "smoothed": smoothed}
    states = {
        kind: [np.array(part) for part in zip(*pairs, strict=True)]
        for kind, pairs in kinds.items()
    }
    return log_likelihood, np.array(forecasts), states


def robust_filter(design, y, prior, drift, first_noise, decay):
    """Return forecasts, and each time's noise, for responses with one covariance."""
    mean, covariance = np.zeros((y.shape[1], len(prior))), np.diag(prior)
    levels, forecasts, noises = [first_noise], [], []
    for z, row in zip(design, y, strict=True):
        covariance = covariance + np.diag(drift)
        forecasts.append(mean @ z)
        noises.append(np.inf)
        if np.isnan(row).any():
            continue
        errors, signal = row - mean @ z, z @ covariance @ z
        usual = (levels[-1] + np.mean(levels)) / 2
        surprise = np.mean(errors**2) / (usual + signal * np.mean(levels))
        noises[-1] = usual / np.mean(levels) * (4 + surprise) / 5
        levels.append((1 - decay) * levels[-1] + decay * min(surprise, 10) * usual)
        gain = covariance @ z / (signal + noises[-1])
        mean = mean + np.outer(errors, gain)
        covariance = covariance - np.outer(gain, z @ covariance)
    return np.array(forecasts), np.array(noises)


def stacking_weights(errors, decay, size_decay):
    """Return the last weights for one variable's (times, points, filters) errors."""
    count = errors.shape[2]
    weights, products, size = np.full(count, 1 / count), np.zeros((count, count)), 1.0
    for rows in errors:
        sizes = np.abs(rows @ weights)
        products = (1 - decay) * (products + rows.T / (sizes + size) @ rows / len(rows))
        size += size_decay * (sizes.mean() - size)
        matrix = products + decay * products.diagonal().min() * np.eye(count)
        root = np.linalg.cholesky(matrix).T
        weights = nnls(root, np.linalg.solve(root.T, np.ones(count)))[0]
        weights /= weights.sum()
    return weights
