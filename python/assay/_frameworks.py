"""How each array library takes the engine's buffers, and gives results back."""

import importlib
import importlib.util
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import numpy as np

from assay import _native
from assay._arrays import on_host
from assay._native import InputError


def _poison_of(view: Any) -> int:
    """The bits of the engine's poison, as a signed integer."""
    return -11 if _native.type_of(view)[0] in ("fp64", "fp32", "fp16", "bf16") else -1


class Framework:
    """The library is NumPy, unless a subclass says otherwise."""

    module = "numpy"
    takes_gpu_buffers = False
    copies = True
    """Whether `take` may return a copy."""

    def __init__(self) -> None:
        try:
            self.library: Any = importlib.import_module(self.module)
        except ImportError as error:
            raise InputError(f"the function's arrays need {self.module}: {error}") from error

    def gpu_index(self) -> int:
        return 0

    def working_on(self, stream: int) -> AbstractContextManager[Any]:
        """A context in which the library uses this CUDA stream. 0 is the CPU."""
        return nullcontext()

    def take(self, view: Any) -> Any:
        if _native.type_of(view)[0] == "bf16":  # NumPy lacks it, and fp32 holds every value.
            return _native.read(view).astype(np.float32)
        return np.from_dlpack(view)

    def store(self, view: Any, result: Any) -> None:
        _native.store(view, on_host(result), False)

    def store_back(self, view: Any, result: Any) -> None:
        """For an in-out tensor. A NaN from a copy has other bits, but is no write."""
        if not self.copies:
            self.store(view, result)
        else:
            _native.store(view, on_host(result), True)

    def wait_for(self, results: Any) -> None:
        """For work that the engine cannot wait for, since it is on no stream of its own."""

    def trim_cache(self) -> None:
        """After a huge case, gives its memory back to the engine and to other processes."""

    def poison_allocator(self, outputs: Mapping[str, Any]) -> None:
        """Leaves NaN in the blocks that the function's own outputs are most likely to get.

        Otherwise an element that it never writes could still hold the right value from a rerun.
        """
        copies = 3 if sum(self.take(view).nbytes for view in outputs.values()) < 2**30 else 1
        blocks = [self._poisoned_like(view) for view in outputs.values() for _ in range(copies)]
        del blocks

    def _poisoned_like(self, view: Any) -> Any:
        output = self.take(view)
        return self.library.full(output.size, _poison_of(view), dtype=f"i{output.itemsize}")


class Jax(Framework):
    """JAX takes no strided views, so it gets copies, on its default device."""

    module = "jax"

    def take(self, view: Any) -> Any:
        dtype = self.library.numpy.bfloat16 if _native.type_of(view)[0] == "bf16" else None
        return self.library.numpy.asarray(np.array(super().take(view), dtype=dtype))

    def wait_for(self, results: Any) -> None:
        self.library.block_until_ready(results)

    def poison_allocator(self, outputs: Mapping[str, Any]) -> None:
        """XLA's allocator is out of reach."""


class _ForeignStream:
    """The CUDA stream protocol, in its version 0."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


class CuPy(Framework):
    module = "cupy"
    takes_gpu_buffers = True
    copies = False

    def gpu_index(self) -> int:
        return int(self.library.cuda.runtime.getDevice())

    def working_on(self, stream: int) -> AbstractContextManager[Any]:
        cuda = self.library.cuda
        context: AbstractContextManager[Any] = (
            cuda.Stream.from_external(_ForeignStream(stream))
            if hasattr(cuda.Stream, "from_external")  # CuPy 14, which warns of the older way.
            else cuda.ExternalStream(stream)
        )
        return context

    def take(self, view: Any) -> Any:
        return self.library.from_dlpack(view)

    def store(self, view: Any, result: Any) -> None:
        self.take(view)[...] = result


class Torch(Framework):
    module = "torch"
    takes_gpu_buffers = True
    copies = False

    def gpu_index(self) -> int:
        cuda = self.library.cuda
        return int(cuda.current_device()) if cuda.is_available() else 0

    def trim_cache(self) -> None:
        cuda = self.library.cuda
        if cuda.is_initialized() and cuda.memory_reserved() - cuda.memory_allocated() > 2**31:
            cuda.empty_cache()

    def working_on(self, stream: int) -> AbstractContextManager[Any]:
        stack = ExitStack()
        # As in a new program, whatever the caller of the check has turned off.
        stack.enter_context(self.library.inference_mode(False))
        stack.enter_context(self.library.enable_grad())
        if stream:
            stack.enter_context(self.library.cuda.stream(self.library.cuda.ExternalStream(stream)))
        return stack

    def take(self, view: Any) -> Any:
        return self.library.from_dlpack(view)

    def store(self, view: Any, result: Any) -> None:
        target = self.take(view)
        if not self.library.is_tensor(result):
            result = self.library.as_tensor(result, device=target.device)
        target.copy_(result.detach())

    def _poisoned_like(self, view: Any) -> Any:
        output = self.take(view)
        bits = getattr(self.library, f"int{8 * output.itemsize}")
        return output.new_full([output.numel()], _poison_of(view), dtype=bits)


def choose(arrays: str | None, device: str, needs_torch: str) -> Framework:
    """`needs_torch` names what works only with PyTorch's tensors, or is empty."""
    if arrays is None:
        arrays = "torch" if needs_torch or importlib.util.find_spec("torch") else "numpy"
    if needs_torch and arrays != "torch":
        raise InputError(f"{needs_torch} needs PyTorch's tensors, not arrays={arrays}")
    kind = {each.module: each for each in (Framework, Jax, CuPy, Torch)}[arrays]
    if device == "cuda" and not kind.takes_gpu_buffers:
        raise InputError(f"arrays={arrays} starts from host memory: declare the device cpu")
    if device == "cpu" and kind is CuPy:
        raise InputError("arrays=cupy needs the device cuda")
    return kind()
