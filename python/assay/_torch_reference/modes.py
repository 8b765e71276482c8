"""The settings under which a reference runs, and the hook that sees its ATen calls."""

import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode


class DispatchMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The wrapper would import the compiler, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.dispatch(func, list(args), kwargs or {})

    def dispatch(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


@contextmanager
def unfused() -> Iterator[None]:
    """Makes PyTorch spell out attention and recurrent layers, for which it has opaque kernels."""
    libraries = torch.backends.cudnn, torch.backends.mkldnn
    before = [library.enabled for library in libraries]
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    collected = gc.isenabled()
    may_be_compiled = "torch._dynamo" in sys.modules
    try:
        gc.disable()  # A loop leaves so many small objects that it would search the whole heap.
        for library in libraries:
            library.enabled = False
        torch.backends.mha.set_fastpath_enabled(False)
        with (
            torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext(),
            sdpa_kernel(SDPBackend.MATH),
            torch.inference_mode(False),
            torch.autograd.set_multithreading_enabled(False),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # They would be about sizes that the user never gave.
            yield
    finally:
        for library, enabled in zip(libraries, before, strict=True):
            library.enabled = enabled
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        if collected:
            gc.enable()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The user's own generators are as they were afterwards."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_available() else []
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def by_default(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def drawing(seed: int) -> Iterator[None]:
    """A seed gives the same values whatever default device and type the program has set."""
    with seeded(seed), torch.device("cpu"), by_default(torch.float32):
        yield
