"""BoTorch's qLogNEHVI and qLogNEI on its default Gaussian process, in an environment of its own.

A batch is filled one trial at a time. The optimiser's settings are modest, to fit two cores.
"""

import warnings

import pandas as pd
import torch
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood
from laboratory_problems import Problem

SAMPLES, RAW_SAMPLES, RESTARTS, MOST_STEPS = 64, 256, 4, 50


def by_botorch(problem: Problem, sheet: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """For settings between 0 and 1, and trials that do not fail."""
    torch.set_num_threads(1)
    torch.manual_seed(1000 * seed + len(sheet))
    names = list(problem.ranges)
    X, y = (torch.tensor(sheet[each].to_numpy(float)) for each in (names, problem.targets))
    shared = {"sampler": SobolQMCNormalSampler(torch.Size([SAMPLES])), "prune_baseline": True}
    limits = {}
    if problem.is_mixture:
        every, ones = torch.arange(len(names)), torch.ones(len(names), dtype=X.dtype)
        limits["equality_constraints"] = [(every, ones, 1.0)]
        limits["inequality_constraints"] = [(every[:2], X.new_tensor([-1, 2]), 0.0)]
    with warnings.catch_warnings(action="ignore"):
        model = SingleTaskGP(X, y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if problem.reference:
            gain = qLogNoisyExpectedHypervolumeImprovement(model, [*problem.reference], X, **shared)
        else:
            gain = qLogNoisyExpectedImprovement(model, X, **shared)
        found, _ = optimize_acqf(
            gain,
            X.new_tensor(list(problem.ranges.values())).T,
            q=count,
            num_restarts=RESTARTS,
            raw_samples=RAW_SAMPLES,
            options={"maxiter": MOST_STEPS, "n_burnin": 200, "n_thinning": 4},
            sequential=True,
            **limits,
        )
    return pd.DataFrame(found.numpy(), columns=names)
