"""A check as pytest tests, one for each family and seed. pytest loads this module by itself."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import pytest

from assay._check import Kernel, PathLike, Report
from assay._native import InputError

__all__ = ["kernel_test"]


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("assay").addoption
    add(
        "--assay-seed",
        type=int,
        action="append",
        help="in place of the tests' own. May be repeated",
    )
    add("--assay-seconds", type=float, help="draw cases for so long in each test")
    add("--assay-failures", default="failures", help="where failing cases are saved")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "assay: a test that assay.kernel_test made")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("assay")
    if marker is not None and "seeds" in marker.kwargs:
        seeds = metafunc.config.getoption("assay_seed") or marker.kwargs["seeds"]
        metafunc.parametrize("seed", seeds, ids="seed{}".format)


def _declines_most(report: Report) -> bool:
    declines = report.details["extent"]["declines"]
    return bool(2 * declines["declined"] > declines["offered"])


def _conclude(report: Report, strict: bool, whole: Callable[[], Report]) -> None:
    """`whole` checks all of the test's families together."""
    __tracebackhide__ = True
    if report.status == "failed":
        pytest.fail(str(report), pytrace=False)
    if reasons := [known["reason"] for known in report.details["known"] if known["cases"]]:
        pytest.xfail("; ".join(reasons))
    if report.passed:
        return
    (family,) = report.details["families"]
    if (strict and family["applies"]) or not report.details["complete"]:
        pytest.fail(str(report), pytrace=False)
    # A kernel may decline one family. Skipping each in turn would let it decline them all.
    if _declines_most(report) and _declines_most(whole()):
        pytest.fail(str(whole()), pytrace=False)
    pytest.skip(family["reason"] or "no conclusive case ran")


def kernel_test(
    kernel: Callable[..., Any] | PathLike,
    *,
    families: Sequence[str] = (),
    seeds: Sequence[int] = (0,),
    known: Mapping[str, str] | None = None,
    huge: bool = False,
    strict: bool = False,
    **declaration: Any,
) -> Callable[..., None]:
    """Returns a test function, to be given a name that pytest collects.

        test_norm = assay.kernel_test(my_norm, reference=plain, example=make_inputs)
        test_prefill = assay.kernel_test(my_kernel, like="fla")

    The arguments are those of `assay.check`. A family outside the kernel's domain is skipped. So is
    one with no conclusive case, unless `strict` or the kernel declines most of its domain. A known
    failure is an xfail, and fails once it has gone.
    """
    loaded = Kernel(kernel, declaration)
    own = loaded.families()
    chosen = [families] if isinstance(families, str) else list(families) or own
    if unknown := [name for name in chosen if name not in own]:
        raise InputError(f"there is no family '{unknown[0]}': `assay list OP` shows them")

    @cache
    def whole() -> Report:
        settings = {"seed": 0, "huge": huge, "strict": False, "failures": ""}
        return loaded.check(settings, chosen, known=known or {}, warm_up=False)

    @pytest.mark.assay(seeds=list(seeds))
    @pytest.mark.parametrize("family", chosen)
    def test(family: str, seed: int, request: pytest.FixtureRequest) -> None:
        __tracebackhide__ = True
        settings = {
            "seed": seed,
            "seconds": request.config.getoption("assay_seconds"),
            "huge": huge,
            "strict": strict,
            "failures": request.config.getoption("assay_failures"),
        }
        # Starting processes to compile variants would cost each test more than it saves.
        report = loaded.check(settings, [family], known=known or {}, warm_up=False)
        for failure in report.failures:
            if failure.file:
                request.node.user_properties.append(("assay_case", failure.file))
        _conclude(report, strict, whole)

    return test
