"""Whitening by Levinson's recursion, with its gradient, for fit_priors.py.

The changes of every candidate are stationary, so without gaps their covariance is Toeplitz. This then gives what the
Kalman filter does, as a matrix that PyTorch can differentiate.
"""

import numba
import numpy as np
import torch


class Whiten(torch.autograd.Function):
    """From autocovariances (K, T) to the matrices (K, T, T) that give one-step errors, and those errors' variances."""

    @staticmethod
    def forward(context, covariances):
        covariances = covariances.detach().contiguous().numpy()
        matrices, variances, partials = _recurse(covariances)
        context.kept = covariances, variances, partials
        return torch.from_numpy(matrices), torch.from_numpy(variances)

    @staticmethod
    def backward(context, *gradients):
        return torch.from_numpy(_retrace(*context.kept, *(each.contiguous().numpy() for each in gradients)))


@numba.njit(fastmath=True)
def _extend(row, t, partial, longer):
    longer[0], longer[t] = -partial, 1
    for j in range(t - 1):
        longer[j + 1] = row[j] - partial * row[t - 2 - j]


@numba.njit(fastmath=True)
def _recurse(covariances):
    count, size = covariances.shape
    matrices = np.zeros((count, size, size), np.float32)
    variances, partials = np.empty((count, size)), np.zeros((count, size))
    row, longer = np.zeros(size), np.zeros(size)
    for k in range(count):
        variances[k, 0], matrices[k, 0, 0], row[0] = covariances[k, 0], 1, 1
        for t in range(1, size):
            total = 0.0
            for j in range(t):
                total += row[j] * covariances[k, j + 1]
            partials[k, t] = total / variances[k, t - 1]
            variances[k, t] = variances[k, t - 1] * (1 - partials[k, t] ** 2)
            _extend(row, t, partials[k, t], longer)
            row, longer = longer, row
            for j in range(t + 1):
                matrices[k, t, j] = row[j] if abs(row[j]) > 1e-12 else 0
    return matrices, variances, partials


@numba.njit(fastmath=True)
def _retrace(covariances, variances, partials, by_matrices, by_variances):
    """The recursion backwards. Each `by_` name is the gradient of the loss by that quantity."""
    count, size = covariances.shape
    by_covariances, rows = np.zeros((count, size)), np.eye(size)
    for k in range(count):
        for t in range(1, size):
            _extend(rows[t - 1], t, partials[k, t], rows[t])
        by_row, by_longer, by_variance = np.zeros(size), np.zeros(size), 0.0
        for t in range(size - 1, 0, -1):
            partial, row = partials[k, t], rows[t - 1]
            by_variance += by_variances[k, t]
            for j in range(t):
                by_longer[j] += by_matrices[k, t, j]
            by_partial = -by_longer[0] - 2 * partial * variances[k, t - 1] * by_variance
            for j in range(t - 1):
                by_partial -= by_longer[j + 1] * row[t - 2 - j]
            by_total = by_partial / variances[k, t - 1]
            by_variance = by_variance * (1 - partial**2) - by_total * partial
            for j in range(t - 1):
                by_row[j] = by_longer[j + 1] - partial * by_longer[t - 1 - j] + by_total * covariances[k, j + 1]
            for j in range(t):
                by_covariances[k, j + 1] += by_total * row[j]
            by_row[t - 1] = 0
            by_row, by_longer = by_longer, by_row
        by_covariances[k, 0] += by_variance + by_variances[k, 0]
    return by_covariances
