"""docs/operations.md says what `assay list` does."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def listed(command):
    """Each operation's summary, and its presets."""
    pattern = r"^(\S+): (.*)\n(?:  .*\n)*?  presets\n((?:    .*\n)*)"
    return {
        name: (summary, re.findall(r"^    (\S+)", presets, re.MULTILINE))
        for name, summary, presets in re.findall(
            pattern, command("list", "-v").stdout, re.MULTILINE
        )
    }


def test_the_page_has_each_operation_with_its_backward_and_its_presets(command):
    operations = listed(command)
    backward = {
        summary.removeprefix("the gradients of "): name
        for name, (summary, _) in operations.items()
        if name.endswith("backward")
    }
    rows = [
        "| `{}` | {} | {} | {} |".format(
            name,
            summary,
            f"`{backward[name]}`" if name in backward else "–",
            ", ".join(f"`{preset}`" for preset in presets) or "–",
        )
        for name, (summary, presets) in operations.items()
        if name not in backward.values()
    ]
    assert len(rows) + len(backward) == len(re.findall(r"^\S", command("list", "-v").stdout, re.M))
    page = (DOCS / "operations.md").read_text()
    assert re.findall(r"^\| `.*", page, re.MULTILINE) == rows, "\n".join(rows)
