import re
import runpy
import shlex
from pathlib import Path

import pytest

from hueproof.cli import main
from hueproof.color import ACTIONS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [x for x in PAGES if x.parent.name == "guides" or x.stem in ("architecture", "layers")],
    ids=lambda x: x.stem,
)
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    known, names = dict(ACTIONS), {}
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert blocks
    try:
        for language, code in blocks:
            if language == "python":
                exec(compile(code, str(page), "exec"), names)
            for line in code.splitlines() if language == "sh" else ():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "hueproof"
                main(arguments)
    finally:
        ACTIONS.clear()
        ACTIONS.update(known)


def test_the_api_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs" / "write_api.py"))["reference"]() == (ROOT / "docs" / "api.md").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings], anchor
