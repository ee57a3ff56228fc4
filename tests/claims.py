"""Running a page's Python blocks, and checking what they print against what they claim.

Every ``print`` makes a claim: a comment at the end of the call, or else a ``text`` block right
after its own block, which then stands for all the prints there that have no comment.

=============  =========================================================
in a claim     matches
=============  =========================================================
about 280,000  a number within 10% of that
below 0.1      a smaller number; ``above`` is the reverse
...            anything
the rest       itself, apart from spaces, commas, quotes and brackets
=============  =========================================================

Rounding sends a seeded run another way on another processor, so try a claim on several seeds.
"""

import ast
import io
import math
import operator
import re
import sys
import tokenize
from collections import defaultdict
from contextlib import redirect_stdout
from functools import partial

_BLOCK = re.compile(r"```py(?:thon)?\n(.*?)```\n*(?:```text\n(.*?)```)?", re.DOTALL)
_NUMBER = r"-?\d+(?:,\d{3})*(?:\.(?!\.)\d*)?(?:e[-+]?\d+)?"
_TOKEN = re.compile(rf"(?:(about|below|above) )?({_NUMBER})|(\.\.\.|\w+|[^\s,'\"()\[\]])")
_RELATIONS = {
    "": operator.eq,
    "about": partial(math.isclose, rel_tol=0.1),
    "below": operator.lt,
    "above": operator.gt,
}


def has_code(page):
    return bool(_BLOCK.search(page))


def false_claims(page, name="page"):
    """Run a page's blocks in one namespace, and describe each claim that is false or missing."""
    return [
        f"{name}:{line}: {f'claims {claim!r}' if claim else 'claims nothing'}, prints {output!r}"
        for line, claim, output in _claims_and_outputs(page, name)
        if not holds(claim, output)
    ]


def holds(claim, output):
    """Tell whether some output is as claimed. A claim that anything would satisfy does not hold."""
    expected, found = _tokens(claim), _tokens(output)
    if all(value == "..." for _, value in expected):
        return False
    ends = {0}  # how many of the found tokens the claim so far can account for
    for relation, value in expected:
        if value == "...":
            ends = set(range(min(ends, default=len(found) + 1), len(found) + 1))
        else:
            ends = {i + 1 for i in ends if i < len(found) and _fits(found[i][1], relation, value)}
    return len(found) in ends


def _tokens(text):
    return [
        (relation, word or float(number.replace(",", "")))
        for relation, number, word in _TOKEN.findall(text)
    ]


def _fits(found, relation, expected):
    return type(found) is type(expected) and _RELATIONS[relation](found, expected)


def _claims_and_outputs(page, name):
    printed = defaultdict(io.StringIO)  # by the line on which the call starts

    def record(*values, **options):
        print(*values, **options, file=printed[sys._getframe(1).f_lineno])

    namespace = {"__name__": "docs", "print": record}
    for block in _BLOCK.finditer(page):
        first_line = page.count("\n", 0, block.start(1))
        code = "\n" * first_line + block[1]  # so that a traceback names the page's own lines
        with redirect_stdout(io.StringIO()) as rest:
            exec(compile(code, name, "exec"), namespace)
        for line, comment in _prints(code):
            output = printed.pop(line, io.StringIO()).getvalue()
            if comment:
                yield line, comment, output
            else:
                rest.write(output)
        # What is left came from a function that an earlier block defined.
        rest.writelines(printed.pop(line).getvalue() for line in list(printed))
        if rest.getvalue() or block[2]:
            yield first_line, block[2] or "", rest.getvalue()


def _prints(code):
    """Return the first line of each call of print, and the comment on its last."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    return sorted(
        (node.lineno, comments.get(node.end_lineno, ""))
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print"
    )
