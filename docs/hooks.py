"""Bring the changelog and the examples into the site, so that links work there and in a clone."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add a page for the changelog, and one for each example."""
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changelog))
    for script in sorted(ROOT.glob("examples/*.py")):
        name = f"examples/{script.name}"
        page = f"# {name}\n\n```python\n{script.read_text(encoding='utf-8')}```\n"
        files.append(
            File.generated(config, f"{name}.md", content=page, inclusion=InclusionLevel.NOT_IN_NAV)
        )


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point the links that leave the docs folder at those pages."""
    markdown = re.sub(r"\]\(\.\./(examples/\w+\.py)\)", r"](\1.md)", markdown)
    return markdown.replace("](../CHANGELOG.md", "](CHANGELOG.md")
