from . import checks, decisions, explain, latent, likelihoods, problems, report
from .errors import FileFormatError, RuledOutWarning, TercetError, TrainingError
from .files.json_text import to_json
from .inference.bayes_by_backprop import BayesByBackprop
from .inference.chain import Chain
from .inference.dropout import MCDropout
from .inference.laplace import Laplace
from .inference.mclmc import MCLMC
from .inference.posteriors import DropoutPosterior, FinitePosterior, GaussianPosterior, Posterior
from .inference.priors import IsotropicGaussianPrior, Prior
from .inference.problem import InferenceMethod, PosteriorProblem
from .inference.psgld import PreconditionedSGLD
from .inference.sghmc import SGHMC
from .networks.heads import GammaHead, GaussianHead
from .predictive import (
    Gamma,
    Gaussian,
    MomentMatched,
    PosteriorPredictive,
    Predictive,
)
from .stages.base import StageResult
from .stages.mean import MeanStage
from .stages.network import StagedNetwork
from .stages.novelty import Novelty
from .stages.options import (
    HeldOutValidation,
    PosteriorStageOptions,
    SupervisedStageOptions,
    create_optimizer,
)
from .stages.posterior import PosteriorStage
from .stages.variance import GammaVarianceStage
from .storage.stores import (
    Checkpoint,
    CheckpointStore,
    DirectoryCheckpointStore,
    InMemoryCheckpointStore,
)
from .tabular.regressor import StagedRegressor, load
from .tabular.scorers import coverage_scorer, crps_scorer, nll_scorer
from .training.batch import ArrayLoader, Batch
from .training.events import EventSink, ProgressBar, TrackerSink, TrainingEvent
from .training.metrics import (
    ClosedFormContinuousRankedProbabilityScore,
    GaussianPredictor,
    IntervalCoverage,
    Metric,
    MetricSuite,
    NegativeLogLikelihood,
    PosteriorPredictivePredictor,
    RootMeanSquaredError,
    SampleContinuousRankedProbabilityScore,
)
from .training.state import ParameterRole, StageState, TrainingState
from .training.stopping import EarlyStopper

__all__ = [
    "MCLMC",
    "SGHMC",
    "ArrayLoader",
    "Batch",
    "BayesByBackprop",
    "Chain",
    "Checkpoint",
    "CheckpointStore",
    "ClosedFormContinuousRankedProbabilityScore",
    "DirectoryCheckpointStore",
    "DropoutPosterior",
    "EarlyStopper",
    "EventSink",
    "FileFormatError",
    "FinitePosterior",
    "Gamma",
    "GammaHead",
    "GammaVarianceStage",
    "Gaussian",
    "GaussianHead",
    "GaussianPosterior",
    "GaussianPredictor",
    "HeldOutValidation",
    "InMemoryCheckpointStore",
    "InferenceMethod",
    "IntervalCoverage",
    "IsotropicGaussianPrior",
    "Laplace",
    "MCDropout",
    "MeanStage",
    "Metric",
    "MetricSuite",
    "MomentMatched",
    "NegativeLogLikelihood",
    "Novelty",
    "ParameterRole",
    "Posterior",
    "PosteriorPredictive",
    "PosteriorPredictivePredictor",
    "PosteriorProblem",
    "PosteriorStage",
    "PosteriorStageOptions",
    "PreconditionedSGLD",
    "Predictive",
    "Prior",
    "ProgressBar",
    "RootMeanSquaredError",
    "RuledOutWarning",
    "SampleContinuousRankedProbabilityScore",
    "StageResult",
    "StageState",
    "StagedNetwork",
    "StagedRegressor",
    "SupervisedStageOptions",
    "TercetError",
    "TrackerSink",
    "TrainingError",
    "TrainingEvent",
    "TrainingState",
    "checks",
    "coverage_scorer",
    "create_optimizer",
    "crps_scorer",
    "decisions",
    "explain",
    "latent",
    "likelihoods",
    "load",
    "nll_scorer",
    "problems",
    "report",
    "to_json",
]
