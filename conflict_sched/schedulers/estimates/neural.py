"""The built-in run-time predictor: a small neural network."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.errors import InputError
from conflict_sched.schedulers.estimates.durations import SHORTEST

try:
    from sklearn.compose import make_column_transformer
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from threadpoolctl import ThreadpoolController
except ImportError:
    raise InputError(
        'predictor.model = "network" needs scikit-learn. '
        "Install the extra with: pip install 'conflict_sched[predictor]'"
    ) from None

_LAYERS = (32, 16)
_MAX_EXAMPLES = 5000
_MAX_CATEGORIES = 64
_REACH = np.log(100)  # how far beyond the durations it has seen it may predict


class NeuralPredictor:
    """Learns the logarithm of the duration from the logarithms of the numbers, and the names.

    On that scale a law such as param / cpu is a plane, and a few long jobs do not rule the fit.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # Sums split over threads round differently, and a seed must give one result.
        self._threads = ThreadpoolController()

    def fit(self, features: pd.DataFrame, seconds: NDArray[np.float64]) -> None:
        features, seconds = features[-_MAX_EXAMPLES:], seconds[-_MAX_EXAMPLES:]
        numbers = features.select_dtypes("number")
        self._floor = numbers[numbers > 0].min().fillna(1.0) / 100
        target = np.log(np.maximum(seconds, SHORTEST))
        self._mean, self._range = target.mean(), (target.min() - _REACH, target.max() + _REACH)
        names = OneHotEncoder(
            handle_unknown="infrequent_if_exist",
            max_categories=_MAX_CATEGORIES,
            sparse_output=False,
        )
        self._pipeline = make_pipeline(
            make_column_transformer((StandardScaler(), list(numbers)), remainder=names),
            MLPRegressor(
                hidden_layer_sizes=_LAYERS,
                solver="lbfgs",
                alpha=1.0,
                max_iter=200,
                random_state=self._seed,
            ),
        )
        with warnings.catch_warnings(), self._threads.limit(limits=1):
            warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early limits overfitting
            self._pipeline.fit(self._logarithms(features), target - self._mean)

    def predict(self, features: pd.DataFrame) -> NDArray[np.float64]:
        with self._threads.limit(limits=1):
            target = self._pipeline.predict(self._logarithms(features)) + self._mean
        return np.exp(np.clip(target, *self._range))

    def _logarithms(self, features: pd.DataFrame) -> pd.DataFrame:
        logs = {n: np.log(np.maximum(features[n], low)) for n, low in self._floor.items()}
        return features.assign(**logs)
