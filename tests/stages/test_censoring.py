import numpy as np
import optax
import pytest
from linear_gaussian import make_rows
from numpy.testing import assert_allclose
from scipy import optimize, stats
from small_runs import Constant, linear, long_epochs, posterior_stage, through
from statsmodels.tools.numdiff import approx_hess

import tercet


def test_all_three_stages_agree_with_the_tobit_model():
    x, y = make_rows(512)
    censored, y = y[:, 0] > 0.5, np.minimum(y, 0.5)
    design = np.c_[np.ones(512), x]

    def tobit(beta, sd):
        dist = stats.norm(design @ beta, sd)
        return -np.where(censored, dist.logsf(y[:, 0]), dist.logpdf(y[:, 0])).sum()

    *beta, log_sd = optimize.minimize(lambda at: tobit(at[:3], np.exp(at[3])), np.zeros(4)).x
    assert abs(np.linalg.lstsq(design, y[:, 0])[0] - beta).max() > 0.3

    loader, mean, variance = tercet.ArrayLoader(x, y, 128, censored=censored), linear(), Constant()
    adam = optax.adam(optax.cosine_decay_schedule(0.05, 1200))
    rest = loader, tercet.SupervisedStageOptions(300)
    second = tercet.GammaVarianceStage(variance, tercet.create_optimizer(variance, adam), *rest)
    state = through(tercet.MeanStage(mean, tercet.create_optimizer(mean, adam), *rest), second)
    assert_allclose(np.r_[mean.bias[...], np.ravel(mean.kernel[...])], beta, atol=0.01)
    sd = float(np.asarray(second.predict(x).scale)[0, 0])
    assert sd == pytest.approx(np.exp(log_sd), rel=0.02)

    def energy(at):
        return tobit(at, sd) + at @ at / 2

    mode = optimize.minimize(energy, beta).x
    spread = np.diag(np.linalg.inv(approx_hess(mode, energy))) ** 0.5
    held_out = {"validation_loader": lambda split, epoch: loader(split="train", epoch=0)}
    for method, rows, epochs, options, tolerance in [
        (tercet.Laplace(tune_prior=False), loader, 1, held_out, 0.05),
        (tercet.SGHMC(), long_epochs(loader), 100, {"num_draws": 2000}, 0.15),
    ]:
        stage = posterior_stage(method, rows, epochs, 512, **options)
        ended = through(stage, state=state.branch())
        posterior = ended.model_components["posterior"]
        found = posterior.draws(0, None if posterior.num_draws else 8000).positions
        assert_allclose((found.mean(axis=0) - mode) / spread, 0, atol=2 * tolerance)
        assert_allclose(found.std(axis=0), spread, rtol=tolerance)
        for nll in ended.metric_history.get("posterior/validation/nll", []):
            assert nll == pytest.approx(tobit(mode, sd) / 512, abs=0.01)
