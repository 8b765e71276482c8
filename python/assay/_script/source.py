"""The text of a script, from the recorded call."""

import os
import re
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from assay._script.recording import Call, NoScriptError, Subject

_TYPES = {"fp64": "float64", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}

_LEAVES = """
def leaves(x):
    if isinstance(x, dict):
        x = [x[key] for key in ([name for name in RETURNED if name in x] or sorted(x))]
    if isinstance(x, (list, tuple)):
        return [leaf for item in x for leaf in leaves(item)]
    return [] if x is None else [x]
"""
_STRIDED = {
    "torch": """
def strided(x, strides, offset):
    size = offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(x.shape, strides))
    gaps = x.new_full([size], torch.nan if x.is_floating_point() else 1)
    return gaps.as_strided(x.shape, strides, offset).copy_(x)
""",
    "numpy": """
def strided(x, strides, offset):
    size = offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(x.shape, strides))
    gaps = numpy.full(size, numpy.nan if x.dtype.kind == "f" else 1, x.dtype)[offset:]
    view = numpy.lib.stride_tricks.as_strided(gaps, x.shape, [n * x.itemsize for n in strides])
    view[...] = x
    return view
""",
}
_UP_TO_THE_CHECK = """\
# The kernel's file also calls assay, so it runs with a mock in assay's place, up to its check.
sys.modules["assay"] = Mock(**{{"check.side_effect": SystemExit}})
FILE = HERE.parent / {file!r}
names = {{"__name__": FILE.stem, "__file__": str(FILE)}}
with suppress(SystemExit):
    exec(compile(FILE.read_bytes(), FILE, "exec"), names)
kernel = names[{name!r}]
"""
_ROWS = """\
errors = {{}}
for name in {names}:
    truth, allowed = saved["truth." + name], saved["allowed." + name]
    errors[name] = {wide}.reshape(truth.shape) - truth
    rms = (errors[name] ** 2).reshape((*allowed.shape, -1)).mean(-1) ** 0.5
    wrong = ~(rms <= allowed) & (allowed < float("inf"))
    assert not wrong.any(), f"{{name}} is off by {{rms[wrong][0]:g}}, over {{allowed[wrong][0]:g}}"
"""
_LINE = """\
rms = (errors[{name!r}].reshape(-1)[{first}:{end}:{stride}] ** 2).mean() ** 0.5
assert rms <= {allowed:.6g}, f"a line of {name} is off by {{rms:g}}, over {allowed:.6g}"
"""


def _address_of(subject: Subject) -> str:
    """A function of the main program has none for a worker, but a script can import its file."""
    main, name = sys.modules["__main__"], getattr(subject.function, "__name__", "")
    file = getattr(main, "__file__", "")
    is_in_main = getattr(main, name, None) is subject.function and file.endswith(".py")
    return subject.address or (f"{file}:{name}" if is_in_main else "")


def _only_checks_with_assay(file: Path) -> bool:
    """False too if its kernel may compute with assay."""
    text = file.read_bytes()
    computes = re.search(rb"assay(\.| import .*)(ops|reference|ncp)\b", text)
    return bool(re.search(rb"^(import .*|from )\bassay\b", text, re.MULTILINE)) and not computes


def _import_of(subject: Subject, folder: Path) -> str:
    source, _, name = _address_of(subject).rpartition(":")
    if not source:
        return "from your_module import kernel  # Edit this line: no module exports the function.\n"
    root, is_file = Path(), source.endswith(".py")
    if is_file:
        root, source = Path(source).parent, Path(source).stem
    text, top = "", source.partition(".")[0]
    way = os.path.relpath(root.resolve(), folder.resolve())
    if any((root / entry).exists() for entry in (top, f"{top}.py", f"{source}.py")):
        text = f"sys.path.insert(0, str(HERE.parent / {way!r}))\n"
    if is_file and name.isidentifier() and _only_checks_with_assay(root / f"{source}.py"):
        imports = "from contextlib import suppress\nfrom unittest.mock import Mock\n\n"
        return text + imports + _UP_TO_THE_CHECK.format(file=f"{way}/{source}.py", name=name)
    if all(part.isidentifier() for part in source.split(".")) and name.isidentifier():
        return f"{text}from {source} import {name} as kernel\n"
    return f"{text}import importlib\n\nkernel = importlib.import_module({source!r}).{name}\n"


def _input_of(subject: Subject, call: Call, case: Mapping[str, Any], name: str) -> str:
    text = f"saved[{name!r}]"
    if subject.arrays == "jax":
        dtype = case["inputs"][call.variables[name]]
        return f"jax.numpy.asarray({text}, {_TYPES.get(dtype, dtype)!r})"
    if name in call.layouts:
        text = "strided({}, {}, {})".format(text, *call.layouts[name])
    else:
        text += ".clone()" if subject.arrays == "torch" else ".copy()"
    return text + (".requires_grad_()" if name in call.gradients.values() else "")


def _type_checks(subject: Subject, call: Call, case: Mapping[str, Any]) -> str:
    text = ""
    for name, result in case["results"].items():
        types = {result["dtype"], *subject.operation.get("other_types", {}).get(name, ())}
        types |= {"fp32"} if subject.arrays == "numpy" and "bf16" in types else set()
        types |= {"int32"} if subject.arrays == "jax" and "int64" in types else set()
        if name not in call.converted and name not in call.gradients:
            spelt = sorted(_TYPES.get(dtype, dtype) for dtype in types)
            text += f"assert str(results[{name!r}].dtype).split('.')[-1] in {spelt}\n"
        if not subject.operation["like"]:
            text += f"assert list(results[{name!r}].shape) == {result['shape']}\n"
    return text


def _checks(subject: Subject, call: Call, case: Mapping[str, Any]) -> str:
    if case["check"] == "guard":
        changed = [name for name, of in call.variables.items() if of == case["tensor"]]
        if not changed:
            raise NoScriptError
        new, old = f"given[{changed[0]!r}]", f"saved[{changed[0]!r}]"
        return f"assert (({new} == {old}) | ({old} != {old})).all(), 'it changed its input'\n"
    if case["check"] != "verdict":
        return _type_checks(subject, call, case)
    names = [name for name in case["results"] if f"truth.{name}" in call.tensors]
    wide = "numpy.asarray(results[name], 'float64')"
    if subject.arrays == "torch":
        wide = "torch.as_tensor(results[name]).detach().to(truth)"
    text = _ROWS.format(names=names, wide=wide)
    if line := case.get("line"):
        end = line["first"] + line["count"] * line["stride"]
        text += _LINE.format(name=case["tensor"], end=end, **line)
    return text


def _body(subject: Subject, call: Call, case: Mapping[str, Any]) -> str:
    device = ", 'cuda'" if subject.operation["device"] == "cuda" else ""
    text = f"saved = load_file(HERE.with_suffix('.tensors'){device})\ngiven = {{\n"
    text += "".join(f"    {x!r}: {_input_of(subject, call, case, x)},\n" for x in call.variables)
    text += "}\nreturned = kernel(\n" + "".join(f"    {x},\n" for x in call.arguments) + ")\n"
    in_place = "".join(f"{name!r}: given[{x!r}], " for name, x in call.in_place.items())
    text += "results = " + (f"{{{in_place}}} | " if in_place else "")
    text += "dict(zip(RETURNED, leaves(returned)))\n"
    if call.gradients:
        ends = [name for name in call.returned if f"upstream.{name}" in call.tensors]
        text += (
            f"ends = {{name: results[name] for name in {ends} if results[name].requires_grad}}\n"
            "d = [saved['upstream.' + name].to(x).reshape(x.shape) for name, x in ends.items()]\n"
            f"inputs = [given[name] for name in {list(call.gradients.values())}]\n"
            "found = torch.autograd.grad([*ends.values()], inputs, d, materialize_grads=True)\n"
            f"results.update(zip({list(call.gradients)}, found))\n"
        )
    return text + _checks(subject, call, case)


def source_of(subject: Subject, call: Call, case: Mapping[str, Any], path: Path) -> str:
    """Raises NoScriptError."""
    library = "torch" if subject.arrays == "torch" else "numpy"
    # A kernel's own error text is in the summary, so nothing of it may leave the comment.
    words = f"Exits with 1 while this fault is there: {case['summary']}"
    about = textwrap.wrap("".join(x if x.isprintable() else " " for x in words), 98, max_lines=6)
    imports = "".join(f"import {name}\n" for name in sorted({library, subject.arrays}))
    start = "test_kernel()\n"
    if case["check"] == "hang":
        start = f"import faulthandler\n\nfaulthandler.dump_traceback_later(600, exit=True)\n{start}"
    parts = [
        '"""A failure that assay found. Its tensors are in the file of this name beside it."""\n\n'
        + "".join(f"# {line}\n" for line in about)
        + f"import sys\nfrom pathlib import Path\n\n{imports}"
        + f"from safetensors.{library} import load_file\n\n"
        + f"HERE = Path(__file__)\nRETURNED = {call.returned}\n"
        + _import_of(subject, path.parent),
        _LEAVES,
        _STRIDED[library] if call.layouts else "",
        "def test_kernel():\n" + textwrap.indent(_body(subject, call, case), "    "),
        'if __name__ == "__main__":\n' + textwrap.indent(start, "    "),
    ]
    return "\n\n".join(part.lstrip("\n") for part in parts if part)
