"""assay tells the author of a GPU kernel whether it is right."""

from assay import reference
from assay._capture import capture
from assay._check import Failure, Report, check
from assay._native import InputError

__all__ = ["Failure", "InputError", "Report", "capture", "check", "reference"]
