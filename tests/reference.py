"""Slow, obvious NumPy versions of the mathematics, in float64: the oracle for every fast path."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def dice(values, alpha, mean=None, variance=None, epsilon=1e-8):
    mean = values.mean(axis=0) if mean is None else mean
    variance = values.var(axis=0) if variance is None else variance
    p = sigmoid((values - mean) / np.sqrt(variance + epsilon))
    return p * values + (1 - p) * alpha * values


def attention(query, keys, mask, kernels, biases, activate, weighting, interaction):
    """`activate(index, values)` gets one hidden layer for all the real events at once."""
    real = list(zip(*np.nonzero(mask), strict=True))
    inputs = []
    for row, slot in real:
        q, k = query[row], keys[row, slot]
        crossed = [np.outer(q, k).ravel()] if interaction == "outer" else [q - k, q * k]
        inputs.append(np.concatenate([q, k, *crossed]))
    hidden = np.array(inputs)
    for index, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
        hidden = hidden @ kernel + bias
        if index < len(kernels) - 1:
            hidden = activate(index, hidden)
    weights = np.zeros(mask.shape)
    weights[mask] = hidden[:, 0]
    for row in range(len(query)):
        if weighting != "raw" and mask[row].any():
            scale = np.sqrt(query.shape[1]) if weighting == "scaled_softmax" else 1
            powers = np.exp(weights[row, mask[row]] / scale)
            weights[row, mask[row]] = powers / powers.sum()
    return np.einsum("rs,rsw->rw", weights, np.where(mask[..., None], keys, 0)), weights


def penalty(table, ids, counts, strength):
    return strength / 2 * sum((table[j] ** 2).sum() / max(counts[j], 1) for j in set(ids))


def lazy_adam(table, steps, rate, beta_1=0.9, beta_2=0.999, epsilon=1e-7):
    """`steps` holds a `(rows, gradients)` pair for each step."""
    table = table.astype(np.float64)
    momentum, velocity = np.zeros_like(table), np.zeros_like(table)
    for step, (rows, gradients) in enumerate(steps, start=1):
        for row in set(rows):
            gradient = gradients[rows == row].sum(axis=0)
            momentum[row] = beta_1 * momentum[row] + (1 - beta_1) * gradient
            velocity[row] = beta_2 * velocity[row] + (1 - beta_2) * gradient**2
            size = rate * np.sqrt(1 - beta_2**step) / (1 - beta_1**step)
            table[row] -= size * momentum[row] / (np.sqrt(velocity[row]) + epsilon)
    return table


def slope(function, arrays, index, direction, step=1e-6):
    """The derivative of `function(*arrays)` as one of the arrays moves in a direction."""

    def at(distance):
        moved = list(arrays)
        moved[index] = arrays[index] + distance * direction
        return function(*moved)

    return (at(step) - at(-step)) / (2 * step)


def next_event(query, keys, lengths, widths, fading, rivals, gain, field):
    """Each history's profile times its candidate, and the mean loss of guessing the last event.

    `fading[n]` is the weight of the event that is n before the last.
    """

    def added(vector):
        total = np.zeros(max(widths))
        for part in np.split(vector, np.cumsum(widths)[:-1]):
            total[: len(part)] += part
        return total

    def direction(events, weights):
        total = sum(weight * event for weight, event in zip(weights, events, strict=False))
        return total / np.linalg.norm(total)

    candidates = np.array([added(vector) for vector in query])
    products, losses = np.zeros(len(query)), np.zeros(len(query))
    for row, length in enumerate(lengths):
        newest_first = [added(key) for key in keys[row, :length][::-1]]
        if length > 0:
            products[row] = candidates[row] @ direction(newest_first, fading)
        if length > 1:
            guess = gain * direction(newest_first[1:], fading[1:])
            own = np.exp(guess @ newest_first[0])
            losses[row] = -np.log(own / (own + field * np.exp(candidates[:rivals] @ guess).mean()))
    return products, losses.mean()
