"""Format 3, field by field. Each writer stands beside its reader.

No field is taken from a class's own definition, so the classes may change and old files still
open. To change what is written, raise the format's version and add a migration.
"""

from typing import Any

import numpy as np

from tercet.ensemble.conformal import CLAIMS, Conformal
from tercet.ensemble.fingerprints import Fingerprints
from tercet.files.limits import MAX_TARGETS
from tercet.likelihoods import Asinh, Log, Logit, Straightened, Warp
from tercet.storage.fields import Fields, within
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.scaling import Scaling
from tercet.tabular.encoding.views import View
from tercet.tabular.model.assumption import NOISES, Assumption
from tercet.tabular.model.chronology import Chronology
from tercet.tabular.model.diagnostics import Diagnostics
from tercet.tabular.model.ensemble import Ensemble, Limits
from tercet.tabular.model.extrapolation import Extrapolation
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.rare import Peak, RareEvents
from tercet.tabular.model.reading import Groups
from tercet.tabular.model.regularities import Regularities
from tercet.tabular.model.schema_diagnostics import read_assessment, write_assessment
from tercet.terms.exposure import Exposure
from tercet.terms.groups import LearntGroups
from tercet.terms.line import LinearBaseline, LineMember
from tercet.terms.member import MAX_DRAWS, Member
from tercet.terms.monotone import Monotone
from tercet.terms.network.member import LinearisedMember, NetworkMember
from tercet.terms.prior_mean import PriorMean
from tercet.terms.process.member import ProcessMember
from tercet.terms.time.schema import read_term, write_term

_MAX_MEMBERS, _MAX_VIEWS, _MAX_INPUTS, _MAX_RARE_KINDS = 256, 8, 1024, 256
_MAX_MONTHS = 120_000
_TERMS: dict[str, Any] = {"exposure": Exposure, "prior_mean": PriorMean, "monotone": Monotone}
_MEMBERS: dict[str, Any] = {
    each.kind: each for each in (NetworkMember, LinearisedMember, ProcessMember, LineMember)
}


def write_fitted(fitted: Fitted) -> dict[str, Any]:
    groups, prints = fitted.groups, fitted.fingerprints
    pairs = zip(fitted.ensembles, fitted.diagnostics.targets, strict=True)
    return {
        "encoder": fitted.encoder.to_json(),
        "flat": fitted.flat,
        "units": fitted.units,
        "notes": fitted.diagnostics.notes,
        "groups": groups
        and {
            "column": groups.column,
            "position": groups.position,
            "labels": groups.labels,
            "expects_new": groups.expects_new,
        },
        "fingerprints": prints and {"bits": prints.bits, "repeat_share": prints.repeat_share},
        "conformal": fitted.conformal and vars(fitted.conformal),
        "past_results": fitted.past_results,
        "correlation": fitted.correlation,
        "regularities": fitted.regularities and fitted.regularities.write(),
        "chronology": fitted.chronology and vars(fitted.chronology),
        "targets": [
            _write_ensemble(ensemble) | {"assessment": write_assessment(assessment)}
            for ensemble, assessment in pairs
        ],
    }


def read_fitted(fields: Fields) -> Fitted:
    encoder = TableEncoder.from_json(fields.plain("encoder", dict))
    targets = fields.parts("targets", MAX_TARGETS)
    groups = prints = conformal = None
    if part := fields.optional("groups", fields.part):
        groups = Groups(
            column=part.plain("column", str),
            position=part.optional("position", part.count, len(encoder.input_names)),
            labels=tuple(dict.fromkeys(part.texts("labels"))),
            expects_new=part.plain("expects_new", bool),
        )
    if part := fields.optional("fingerprints", fields.part):
        bits = part.array("bits", (None,), np.uint8)
        prints = Fingerprints(bits=bits, repeat_share=part.number("repeat_share"))
    if part := fields.optional("conformal", fields.part):
        scores = part.array("scores", (None, len(targets)))
        conformal = Conformal(scores, part.array("breaches", (len(CLAIMS), len(targets))))
    correlation = fields.optional("correlation", fields.array, (len(targets), len(targets)))
    if correlation is not None and not np.linalg.eigvalsh(correlation).min() > 0:
        raise ValueError("its targets' correlations are impossible")
    assessments = [read_assessment(each.part("assessment")) for each in targets]
    ensembles = [_read_ensemble(each, encoder, groups) for each in targets]
    part, regularities = _later_part(fields, "chronology"), _later_part(fields, "regularities")
    chronology = _read_chronology(part, encoder) if part else None
    if not chronology and any(each.time for each in ensembles):
        raise ValueError("it has a term for time, and no column of time")
    return Fitted(
        encoder=encoder,
        ensembles=ensembles,
        chronology=chronology,
        diagnostics=Diagnostics(assessments, fields.texts("notes")),
        flat=fields.plain("flat", bool),
        units=tuple(fields.texts("units")) if "units" in fields else (),
        groups=groups,
        fingerprints=prints,
        conformal=conformal,
        past_results=fields.optional("past_results", fields.array, (None, len(targets))),
        correlation=correlation,
        regularities=Regularities.read(regularities) if regularities else None,
    )


def _later_part(fields: Fields, name: str) -> Fields | None:
    """One that older files lack."""
    return fields.optional(name, fields.part) if name in fields else None


def _read_chronology(fields: Fields, encoder: TableEncoder) -> Chronology:
    series, labels = tuple(fields.texts("series")), tuple(map(tuple, fields.plain("labels", list)))
    if any(
        len(each) != len(series) or not all(isinstance(t, str) for t in each) for each in labels
    ):
        raise ValueError("its series' labels are not texts")
    if (step := fields.number("step")) <= 0:
        raise ValueError("its dates do not advance")
    return Chronology(
        column=fields.count("column", len(encoder.columns) - 1),
        series=series,
        labels=labels,
        step=step,
        months=fields.count("months", _MAX_MONTHS),
        open_slots=tuple(map(int, fields.plain("open_slots", list))),
    )


def _write_ensemble(ensemble: Ensemble) -> dict[str, Any]:
    limits, baseline, rare = ensemble.limits, ensemble.baseline, ensemble.rare
    return {
        "assumption": _write_assumption(ensemble.assumption),
        "views": list(map(_write_view, ensemble.views)),
        "members": list(map(_write_member, ensemble.members)),
        "extrapolation": _write_extrapolation(ensemble.extrapolation),
        "limits": {
            "doubt": limits.doubt,
            "noise": limits.noise,
            "excess_is_doubt": limits.excess_is_doubt,
            "lowest_mean": limits.lowest_mean,
            "highest_mean": limits.highest_mean,
            "variance": limits.variance,
        },
        "baseline": {
            "slopes": baseline.slopes,
            "covariance": baseline.covariance,
            "intercept": baseline.intercept,
            "noise": baseline.noise,
        },
        "importances": ensemble.importances,
        "tilt": ensemble.tilt,
        "rare": rare and _write_rare(rare),
        "time": ensemble.time and write_term(ensemble.time),
        "learnt_groups": ensemble.learnt_groups and ensemble.learnt_groups.write(),
    }


def _read_ensemble(fields: Fields, encoder: TableEncoder, groups: Groups | None) -> Ensemble:
    width, columns = len(encoder.source), len(encoder.columns)
    views = [_read_view(each, width) for each in fields.parts("views", _MAX_VIEWS)]
    assumption = _read_assumption(fields.part("assumption"), width)
    curves = assumption.monotone.curves if assumption.monotone else 0
    members = [
        _read_member(each, views, len(groups.labels) if groups else 0, curves)
        for each in fields.parts("members", _MAX_MEMBERS)
    ]
    draws = within("draws", sum(member.num_draws for member in members), MAX_DRAWS)
    limits, baseline, inputs = fields.part("limits"), fields.part("baseline"), views[0].width
    slopes = inputs + (len(assumption.monotone.columns) if assumption.monotone else 0)
    time, learnt = _later_part(fields, "time"), _later_part(fields, "learnt_groups")
    return Ensemble(
        assumption=assumption,
        views=views,
        members=members,
        extrapolation=_read_extrapolation(fields.part("extrapolation"), width, columns, draws),
        limits=Limits(
            doubt=limits.number("doubt"),
            noise=limits.optional("noise", limits.number),
            excess_is_doubt=limits.plain("excess_is_doubt", bool),
            lowest_mean=limits.optional("lowest_mean", limits.number),
            highest_mean=limits.optional("highest_mean", limits.number),
            variance=limits.optional("variance", limits.number),
        ),
        baseline=LinearBaseline(
            slopes=baseline.array("slopes", (slopes,)),
            covariance=baseline.array("covariance", (slopes, slopes)),
            intercept=baseline.number("intercept"),
            noise=baseline.number("noise"),
        ),
        importances=fields.array("importances", (columns,)),
        tilt=fields.number("tilt"),
        rare=_read_rare(rare, inputs) if (rare := fields.optional("rare", fields.part)) else None,
        time=read_term(time, width, draws) if time else None,
        learnt_groups=LearntGroups.read(learnt, draws) if learnt else None,
    )


def _write_rare(rare: RareEvents) -> dict[str, Any]:
    return {
        "chances": rare.chances,
        "means": rare.means,
        "sds": rare.sds,
        "evidence": rare.evidence,
        "peaks": [{"centre": c, "reach": r, "height": h} for c, r, h in rare.peaks],
    }


def _read_rare(fields: Fields, inputs: int) -> RareEvents:
    chances = fields.array("chances", (None,))
    shape = (within("kinds of rare event", len(chances), _MAX_RARE_KINDS),)
    return RareEvents(
        chances=chances,
        means=fields.array("means", shape),
        sds=fields.array("sds", shape),
        evidence=fields.number("evidence"),
        peaks=[
            Peak(each.array("centre", (inputs,)), each.number("reach"), each.number("height"))
            for each in fields.parts("peaks", _MAX_RARE_KINDS, least=0)
        ],
    )


def _write_member(member: Member) -> dict[str, Any]:
    return {"kind": member.kind, "view": member.view} | member.write()


def _read_member(fields: Fields, views: list[View], groups: int, curves: int) -> Member:
    view = fields.count("view", len(views) - 1)
    kind = _MEMBERS[fields.choice("kind", _MEMBERS)]
    return kind.read(fields, view, views[view].width, groups, curves)


def _write_assumption(assumption: Assumption) -> dict[str, Any]:
    return {
        "noise": assumption.noise,
        "centre": assumption.centre,
        "sd": assumption.sd,
        "warp": assumption.warp and _write_warp(assumption.warp),
        "low": assumption.low,
        "high": assumption.high,
        "hurdle": assumption.hurdle,
        "step": assumption.step,
        "origin": assumption.origin,
        "known_errors": assumption.known_errors,
    } | {name: (term := getattr(assumption, name)) and term.write() for name in _TERMS}


def _read_assumption(fields: Fields, encoded: int) -> Assumption:
    terms = {name: fields.optional(name, fields.part) for name in _TERMS}
    warp = fields.optional("warp", fields.part)
    assumption = Assumption(
        noise=fields.choice("noise", NOISES),
        centre=fields.number("centre"),
        sd=fields.number("sd"),
        warp=_read_warp(warp) if warp else None,
        low=fields.optional("low", fields.number),
        high=fields.optional("high", fields.number),
        hurdle=fields.plain("hurdle", str | None),
        step=fields.number("step"),
        origin=fields.number("origin"),
        known_errors=fields.plain("known_errors", bool),
        **{name: _TERMS[name].read(part, encoded) for name, part in terms.items() if part},
    )
    _ = assumption.likelihood  # building it checks the numbers
    return assumption


def _write_warp(warp: Warp) -> dict[str, Any]:
    match warp:
        case Straightened(curve, low, high):
            return _write_warp(curve) | {"straight_below": low, "straight_above": high}
        case Log(origin):
            curve_fields: dict[str, Any] = {"kind": "log", "origin": origin}
        case Asinh(origin, knee):
            curve_fields = {"kind": "asinh", "origin": origin, "knee": knee}
        case Logit(low, high):
            curve_fields = {"kind": "logit", "low": low, "high": high}
    return curve_fields | {"straight_below": None, "straight_above": None}


def _read_warp(fields: Fields) -> Warp:
    match fields.choice("kind", ("log", "asinh", "logit")):
        case "log":
            curve: Warp = Log(fields.number("origin"))
        case "asinh":
            curve = Asinh(fields.number("origin"), fields.number("knee"))
        case _:
            curve = Logit(fields.number("low"), fields.number("high"))
    low, high = (fields.optional(n, fields.number) for n in ("straight_below", "straight_above"))
    return curve if low is None and high is None else Straightened(curve, low, high)


def _write_view(view: View) -> dict[str, Any]:
    return {
        "median": view.scaling.median,
        "knee": view.scaling.knee,
        "centre": view.scaling.centre,
        "unit": view.scaling.unit,
        "farthest": view.scaling.farthest,
        "columns": view.columns,
        "components": view.components,
        "width": view.width,
    }


def _read_view(fields: Fields, encoded: int) -> View:
    view = View(
        scaling=Scaling(
            median=fields.array("median", (encoded,)),
            knee=fields.array("knee", (encoded,)),
            centre=fields.array("centre", (encoded,)),
            unit=fields.array("unit", (encoded,)),
            farthest=fields.number("farthest"),
        ),
        columns=fields.array("columns", (None,), int),
        components=fields.array("components", (encoded, None)),
        width=within("network inputs", fields.plain("width", int), _MAX_INPUTS),
    )
    within("columns in a view", len(view.columns) + view.components.shape[1], view.width, least=0)
    if not np.isin(view.columns, np.arange(encoded)).all():
        raise ValueError("its parts disagree on the columns")
    return view


def _write_extrapolation(rule: Extrapolation) -> dict[str, Any]:
    return {
        "gaps": rule.gaps,
        "length": rule.length,
        "farthest": rule.farthest,
        "drift": rule.drift,
        "linear": rule.linear,
        "quadratic": rule.quadratic,
        "unknown_sd": rule.unknown_sd,
        "new_group_excess": rule.new_group_excess,
        "multiples": rule.multiples,
        "group_multiples": rule.group_multiples,
        "reverting": rule.reverting,
        "damped": rule.damped,
        "median": rule.median,
        "knee": rule.knee,
        "rare_value": rule.rare_value,
        "rare_sd": rule.rare_sd,
        "steepness": rule.steepness,
    }


def _read_extrapolation(fields: Fields, encoded: int, columns: int, draws: int) -> Extrapolation:
    return Extrapolation(
        gaps=fields.array("gaps", (encoded, None, 2)),
        length=fields.array("length", (encoded,)),
        farthest=fields.number("farthest"),
        drift=fields.array("drift", (encoded,)),
        linear=fields.array("linear", (encoded,)),
        quadratic=fields.array("quadratic", (encoded,)),
        unknown_sd=fields.array("unknown_sd", (columns,)),
        new_group_excess=fields.number("new_group_excess"),
        multiples=fields.array("multiples", (draws,)),
        group_multiples=fields.array("group_multiples", (draws,)),
        reverting=fields.array("reverting", (draws,), bool),
        damped=fields.plain("damped", bool),
        median=fields.optional("median", fields.array, (encoded,)),
        knee=fields.optional("knee", fields.array, (encoded,)),
        rare_value=fields.optional("rare_value", fields.array, (encoded,)),
        rare_sd=fields.optional("rare_sd", fields.array, (encoded,)),
        steepness=(
            fields.optional("steepness", fields.array, (encoded, 2))
            if "steepness" in fields
            else None
        ),
    )
