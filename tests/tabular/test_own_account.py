"""What a fit says of itself rests on unseen rows, and what it saves holds no training row."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import tercet
from tercet.ensemble.scoring import HeldOutScores
from tercet.report import make_report
from tercet.storage.archive import read_archive
from tercet.tabular.fitting import judging, workers
from tercet.terms.process.member import ProcessMember

FIXTURES = Path(__file__).parents[1] / "fixtures"
rng = np.random.default_rng(0)
STAFF = pd.DataFrame(
    rng.uniform([22, 0, 0], [65, 30, 1], (120, 3)),
    columns=["age", "service", "rating"],
    index=[f"employee {number}" for number in range(120)],
)
SALARY = 5e4 + 9e3 * np.sin(STAFF["age"] / 6) + 700 * STAFF["service"] + rng.normal(0, 300, 120)


def quick():
    return tercet.StagedRegressor(effort="quick")


def test_a_file_holds_no_row_and_a_far_row_is_named_only_at_fit_time(tmp_path, no_pictures):
    y = SALARY.copy()
    y.iloc[17] *= 1000
    model = quick().fit(STAFF, y)
    assert "employee 17" in str(model.diagnostics_)
    [ensemble] = model.fitted_.ensembles
    [process] = [each for each in ensemble.members if isinstance(each, ProcessMember)]
    seen = ensemble.views[process.view](STAFF.to_numpy())[:, :3]
    between_rows = np.sort(cdist(seen, seen), axis=1)[:, 1]
    assert np.median(cdist(seen, process.centres).min(axis=1)) > np.median(between_rows) / 2

    model.save(tmp_path / "model")
    archive = read_archive(tmp_path / "model", "model")
    assert all(119 not in each.shape and 120 not in each.shape for each in archive.arrays.values())
    past = model.fitted_.past_results
    assert np.mean(abs(past - SALARY.to_numpy()).min(axis=0) < 60) < 0.2
    page = make_report(model, STAFF[:50].reset_index(drop=True) + 0.1, SALARY[:50].to_numpy()).html
    for text in (str(archive.metadata), page):
        assert "employee 17" not in text and f"{y.iloc[17]:g}" not in text


def test_a_released_file_no_longer_names_its_far_row():
    [problem] = tercet.load(FIXTURES / "model-format-2-hurdle.tercet").diagnostics_.problems
    assert problem.startswith("Left out as wild, far from every other target. Correct")


def test_the_scores_are_those_of_predict_on_rows_that_the_scoring_members_never_saw(monkeypatch):
    learnt, scored = {}, []
    conclude, scores = workers.conclude, judging.Check.scores

    def noting_rows(run):
        outcome = conclude(run)
        learnt[run.index] = run, outcome
        return outcome

    monkeypatch.setattr(workers, "conclude", noting_rows)
    monkeypatch.setattr(judging.Check, "scores", lambda each: scored.append(each) or scores(each))
    model = tercet.StagedRegressor(effort="quick", method="mclmc").fit(STAFF, SALARY)

    def rows_seen_by(member):
        first = member.weights.heads[0]
        [run] = [
            r for r, o in learnt.values() if (o.member.weights.heads == first).all((1, 2)).any()
        ]
        return set(run.rows.label)

    log_scores = []
    for ensemble, rows, _ in scored:
        assert all(rows_seen_by(each).isdisjoint(rows.label) for each in ensemble.members)
        dist = ensemble.distribution(ensemble.predict(rows).outputs)
        log_scores += dist.log_prob(rows.y).tolist()
    assert model.diagnostics_.nll == pytest.approx(-np.mean(log_scores))
    shipped = max(model.fitted_.ensembles[0].members, key=lambda each: each.num_draws)
    assert rows_seen_by(shipped) == set(STAFF.index)


def test_one_gross_error_does_not_rule_the_claim_and_is_counted():
    scores = HeldOutScores(np.r_[np.full(99, -1.0), -6e4], np.ones(100), np.ones(100))
    assert (scores.nll, scores.gross_errors) == (pytest.approx(1.25), 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_simulator_is_emulated_as_well_as_by_a_tuned_process_and_no_network_spoils_it():
    def branin(cube):
        a, b = 15 * cube[:, 0] - 5, 15 * cube[:, 1]
        bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
        return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10

    new, ratios = rng.random((300, 2)), []
    for seed in range(3):
        design = qmc.LatinHypercube(2, rng=seed).random(40)
        kernel = kernels.ConstantKernel(1, (1e-2, 1e5)) * kernels.Matern([1, 1], (0.1, 1e3), 2.5)
        peer = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True)
        models = [each.fit(design, branin(design)) for each in (quick(), peer)]
        ours, theirs = (np.std(each.predict(new) - branin(new)) for each in models)
        assert theirs < 0.05 * branin(new).std()
        ratios.append(ours / theirs)
    assert np.exp(np.mean(np.log(ratios))) < 1.25
