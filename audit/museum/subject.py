"""The exhibit that the variable EXHIBIT names, as the assay command and its worker load it."""

import os

import triton_interpreter
from catalogue import EXHIBITS
from exhibit import HAS_GPU

exhibit = EXHIBITS[os.environ["EXHIBIT"]]
kernel, reference, example = exhibit.kernel, exhibit.reference, exhibit.example
is_interpreted = not HAS_GPU and exhibit.package != "transformers"
if is_interpreted:
    triton_interpreter.enable()
