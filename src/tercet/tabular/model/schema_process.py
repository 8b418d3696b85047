"""Format 2, field by field: the Gaussian process."""

from typing import Any

from tercet.tabular.model.fields import Fields, within
from tercet.tabular.model.process import Functions, Kernels, ProcessMember

_MAX_CENTRES, _MAX_KERNELS, _MAX_WAVES = 4096, 64, 1024


def write_process(member: Any) -> dict[str, Any]:
    return {
        "centres": member.centres,
        "kernels": member.kernels._asdict(),
        "functions": member.functions._asdict(),
        "unseen_doubt": member.unseen_doubt,
    }


def read_process(fields: Fields, view: int, inputs: int, units: int) -> ProcessMember:
    if units:
        raise ValueError("a Gaussian process has no effects for units")
    centres = fields.array("centres", (None, None))
    within("centres", len(centres), _MAX_CENTRES)
    kernels = _read_kernels(fields.part("kernels"), within("inputs", centres.shape[1], inputs))
    functions = _read_functions(fields.part("functions"), kernels, len(centres))
    return ProcessMember(
        view=view,
        centres=centres,
        kernels=kernels,
        functions=functions,
        unseen_doubt=fields.number("unseen_doubt"),
    )


def _read_kernels(fields: Fields, inputs: int) -> Kernels:
    frequencies = fields.array("frequencies", (None, None, inputs))
    count = within("kernels", len(frequencies), _MAX_KERNELS)
    waves = within("waves", frequencies.shape[1], _MAX_WAVES)
    return Kernels(
        lengths=fields.array("lengths", (count, inputs)),
        smooth=fields.array("smooth", (count,)),
        rough=fields.array("rough", (count,)),
        noise=fields.array("noise", (count,)),
        frequencies=frequencies,
        phases=fields.array("phases", (count, waves)),
    )


def _read_functions(fields: Fields, kernels: Kernels, centres: int) -> Functions:
    kernel, (count, waves, inputs) = fields.array("kernel", (None,), int), kernels.frequencies.shape
    if not len(kernel) or kernel.min() < 0 or kernel.max() >= count:
        raise ValueError("its Gaussian process has no draws, or one whose kernel is missing")
    return Functions(
        kernel=kernel,
        amplitudes=fields.array("amplitudes", (len(kernel), waves)),
        corrections=fields.array("corrections", (len(kernel), centres)),
        slopes=fields.array("slopes", (len(kernel), inputs)),
        level=fields.array("level", (len(kernel),)),
    )
