import re
import runpy
from pathlib import Path

import pytest

import neurodiverse as nd

pytestmark = pytest.mark.usefixtures("registries")

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_blocks(page):
    return re.findall(r"```py(?:thon)?\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", list(filter(code_blocks, PAGES)), ids=lambda path: path.name)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(code_blocks(page))
    if "import onnxruntime" in code:
        pytest.importorskip("onnxruntime")
    exec(code, {"__name__": "docs"})
    assert capsys.readouterr().out


def links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    return {(page.parent / target).resolve() for target in targets}


def test_the_reference_has_every_public_name_once():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^::: neurodiverse\.(\w+)$", reference, re.M)) == sorted(nd.__all__)


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    linked = links(ROOT / "README.md")
    assert set(ROOT.glob("docs/*.md")) <= linked
    assert [path for path in linked if not path.exists()] == []


def test_every_example_is_listed():
    assert links(ROOT / "docs/examples.md") == set(ROOT.glob("examples/*.py"))
