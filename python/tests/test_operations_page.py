"""docs/operations.md says what `assay list` does."""

import runpy

from pages import ROOT, text_of


def test_the_page_is_what_the_descriptions_give():
    page = runpy.run_path(str(ROOT / "ci/operations_page.py"))["page"]()
    assert (
        "| `ncp.swiglu`† | SiLU of the gate, times the other half | `gate[T,d]`, `up[T,d]` |"
        in page
    )
    assert text_of("operations") == page, "run ci/operations_page.py"
