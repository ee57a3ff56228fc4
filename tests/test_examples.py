"""The examples and the docs do what they say. See `tests.claims` for how a claim is written."""

import inspect
import os
import re
import runpy
from pathlib import Path

import pytest

import neurodiverse as nd
from tests.claims import false_claims, has_code, holds

pytestmark = pytest.mark.usefixtures("registries")

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}

# What each script prints, followed by the names of the files that it writes.
EXAMPLES = {
    "cluster.py": "<Result: error below 0.3 after 3 generations; ...>",
    "continue_saved.py": "... of above 0.1. ... began at above 0.1, ... below 0.1. small.json",
    "control.py": "Mean reward on new episodes: above 100 of 200 ... previous(h) ... policy.c",
    "formula.py": "... The law: m/sqrt(1 - v**2/c**2) formula.png",
    "game.py": "... survives above 300 of 400 frames.",
    "lander.py": "Mean reward on new episodes: above 190 ... action = ... lander.png",
    "objective.py": "discomfort below 4, energy above 9 ... discomfort above 15, energy below 4",
    "own_function.py": "Likeliest outputs: [... 'staircase' ...] ... rint(...)",
    "self_play.py": "... the winning move on 15 of 15 piles.",
    "signature.py": "... likeliest identity(manhattan) ... test error: below 0.05 signature.png",
    "stock_deap.py": "nd.evolve: error below 0.2 ... eaMuPlusLambda: error below 0.8 ...",
    "table.py": "test accuracy: above 0.95 customer unused ... spend number importance above 0.3",
    "xor.py": "... [[below 0.03], [about 1], [about 1], [below 0.03]]",
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_gives_its_result(script, tmp_path, monkeypatch, capsys):
    if script.name == "lander.py":
        if not os.environ.get("NEURODIVERSE_SLOW_EXAMPLES"):
            pytest.skip("Set NEURODIVERSE_SLOW_EXAMPLES=1 to run it.")
        pytest.importorskip("Box2D")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    output = " ".join([capsys.readouterr().out, *sorted(path.name for path in tmp_path.iterdir())])
    assert holds(EXAMPLES[script.name], output), output


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if has_code(page)])
def test_a_page_prints_what_it_claims(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "import onnxruntime" in PAGES[name]:
        pytest.importorskip("onnxruntime")
    assert false_claims(PAGES[name], name) == []


@pytest.mark.parametrize(
    ("claim", "right", "wrong"),
    [
        ("True", "True", "False"),
        ("True", "True\n", "True\nFalse"),
        ("280,000", "[[280000.]]", "[[280001.]]"),
        ("about 280,000", "300000", "320000"),
        ("about -1, about 2", "[-0.99  2.05]", "[0.99  2.05]"),
        ("below 0.1", "1e-05", "0.1"),
        ("below 0.1", "-3", "nan"),
        ("above 0.9", "0.95", "0.5"),
        ("h1 = sin(...) y = ...", "h1 = sin(2*x0)\ny = h1", "h1 = sinh(2*x0)\ny = h1"),
        ("... 3 ...", "1 3", ""),
    ],
)
def test_a_claim_tells_right_from_wrong(claim, right, wrong):
    assert holds(claim, right)
    assert not holds(claim, wrong)


@pytest.mark.parametrize(
    ("code", "output_block", "complaint"),
    [
        ("print(1 == 2)  # True", "", "page:2: claims 'True', prints 'False"),
        ("print(1)", "", "claims nothing"),
        ("print(1)  # ...", "", "claims '...'"),
        ("import sys; sys.stdout.write('1')", "", "claims nothing"),
        ("if False: print(1)  # 1", "", "prints ''"),
        ("for i in (1, 2): print(i)  # 1", "", "claims '1'"),
        ("print(1)\nprint(2)", "```text\n1\n3\n```", "claims '1"),
        ("print(1)", "Prose.\n```text\n1\n```", "claims nothing"),
    ],
)
def test_a_false_or_missing_claim_is_reported(code, output_block, complaint):
    (report,) = false_claims(f"```python\n{code}\n```\n\n{output_block}")
    assert complaint in report


def links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    return {(page.parent / target).resolve() for target in targets}


def test_the_reference_has_every_public_name_once():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^::: neurodiverse\.(\w+)$", reference, re.M)) == sorted(nd.__all__)


def test_public_signatures_can_be_inspected():
    # This evaluates annotations, so a name that only type checkers import must be quoted.
    public = [getattr(nd, name) for name in nd.__all__]
    classes = filter(inspect.isclass, public)
    members = [member for one in classes for member in vars(one).values()]
    assert all(map(inspect.signature, filter(inspect.isfunction, public + members)))


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    linked = links(ROOT / "README.md")
    assert set(ROOT.glob("docs/*.md")) <= linked
    assert [path for path in linked if not path.exists()] == []


def test_every_example_is_listed():
    assert links(ROOT / "docs/examples.md") == set(ROOT.glob("examples/*.py"))
