"""NCP's PyTorch operators: on the CPU, and on a GPU if there is one."""

import inspect
from functools import partial

import assay
import pytest
import torch
from assay.ops import ncp
from test_ncp import _one_thread, ncp_operations  # noqa: F401
from test_ops import NO_GPU, on_each_device

NO_GRADIENTS = ["assign", "muon", "adamw"]
DIFFERENTIABLE = [name for name in ncp.__all__ if name not in NO_GRADIENTS]
T, M, D, V = 14, 3, 16, 21


def arguments_of(name, device, dtype=torch.float32, lengths=(9, 0, 5)):
    """For a packed batch at a span of 4. Floating-point tensors require gradients."""
    torch.manual_seed(0)
    tokens, concepts = sum(lengths), sum(length // 4 for length in lengths)

    def rows(*shape):
        return torch.randn(shape).to(device, dtype).requires_grad_()

    def state():
        return torch.rand(5, D).to(device)

    shapes = dict.fromkeys(["hidden", "x", "target", "gate", "up"], (tokens, D))
    shapes |= dict.fromkeys(["predicted", "concepts"], (concepts, D))
    shapes |= dict.fromkeys(["weight", "bias", "scale", "norm_weight", "norm_bias", "query"], (D,))
    shapes |= {"codebook": (2, 5, D // 2), "w1": (3, D), "w2": (3, 3), "logits": (tokens, V)}
    shapes |= {"gradient": (5, D)}
    shapes |= {
        "mixture": {"logits": (concepts, 2, 5)},
        "head_loss": {"weight": (V, D)},
        "irc": {"bias": (3,)},
        "norm_rope": {"x": (tokens, 2, 8), "weight": (2, 8)},
    }.get(name, {})
    known = {key: rows(*shape) for key, shape in shapes.items()}
    known |= {key: [rows(tokens, D) for _ in range(3)] for key in ("states", "sources")}
    known |= {
        "cu_seqlens": torch.tensor([0, *lengths]).cumsum(0).to(device),
        "labels": torch.randint(V, (tokens,)).to(device),
        "index": torch.randint(5, (concepts, 2)).to(device),
        "rows": concepts if name == "pool" else tokens,
    }
    known |= {"span": 4, "segments": 2, "rate": 0.1, "step": 2}
    if name in ("muon", "adamw"):
        known |= {key: state() for key in ("weight", "buffer", "mean", "square")}
    parameters = inspect.signature(getattr(ncp, name)).parameters
    return {key: known[key] for key in parameters if key in known}


def leaves_of(arguments):
    listed = [
        x for value in arguments.values() for x in (value if type(value) is list else [value])
    ]
    return [x for x in listed if torch.is_tensor(x) and x.requires_grad]


def results_of(function, arguments):
    """The output, and the gradients of a weighted sum of it."""
    out = function(**arguments)
    if not out.requires_grad:
        return [out]
    weights = torch.arange(out.numel(), device=out.device).view(out.shape).cos() * 0.3
    leaves = leaves_of(arguments)
    return [out, *torch.autograd.grad(out, leaves, weights.to(out.dtype), allow_unused=True)]


def by_autograd(function):
    """The backward contract of an operator, as a user's backward pass reaches it."""

    def backward(**arguments):
        upstream = arguments.pop(next(key for key in arguments if key.startswith("d_")))
        leaves = {
            key: x.detach().requires_grad_()
            for key, x in arguments.items()
            if torch.is_tensor(x) and x.is_floating_point()
        }
        with torch.enable_grad():
            out = function(**arguments | leaves)
            found = torch.autograd.grad(out, list(leaves.values()), upstream, allow_unused=True)
        return {f"d_{key}": gradient for key, gradient in zip(leaves, found, strict=True)}

    return backward


@on_each_device
@pytest.mark.parametrize("name", ncp.__all__)
def test_passes_the_check(name, device):
    functions = {f"ncp.{name}": getattr(ncp, name)}
    if name in DIFFERENTIABLE:
        functions[f"ncp.{name}_backward"] = by_autograd(getattr(ncp, name))
    packed = ["packed"] if "cu_seqlens" in arguments_of(name, "cpu") else []
    for op, function in functions.items():
        report = assay.check(
            function,
            op=op,
            device=device,
            precision="fp32" if device == "cpu" else "tensor-core",
            families=["ordinary", "views", *packed],
        )
        assert report, str(report)


@on_each_device
@pytest.mark.parametrize("name", ["irc", "crc", "attn_res"])
def test_a_route_takes_its_sources_apart_or_stacked(name, device):
    arguments = arguments_of(name, device, torch.bfloat16)
    key = "states" if name == "irc" else "sources"
    route = getattr(ncp, name)

    def rearranged(arrange):
        return lambda **given: route(**given | {key: arrange(given[key])})

    def unequal_strides(parts):
        return (torch.cat([parts[0], parts[0]], 1)[:, :D], *parts[1:])

    stacked = results_of(rearranged(torch.stack), arguments)
    torch.testing.assert_close(results_of(route, arguments), stacked)
    torch.testing.assert_close(results_of(rearranged(unequal_strides), arguments), stacked)


@on_each_device
@pytest.mark.parametrize("lengths", [(3, 2), (0,)])
def test_takes_batches_with_no_concept_or_no_token(lengths, device):
    for name in ["assign", *DIFFERENTIABLE]:
        arguments = arguments_of(name, device, lengths=lengths)
        arguments.pop("rows", None)
        out, *gradients = results_of(getattr(ncp, name), arguments)
        assert all(x is None or x.isfinite().all() for x in (out, *gradients)), name
        if sum(lengths) == 0 or name in ("pool", "shift", "mixture", "concept_loss", "vq_loss"):
            assert not any(x is not None and x.any() for x in (out, *gradients)), name


@on_each_device
def test_the_head_finds_its_gradients_early_and_gives_them_away(device, monkeypatch):
    launched = []
    operator = assay.ops._ncp_operators._Operator
    compute = operator.compute

    def recording(self, arguments, tensors, options):
        launched.append((self.kernel, {name: x.data_ptr() for name, x in tensors.items()}))
        compute(self, arguments, tensors, options)

    monkeypatch.setattr(operator, "compute", recording)
    arguments = arguments_of("head_loss", device, torch.bfloat16)
    loss = ncp.head_loss(**arguments)
    (0.3 * loss).backward(retain_graph=True)
    ((kernel, views),) = launched
    assert kernel == "ncp-head-loss-backward"
    assert arguments["weight"].grad.data_ptr() == views["d_weight"]

    found = [loss, *(x.grad for x in leaves_of(arguments))]
    again = torch.autograd.grad(0.3 * loss, leaves_of(arguments))
    expected = results_of(ncp_operations.head_loss, arguments)
    torch.testing.assert_close(found, expected, rtol=0.03, atol=0.003)
    torch.testing.assert_close(again, expected[1:], rtol=0.03, atol=0.003)
    with torch.no_grad():
        torch.testing.assert_close(ncp.head_loss(**arguments), loss)
    assert launched[-1][0] == "ncp-head-loss"


@on_each_device
def test_a_loss_scale_reaches_the_heads_gradients_before_fp16_loses_them(device):
    arguments = arguments_of("head_loss", device, torch.float16)
    arguments["weight"].data.mul_(2**-22)
    found, expected = (
        torch.autograd.grad(head(**arguments) * 2**14, arguments["hidden"])[0]
        for head in (ncp.head_loss, ncp_operations.head_loss)
    )
    assert (found - expected).float().norm() < 0.01 * expected.float().norm()


@on_each_device
def test_cross_entropys_row_sums_give_the_same_gradient(device):
    arguments = arguments_of("cross_entropy", device)
    arguments["labels"][3] = -100
    torch.testing.assert_close(
        results_of(ncp.cross_entropy, arguments),
        results_of(ncp_operations.cross_entropy, arguments),
    )


@on_each_device
@pytest.mark.parametrize("shape", [(), (7,), (2, 3, 5)])
def test_adamw_steps_a_parameter_of_any_shape(shape, device):
    ours = torch.nn.Parameter(torch.randn(shape, device=device))
    theirs = torch.nn.Parameter(ours.detach().clone())
    optimizer = torch.optim.AdamW([theirs], 0.1, (0.9, 0.95), weight_decay=0.1)
    mean, square = torch.zeros_like(ours), torch.zeros_like(ours)
    for step in (1, 2):
        theirs.grad = torch.randn(shape, device=device)
        optimizer.step()
        ncp.adamw(ours, theirs.grad, mean, square, 0.1, step)
    torch.testing.assert_close(ours, theirs)


class RecordsOperators(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "assay":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


# One for each way in which the operators differ: a size that is given or read, a list of tensors,
# a second output, an integer output, and tensors updated in place.
@on_each_device
@pytest.mark.parametrize("name", ["pool", "shift", "crc", "cross_entropy", "assign", "adamw"])
def test_passes_opcheck(name, device):
    arguments = arguments_of(name, device)
    if name == "shift":
        del arguments["rows"]
    with RecordsOperators() as recorded:
        getattr(ncp, name)(**arguments)
    ((operator, values),) = recorded.calls
    if name == "adamw":
        values = [x.detach() if torch.is_tensor(x) else x for x in values]
    torch.library.opcheck(operator, tuple(values))


def every_operator(cases):
    return [getattr(ncp, name)(**arguments) for name, arguments in cases.items()]


def everything(run, cases):
    """Every output, gradient and updated tensor."""
    outputs = [x for x in run(cases) if x is not None]
    leaves = [x for name in DIFFERENTIABLE for x in leaves_of(cases[name])]
    total = sum(x.float().sin().sum() for x in outputs)
    gradients = torch.autograd.grad(total, leaves, allow_unused=True, materialize_grads=True)
    return [*outputs, *gradients, cases["muon"]["weight"], cases["adamw"]["weight"]]


def all_cases(device):
    return {name: arguments_of(name, device, torch.bfloat16) for name in ncp.__all__}


@on_each_device
def test_compiles_into_one_graph_with_the_same_results(device):
    # Inductor would spend half a minute on a CPU compiling what lies between the operators.
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(every_operator, fullgraph=True, backend=backend)
    torch.testing.assert_close(
        everything(compiled, all_cases(device)), everything(every_operator, all_cases(device))
    )


@NO_GPU
def test_replays_from_a_cuda_graph():
    cases, twins = all_cases("cuda"), all_cases("cuda")
    everything(every_operator, all_cases("cuda"))  # cuBLAS cannot start within a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = everything(every_operator, cases)
    for arguments in (*cases.values(), *twins.values()):
        leaves_of(arguments)[0].data.mul_(1.5)
    graph.replay()
    torch.testing.assert_close(captured, everything(every_operator, twins), rtol=0, atol=0)


@NO_GPU
def test_an_unchecked_label_outside_the_vocabulary_gives_nan():
    arguments = arguments_of("cross_entropy", "cuda")
    arguments["labels"][3] = V
    assert ncp.cross_entropy(**arguments, check_values=False).isnan()


zeros = torch.zeros
whole = partial(torch.full, dtype=torch.int64)


@on_each_device
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("cross_entropy", {"labels": whole([T], V)}, r"labels\[0\] is 21, outside the vocabulary"),
        ("head_loss", {"labels": whole([T], -1)}, "outside the vocabulary of 21"),
        ("vq_loss", {"index": whole([M, 2], 5)}, "index holds 5, but there are 5 codewords"),
        ("concept_loss", {"segments": 3}, "the 3 segments do not divide the width of 16"),
        ("assign", {"codebook": zeros(3, 5, 5)}, "the 3 segments do not divide the width of 16"),
        ("assign", {"codebook": zeros(2, 5, 4)}, "2 segments of 4 channels, but the width is 16"),
        ("concept_loss", {"normalization": "mean"}, "normalization is 'mean'"),
        ("pool", {"span": 0}, "span is 0, but must be at least 1"),
        ("pool", {"rows": 4}, "14 tokens make at most 3 concepts"),
        ("pool", {"cu_seqlens": torch.tensor([0, 9, 5, T]), "rows": None}, "never fall"),
        ("shift", {"cu_seqlens": None}, "cu_seqlens is missing"),
        ("inject", {"predicted": zeros(2, D), "cu_seqlens": None}, "predicted has 2 rows"),
        ("inject", {"cu_seqlens": zeros(3)}, "cu_seqlens has type"),
        ("rms_norm", {"x": zeros(2, T, D)}, r"x has shape \[2, 14, 16\], but must be \[T, d\]"),
        ("rms_norm", {"weight": zeros(D).half()}, "weight has type torch.float16"),
        ("rms_norm", {"x": zeros(T, 0), "weight": zeros(0)}, "d must be at least 1"),
        ("swiglu", {"gate": zeros(T, D).double()}, "gate has type torch.float64"),
        ("irc", {"states": [zeros(T, D), zeros(T, D), zeros(T, 8)]}, "states2 has shape"),
        ("irc", {"states": [zeros(T, D)]}, r"w1 has shape \[3, 16\], but must be \[1, 16\]"),
        ("attn_res", {"sources": []}, "one or more tensors"),
        ("norm_rope", {"x": zeros(T, 2, 3), "weight": zeros(2, 3)}, "RoPE needs an even number"),
        ("muon", {"weight": zeros(5, D).bfloat16()}, "weight has type torch.bfloat16"),
        ("adamw", {"mean": zeros(D, 5)}, "mean has shape"),
    ],
)
def test_names_the_tensor_and_the_cause(name, change, message, device):
    moved = torch.utils._pytree.tree_map_only(torch.Tensor, lambda x: x.to(device), change)
    with pytest.raises(assay.InputError, match=message):
        getattr(ncp, name)(**arguments_of(name, device) | moved)


@on_each_device
def test_a_bound_on_the_heads_logits_keeps_the_results(device):
    arguments = arguments_of("head_loss", device)

    def results(**bound):
        loss = ncp.head_loss(**arguments, **bound)
        return loss, *torch.autograd.grad(loss, leaves_of(arguments))

    torch.testing.assert_close(results(logits_bytes=2000), results(), rtol=1e-3, atol=1e-3)
    with pytest.raises(assay.InputError, match="logits_bytes is 0"):
        results(logits_bytes=0)


@NO_GPU
def test_the_head_keeps_to_a_bound_on_its_logits():
    hidden, weight = (torch.randn(rows, 64, device="cuda").bfloat16() for rows in (4096, 50_000))
    labels, peaks = torch.zeros(4096, dtype=torch.int64, device="cuda"), []
    for bound in (None, 50_000_000):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        ncp.head_loss(hidden, weight, labels, logits_bytes=bound)
        peaks.append(torch.cuda.max_memory_allocated() - before)
    assert peaks[1] < 100_000_000 < 800_000_000 < peaks[0]
