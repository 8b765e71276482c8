"""The snippets of the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return (ROOT / ("README.md" if page == "README" else f"docs/{page}.md")).read_text()


def blocks(page, language):
    return [code for kind, code in FENCED.findall(text_of(page)) if kind == language]


def commands(page):
    """Its `assay` commands, fenced or indented, without the comment that may follow one."""
    prose = FENCED.sub("", text_of(page))
    indented = re.findall(r"^    (?:\$ )?(assay .*)", prose, re.MULTILINE)
    fenced = re.findall(r"^assay .*", "".join(blocks(page, "sh")), re.MULTILINE)
    return [re.split(r"  +", line)[0] for line in indented + fenced]
