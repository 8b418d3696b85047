"""Format 3, field by field: what a fit said of itself."""

from typing import Any

from tercet.storage.fields import Fields
from tercet.tabular.model.diagnostics import (
    Assessment,
    Basis,
    Fault,
    Finding,
    Horizon,
    MemberRecord,
)

_MAX_ENTRIES = 1024


def write_assessment(assessment: Assessment) -> dict[str, Any]:
    return {
        "target": assessment.target,
        "basis": assessment.basis.value,
        "rows": assessment.rows,
        "nll": assessment.nll,
        "coverage": assessment.coverage,
        "rhat": assessment.rhat,
        "ess": assessment.ess,
        "members": list(map(_write_record, assessment.members)),
        "horizons": [each._asdict() for each in assessment.horizons],
        "remarks": [
            {"sentence": each.sentence, "is_problem": each.is_problem}
            for each in assessment.remarks
        ],
    }


def read_assessment(fields: Fields) -> Assessment:
    horizons = fields.parts("horizons", _MAX_ENTRIES, least=0) if "horizons" in fields else []
    return Assessment(
        target=fields.plain("target", str),
        basis=Basis(fields.choice("basis", Basis)),
        rows=max(1, fields.plain("rows", int)),
        nll=fields.plain("nll", float | int),
        coverage=fields.plain("coverage", float | int),
        rhat=fields.plain("rhat", float | int | None),
        ess=fields.plain("ess", float | int | None),
        members=list(map(_read_record, fields.parts("members", _MAX_ENTRIES))),
        horizons=list(map(_read_horizon, horizons)),
        remarks=[
            Finding(each.plain("sentence", str), each.plain("is_problem", bool))
            for each in fields.parts("remarks", _MAX_ENTRIES, least=0)
        ],
    )


def _read_horizon(fields: Fields) -> Horizon:
    counts = (fields.plain(name, int) for name in ("first", "last", "rows"))
    return Horizon(*counts, fields.plain("nll", float | int), fields.number("coverage"))  # type: ignore[call-arg]


def _write_record(record: MemberRecord) -> dict[str, Any]:
    return {
        "kind": record.kind,
        "weight": record.weight,
        "nll": record.nll,
        "fault": record.fault and record.fault.value,
        "rerun": record.rerun,
    }


def _read_record(fields: Fields) -> MemberRecord:
    fault = fields.optional("fault", fields.choice, Fault)
    return MemberRecord(
        kind=fields.plain("kind", str),
        weight=fields.number("weight"),
        nll=fields.plain("nll", float | int | None),
        fault=None if fault is None else Fault(fault),
        rerun=fields.plain("rerun", bool),
    )
