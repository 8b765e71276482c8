"""Next concept prediction: the whole model as a reference, and checks for anyone's port."""

from assay.ncp import measures
from assay.ncp._checks import (
    CheckResult,
    check_accumulation,
    check_causality,
    check_concept_loss,
    check_concept_timing,
    check_decoding,
    check_gradient_flow,
    check_isolation,
    check_results,
    check_vq_loss,
)
from assay.ncp._model import Batch, Model, account

__all__ = [
    "Batch",
    "CheckResult",
    "Model",
    "account",
    "check_accumulation",
    "check_causality",
    "check_concept_loss",
    "check_concept_timing",
    "check_decoding",
    "check_gradient_flow",
    "check_isolation",
    "check_results",
    "check_vq_loss",
    "measures",
]
