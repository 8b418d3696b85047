import runpy
from pathlib import Path

import numpy as np
import optax
import pytest
from flax import nnx
from linear_gaussian import run

import tercet

EXAMPLE = Path(__file__).parents[2] / "examples" / "two_levers.py"


def test_predictive_checks_pass_but_sbc_fails_and_the_decision_costs_more(tmp_path, capsys):
    runpy.run_path(EXAMPLE)["main"](tmp_path)
    exact, mean_field = capsys.readouterr().out.split("mean-field posterior")
    for text in (exact, mean_field):
        assert "Predictive check of misfit passed" in text
        assert "in 200 shops: calibrated" in text
    assert "SBC passed" in exact
    assert "+ 3.39, which costs 4.64 and runs out 10%" in exact
    assert "SBC failed" in mean_field and "b1 - b2: too narrow" in mean_field
    assert "+ 1.39, which costs 6.42 and runs out 30%" in mean_field
    assert "differ by 0.0023" in mean_field and "costs 38% more" in mean_field
    assert (tmp_path / "two_levers.png").exists()


def test_the_first_two_stages_reach_the_censored_maximum_likelihood():
    sales = np.array([[4.0, 7, 10, 10, 3, 10, 8, 10]]).T
    inputs, rngs, state = np.zeros((8, 1)), nnx.Rngs(0), tercet.TrainingState()
    loader = tercet.ArrayLoader(inputs, sales, 8, censored=sales == 10, batches_per_epoch=1000)
    adam = optax.adam(optax.cosine_decay_schedule(0.2, 1000))
    for kind, head in [
        (tercet.MeanStage, nnx.Linear),
        (tercet.GammaVarianceStage, tercet.GammaHead),
    ]:
        model = head(1, 1, rngs=rngs)
        optimizer = tercet.create_optimizer(model, adam)
        stage = kind(model, optimizer, loader, tercet.SupervisedStageOptions(1))
        run(stage, state)
    dist = stage.predict(inputs[:1])
    assert [dist.loc.item(), dist.scale.item()] == pytest.approx([9.56850, 4.74955], abs=2e-3)
