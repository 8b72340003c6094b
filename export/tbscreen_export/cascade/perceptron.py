"""Fitting a small perceptron with a falling learning rate, which scikit-learn's Adam lacks."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

from tbscreen.vision.segmentation import Floats

Lesson = tuple[Floats, NDArray[np.bool_]]


def fit_perceptron(
    hidden: tuple[int, ...], epochs: int, lesson: Callable[[int], Lesson], seed: int = 0
) -> MLPClassifier:
    """`lesson` gives each epoch's inputs and targets."""
    # A generator, unlike a number, shuffles each epoch differently.
    random = np.random.RandomState(seed)
    perceptron = MLPClassifier(hidden, alpha=1e-3, max_iter=1, warm_start=True, random_state=random)
    for epoch in range(epochs):
        perceptron.set_params(learning_rate_init=2e-3 * (1 - epoch / epochs))
        with warnings.catch_warnings(action="ignore"):  # one epoch never converges
            perceptron.fit(*lesson(epoch))
        # scikit-learn swallows Ctrl-C, and returns with the epoch unfinished.
        if len(perceptron.loss_curve_) <= epoch:
            raise KeyboardInterrupt
    return perceptron
