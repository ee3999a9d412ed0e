"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from crosstrain.datasets import _digits, mnist

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text("utf-8"), flags=re.S)


@pytest.mark.parametrize("name", ["README.md", "docs/keras.md", "docs/saving.md"])
def test_the_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mnist, "load_data", _digits.load_data)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.S):
        exec(code, names)
    assert int(names["model"].optimizer.iterations) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(path), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in prose_of(PAGES[0])] == []
