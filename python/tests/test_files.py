"""Input files as other libraries write them."""

import json
import re
import zipfile
from pathlib import Path

import assay
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

KERNEL = "delta-prefill-cpu-recurrent"


def inputs(*batch):
    random = np.random.default_rng(0)
    return {
        "v": random.normal(size=(*batch, 5, 2, 3)),
        "q": random.normal(size=(*batch, 5, 1, 4)),
        "k": random.normal(size=(*batch, 5, 1, 4)) / 3,
        "g": -random.random((*batch, 5, 2)),
        "beta": random.random((*batch, 5, 2)),
    }


@pytest.fixture
def output_for(command):
    def run(path):
        done = command("reference", "delta.prefill", path, "-o", "out")
        assert done.returncode == 0, done.stderr
        return safetensors.numpy.load_file("out")["o"]

    return run


def true_output(arrays, **options):
    return assay.reference.run("delta.prefill", **arrays, **options)["o"]


@pytest.mark.parametrize(
    "name",
    [
        *("float64", "float32", "float16", "bfloat16", "bool"),
        *("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"),
        *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    ],
)
def test_every_real_type_of_the_safetensors_library_loads(name, output_for):
    tensors = {key: torch.from_numpy(array) for key, array in inputs().items()}
    tensors["v"] = (tensors["v"].abs() * 9).to(getattr(torch, name))
    safetensors.torch.save_file(tensors, "in", {"format": "pt"})
    expected = true_output({key: tensor.double() for key, tensor in tensors.items()})
    np.testing.assert_array_equal(output_for("in"), expected)
    assert assay.check(KERNEL, inputs="in")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_loads_in_any_byte_and_axis_order(save, output_for, command):
    arrays = inputs()
    stored = {
        **arrays,
        "q": np.asfortranarray(arrays["q"]),
        "k": arrays["k"].astype(">f8"),
        "v": arrays["v"].astype(np.longdouble),
    }
    save("in.npz", **stored, cu_seqlens=np.uint16([0, 2, 5]), scale=2, options='{"l2norm": true}')
    expected = true_output(arrays, cu_seqlens=[0, 2, 5], scale=2, l2norm=True)
    np.testing.assert_array_equal(output_for("in.npz"), expected)
    assert assay.check(KERNEL, inputs=Path("in.npz"))
    assert command("check", KERNEL, "--inputs=in.npz").returncode == 0


@pytest.mark.parametrize(
    ("metadata", "options"),
    [
        ({"l2norm": "true", "format": "pt"}, {"l2norm": True}),
        ({"use_qk_l2norm_in_kernel": "True", "Scale": "2"}, {"l2norm": True, "scale": 2}),
        ({"scale": "0.25", "options": '{"l2norm": true}'}, {"l2norm": True, "scale": 0.25}),
    ],
)
def test_an_option_at_the_top_of_the_metadata_is_honoured(metadata, options, output_for):
    safetensors.numpy.save_file(inputs(), "in", metadata)
    np.savez("in.npz", **inputs(), **metadata)
    for path in ("in", "in.npz"):
        np.testing.assert_array_equal(output_for(path), true_output(inputs(), **options))
    assert assay.check(KERNEL, inputs="in", domain={"l2norm": True})


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"l2norm": "yes"}, "l2norm must be true or false"),
        ({"l2norm": "true", "options": '{"l2norm": false}'}, "l2norm as both false and true"),
        ({"cu_seqlens": "[0, 2, 5]"}, "cu_seqlens must be a tensor"),
    ],
)
def test_metadata_that_cannot_be_honoured_is_refused(metadata, cause):
    safetensors.numpy.save_file(inputs(), "in", metadata)
    with pytest.raises(assay.InputError, match=f"^in: .*{cause}"):
        assay.check(KERNEL, inputs="in")


def test_other_metadata_is_named_and_harmless(capfd):
    safetensors.numpy.save_file(inputs(), "in", {"format": "pt", "dtype": "x", "head_first": "1"})
    assert assay.check(KERNEL, inputs="in")
    assert re.findall(r"metadata '(\w+)' is ignored", capfd.readouterr().err) == [
        "dtype",
        "head_first",
    ]


def test_a_capture_takes_no_option_at_the_top(command):
    metadata = {"format": "assay-capture", "version": "1", "op": "delta.prefill", "l2norm": "true"}
    tensors = {f"call0/{name}": x.astype("float32") for name, x in inputs().items()}
    safetensors.numpy.save_file(tensors, "in", metadata | {"contents": '{"options": [{}]}'})
    for words in (["check", KERNEL, "--inputs"], ["drift"]):
        run = command(*words, "in")
        assert run.returncode == 2
        assert "in: its metadata has l2norm=true" in run.stderr


def test_two_opaque_bytes_are_bfloat16(output_for):
    v = torch.from_numpy(inputs()["v"]).bfloat16()
    np.savez("in.npz", **{**inputs(), "v": v.view(torch.int16).numpy().view("V2")})
    np.testing.assert_array_equal(output_for("in.npz"), true_output({**inputs(), "v": v}))


def test_the_reference_takes_a_loaded_archive():
    np.savez("in.npz", **inputs(), scale=0.25)
    np.testing.assert_array_equal(true_output(np.load("in.npz")), true_output(inputs(), scale=0.25))


def test_a_batch_under_other_names_is_so_many_sequences(output_for):
    arrays = inputs(3)
    names = {"q": "query", "k": "K", "v": "value", "g": "log_decay", "beta": "beta"}
    np.savez("in.npz", **{names[key]: array for key, array in arrays.items()}, out=np.zeros(1))
    each = [true_output({key: array[i] for key, array in arrays.items()}) for i in range(3)]
    np.testing.assert_array_equal(output_for("in.npz"), np.concatenate(each))
    assert assay.check(KERNEL, inputs="in.npz", domain={"packed": False})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"beta": np.ones((4, 2))}, r"^in.npz: beta has shape \[4, 2\]"),
        ({"v": np.ones((5, 2, 3), complex)}, "array v: assay does not read the type complex128"),
        ({"cu_seqlens": np.uint64([0, 2**63])}, "array cu_seqlens: 9223372036854775808 does not"),
        ({"v": np.array([{}])}, "array v: it holds pickled objects"),
        ({"v": np.ones((1,) * 9)}, "array v: it has 9 axes, and the limit is 8"),
        ({"alpha": np.ones((5, 2))}, "alpha is ambiguous: save the natural logarithm"),
        ({"query": np.ones(1)}, "q and query both stand for q"),
        ({"q": np.ones((2, 5, 1, 4))}, "batch axis of q"),
    ],
)
def test_a_bad_archive_is_named_with_the_cause(change, cause):
    np.savez("in.npz", **{**inputs(), **change})
    with pytest.raises(assay.InputError, match=cause):
        assay.check(KERNEL, inputs="in.npz")


def test_an_archive_is_refused_before_its_arrays_are_allocated(command):
    with zipfile.ZipFile("in.npz", "w") as archive, archive.open("q.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
        np.lib.format.write_array_header_1_0(member, header)
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:-9])
    for path, cause in [("in.npz", "array q: truncated"), ("cut.npz", "cannot read cut.npz")]:
        run = command("check", KERNEL, "--inputs", path)
        assert run.returncode == 2
        assert cause in run.stderr


def test_a_declaration_loads_as_windows_saves_it(command):
    text = json.dumps({"precision": "split"}, indent=2)
    Path("kernel.json").write_text(text, "utf-8-sig", newline="\r\n")
    command("golden", "verify", KERNEL, "--declaration", "kernel.json", "--json", "report")
    assert json.loads(Path("report").read_text())["reports"][0]["precision"] == "split"
