import copy

import pytest
from linear_gaussian import run
from numpy.testing import assert_equal
from small_runs import (
    LOADER,
    X,
    linear,
    mean_stage,
    posterior_stage,
    through,
    variance_stage,
    warm,
    weights,
)

import tercet
from tercet import StageState

BUILD = {"mean": mean_stage, "variance": variance_stage, "posterior": posterior_stage}
NAMES = list(BUILD)


@pytest.fixture(scope="module")
def store():
    store = tercet.InMemoryCheckpointStore()
    through(*(build(checkpoint_store=store) for build in BUILD.values()))
    return store


def after(count, store):
    state = tercet.TrainingState()
    for name in NAMES[:count]:
        BUILD[name]().restore(state, store.load(f"{name}/best"))
    return state


def contents(state, stage):
    fields = {
        name: copy.copy(value) if isinstance(value, dict) else value
        for name, value in vars(state).items()
    }
    return fields, stage.model and weights(stage.model)


def test_each_call_moves_the_state_as_stated():
    state = tercet.TrainingState()
    assert state.lifecycle_state is StageState.NEW
    expected = [
        (StageState.INITIALIZED, StageState.MEAN_READY, set()),
        (StageState.MEAN_READY, StageState.VARIANCE_READY, {"mean_model"}),
        (StageState.VARIANCE_READY, StageState.POSTERIOR_READY, {"mean_model", "variance_model"}),
    ]
    stages = [build() for build in BUILD.values()]
    for stage, (prepared, trained, frozen) in zip(stages, expected, strict=True):
        stage.prepare(state)
        stage.prepare(state)
        assert state.lifecycle_state is prepared
        assert stage.train(state).state is state
        assert (state.lifecycle_state, state.frozen_components) == (trained, frozen)
    components = ["mean_model", "variance_model", "posterior"]
    assert state.parameter_roles == dict(zip(components, tercet.ParameterRole, strict=True))
    assert state.model_components["mean_model"] is stages[0].model
    assert state.model_components["variance_model"] is stages[1].model


@pytest.mark.parametrize("call", ["prepare", "train", "restore"])
@pytest.mark.parametrize("name", NAMES)
def test_a_call_out_of_order_changes_nothing(store, name, call):
    turn = NAMES.index(name)
    wrong = {"prepare": set(range(4)) - {turn}, "train": range(4), "restore": range(turn)}[call]
    for count in wrong:
        state, stage = after(count, store), BUILD[name]()
        before = contents(state, stage)
        arguments = [store.load(f"{name}/best")] if call == "restore" else []
        with pytest.raises(ValueError, match=f"{name} stage"):
            getattr(stage, call)(state, *arguments)
        assert_equal(contents(state, stage), before)


def test_restoring_an_earlier_stage_takes_the_run_back_to_it(store):
    state = after(3, store)
    mean_stage().restore(state, store.load("mean/best"))
    assert state.lifecycle_state is StageState.MEAN_READY
    assert list(state.model_components) == list(state.parameter_roles) == ["mean_model"]
    assert list(state.metric_history) == ["mean/train/loss"]


@pytest.mark.parametrize("name", NAMES[1:])
def test_predict_needs_a_finished_stage(name):
    with pytest.raises(ValueError, match="before predict"):
        BUILD[name]().predict(X)


def test_a_branch_leaves_its_origin_alone():
    state = warm()
    run(posterior_stage(), state.branch())
    assert state.lifecycle_state is StageState.VARIANCE_READY
    assert not any(name.startswith("posterior") for name in state.metric_history)
    assert "posterior" not in state.model_components


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mean_stage(epochs=0), "epochs"),
        (lambda: mean_stage(validation=LOADER), "validation_loader"),
        (lambda: mean_stage(validation=tercet.HeldOutValidation(linear(), LOADER)), "another"),
        (lambda: tercet.MeanStage(linear(), mean_stage().optimizer, LOADER, None), "own model"),
        (lambda: tercet.create_optimizer(linear(), 1e-3), "Optax"),
        (lambda: posterior_stage(settings={"noise": "average"}), "did you mean 'averaged'"),
        (lambda: posterior_stage(settings={"temperature": 0}), "temperature"),
        (lambda: through(mean_stage(loader=[])), "a loader is a function"),
        (lambda: through(mean_stage(early_stopper=tercet.EarlyStopper())), "has none"),
        (lambda: through(mean_stage(), variance_stage(linear())), "tercet.Gamma"),
    ],
)
def test_a_stage_that_is_set_up_wrongly_says_how(build, message):
    with pytest.raises(tercet.TercetError, match=message):
        build()
