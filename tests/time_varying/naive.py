"""The slow, obvious twin: a dense Kalman filter and Rauch-Tung-Striebel smoother."""

import numpy as np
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
