"""Keeping a user's text as text in the files that the study writes."""

import re


def for_spreadsheet(text: str) -> str:
    """Stop a spreadsheet from running a cell as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_markdown(text: str) -> str:
    """Stop Markdown from reading markup, links, HTML or mathematics in a line."""
    return re.sub(
        r"[\\`*_\[\]<>|$&~#]", lambda match: f"&#{ord(match[0])};", " ".join(text.split())
    )
