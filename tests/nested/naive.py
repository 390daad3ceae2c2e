"""The published algorithm in plain NumPy: the solver's slow, obvious twin.

Columns run with the basis function slowest, and every Kronecker product is formed.
"""

import numpy as np


def reduced_rank(X, Y, rank):
    """Return B and A of the reduced-rank regression Y ≈ X B A'."""
    cross = X.T @ Y
    full = np.linalg.pinv(X.T @ X, rtol=1e-12, hermitian=True) @ cross
    A = np.linalg.eigh(cross.T @ full).eigenvectors[:, ::-1][:, :rank]
    return full @ A, A


def leading_directions(matrix, n_variables, count):
    unfolded = matrix.reshape(-1, n_variables, matrix.shape[1]).swapaxes(0, 1)
    unfolded = unfolded.reshape(n_variables, -1)
    return np.linalg.eigh(unfolded @ unfolded.T).eigenvectors[:, ::-1][:, :count]


def fit(X, Y, p, d, ranks, penalty=None, tol=1e-12, max_iter=3000):
    """Return C that minimises |Y − X C|² + tr(C' diag(penalty ⊗ 1) C)."""
    rank, x_rank, y_rank = ranks
    jx, jy = X.shape[1] // p, Y.shape[1] // d
    if penalty is not None:
        X = np.vstack([X, np.diag(np.sqrt(np.repeat(penalty * np.ones(jx), p)))])
        Y = np.vstack([Y, np.zeros((jx * p, jy * d))])
    n = len(X)
    B, A = reduced_rank(X, Y, rank)
    V = leading_directions(B @ A.T, p, x_rank)
    U = leading_directions(A @ B.T, d, y_rank)

    previous = np.inf
    for _ in range(max_iter):
        wide_v, wide_u = np.kron(np.eye(jx), V), np.kron(np.eye(jy), U)
        B, A = reduced_rank(X @ wide_v, Y @ wide_u, rank)
        C = wide_v @ B @ A.T @ wide_u.T
        error = ((Y - X @ C) ** 2).sum()
        if previous - error <= tol * error:
            break
        previous = error

        latent = (X @ wide_v @ B @ A.T).reshape(n * jy, y_rank)
        left, _, right = np.linalg.svd(Y.reshape(n * jy, d).T @ latent, False)
        U = left @ right

        target = Y @ np.kron(np.eye(jy), U) @ A
        blocks, curves = X.reshape(n, jx, p), B.reshape(jx, x_rank, -1)
        design = sum(np.kron(curves[j].T, blocks[:, j]) for j in range(jx))
        V = np.linalg.lstsq(design.T @ design, design.T @ target.T.ravel())[0]
        V = np.linalg.qr(V.reshape(x_rank, p).T).Q
    return C


def select(X, Y, p, d, splits, tol=1e-5, max_iter=300):
    """Return the ranks that the published cross-validation chooses."""
    jx, jy = X.shape[1] // p, Y.shape[1] // d

    def best(candidates):
        def error(ranks):
            total = 0
            for train, test in splits:
                C = fit(X[train], Y[train], p, d, ranks, None, tol, max_iter)
                total += ((Y[test] - X[test] @ C) ** 2).sum()
            return total

        return min(
            (c for c in candidates if c[0] <= min(jx * c[1], jy * c[2])), key=error
        )

    r = best((r, p, d) for r in range(1, 11))[0]
    rx = best((r, rx, d) for rx in range(1, p + 1))[1]
    ry = best((r, rx, ry) for ry in range(1, d + 1))[2]
    return best((k, rx, ry) for k in range(max(1, r - 5), r + 6))
