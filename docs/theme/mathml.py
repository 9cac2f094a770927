"""A MkDocs hook that turns TeX into MathML, which browsers show with no script and no web font."""

import html
import re
from typing import Any

from latex2mathml.converter import convert

# What pymdownx.arithmatex makes of $...$ and $$...$$.
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def _as_mathml(found: re.Match[str]) -> str:
    tag, tex = found.groups()
    formula = convert(html.unescape(tex), display="block" if tag == "div" else "inline")
    return f'<{tag} class="formula">{formula}</{tag}>'


def on_page_content(content: str, **_: Any) -> str:
    return _FORMULA.sub(_as_mathml, content)
