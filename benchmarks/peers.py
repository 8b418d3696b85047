"""The peers, each behind one function from standardised rows to a mixture of Gaussians.

Every peer is imported inside its function, because they live in different environments.
"""

import os
from collections.abc import Callable

import joblib
import numpy as np
from datasets import Split
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Mixture = tuple[np.ndarray, np.ndarray]
"""Means and sds of equally weighted components, each `(components, rows)` or `(rows,)`."""

MAX_TREES = 2000
PATIENCE = 50
GP_TUNING_ROWS = 1000
GP_CONDITIONING_ROWS = 4000
BDE_MEMBERS = 4


def ngboost(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Mixture:
    from ngboost import NGBRegressor

    X, X_stop, y, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    model = NGBRegressor(n_estimators=MAX_TREES, random_state=0, verbose=False)
    model.fit(X, y, X_stop, y_stop, early_stopping_rounds=PATIENCE)
    params = model.pred_dist(X_test, max_iter=model.best_val_loss_itr + 1).params
    return params["loc"], params["scale"]


def catboost(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Mixture:
    from catboost import CatBoostRegressor

    X, X_stop, y, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    model = CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        iterations=MAX_TREES,
        thread_count=joblib.cpu_count(),
        allow_writing_files=False,
        verbose=False,
    )
    model.fit(X, y, eval_set=(X_stop, y_stop), early_stopping_rounds=PATIENCE)
    mean, variance = model.predict(X_test, prediction_type="RMSEWithUncertainty").T
    return mean, np.sqrt(variance)


def gp(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Mixture:
    """Matern 5/2 with a length scale per input. Its cost is cubic, so large tables are sampled."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    order = np.random.default_rng(0).permutation(len(y))
    tuning, conditioning = order[:GP_TUNING_ROWS], order[:GP_CONDITIONING_ROWS]
    lengths = np.full(X.shape[1], np.sqrt(X.shape[1]))
    kernel = ConstantKernel() * Matern(lengths, (1e-2, 1e3), nu=2.5) + WhiteKernel(0.1, (1e-6, 10))
    tuned = GaussianProcessRegressor(kernel).fit(X[tuning], y[tuning]).kernel_
    model = GaussianProcessRegressor(tuned, optimizer=None).fit(X[conditioning], y[conditioning])
    return model.predict(X_test, return_std=True)


def bde(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Mixture:
    # It runs one member per device, and JAX reads this when it first starts.
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={BDE_MEMBERS}"
    from bde import BdeRegressor
    from bde.loss import GaussianNLL

    model = BdeRegressor(
        n_members=BDE_MEMBERS,
        hidden_layers=[16, 16],
        loss=GaussianNLL(),
        epochs=1000,
        lr=1e-2,
        patience=20,
        warmup_steps=5000,
        n_samples=2000,
        n_thinning=50,
    )
    model.fit(x=X.astype(np.float32), y=y.astype(np.float32)[:, None])
    raw = np.asarray(model.predict(X_test.astype(np.float32), raw=True), float)
    raw = raw.reshape(-1, len(X_test), 2)
    return raw[..., 0], np.logaddexp(0, raw[..., 1]) + 1e-6  # The scale is before its softplus.


PEERS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], Mixture]] = {
    peer.__name__: peer for peer in (ngboost, catboost, gp, bde)
}


def predict(peer: str, split: Split) -> Mixture:
    """Fit on standardised rows (categories one-hot, gaps at the mean); undo the target's scale."""
    columns = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    encoder = make_pipeline(columns, StandardScaler()).fit(split.X)
    # A text column whose test rows happen to be all digits is read as numbers.
    X_test = split.X_test.astype(split.X.select_dtypes(exclude="number").dtypes)
    centre, spread = split.y.mean(), split.y.std()
    loc, scale = PEERS[peer](
        encoder.transform(split.X), (split.y - centre) / spread, encoder.transform(X_test)
    )
    return np.atleast_2d(centre + spread * loc), np.atleast_2d(spread * scale)


def score(mixture: Mixture, y: np.ndarray) -> dict[str, float]:
    """Exact scores without tercet, which the peers' environments do not hold."""
    loc, scale = mixture
    # CRPS = E|Y - y| - E|Y - Y'| / 2, for independent draws Y and Y'.
    between_draws = np.mean(
        [_magnitude(loc - m, np.hypot(scale, s)).mean() for m, s in zip(loc, scale, strict=True)]
    )
    pit = norm.cdf(y, loc, scale).mean(0)
    return {
        "nll": float(-logsumexp(norm.logpdf(y, loc, scale), 0, b=1 / len(loc)).mean()),
        "crps": float(_magnitude(loc - y, scale).mean() - between_draws / 2),
        "rmse": float(np.sqrt(np.mean((loc.mean(0) - y) ** 2))),
        "coverage": float(np.mean((pit >= 0.05) & (pit <= 0.95))),
    }


def _magnitude(loc: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """E|Z| for Z ~ N(loc, scale^2)."""
    return 2 * scale * norm.pdf(loc / scale) + loc * (2 * norm.cdf(loc / scale) - 1)
