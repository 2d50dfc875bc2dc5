"""An executed notebook as one HTML file that needs no network and no JavaScript."""

import html
import re
from importlib import resources
from typing import Any

import latex2mathml.converter
import mistune
import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from kikime.core.text import masked

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def highlighted(code: str, language: str) -> str:
    """Code with its colours inline."""
    return str(pygments.highlight(code, get_lexer_by_name(language), HtmlFormatter(noclasses=True, nobackground=True)))


def prose(text: str) -> str:
    """Markdown, with its maths, as HTML."""
    markdown: Any = mistune.create_markdown(plugins=["math", "table"])
    convert = latex2mathml.converter.convert
    markdown.renderer.register("inline_math", lambda _, latex: convert(latex))
    markdown.renderer.register(
        "block_math", lambda _, latex: f'<div class="scroll">{convert(latex, display="block")}</div>'
    )
    return str(markdown(text))


def _output(output: Any) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    return f"<pre>{html.escape(output.get('text') or data.get('text/plain', ''))}</pre>"


def _folded(title: str, code: str) -> str:
    return f"<details><summary>{title}</summary>{highlighted(code, 'python')}</details>"


def _style() -> str:
    """A table that is too wide has each row's cells flow, under headings of their own."""
    page, stacked = (
        resources.files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "stacked.css")
    )
    return f"{page}.stacked {{{stacked}}} @media screen and (max-width: 44rem) {{.stacked-on-phones {{{stacked}}}}}"


def render(notebook: Any) -> str:
    """Cells tagged "setup" move to the end, so that the page opens with the answer; "guide" cells are left out."""
    body, setup = [], []
    for cell in notebook.cells:
        tags = set(cell.metadata.get("tags", []))
        if "guide" in tags:
            continue
        if cell.cell_type == "markdown":
            body.append(prose(cell.source))
            continue
        shown = "".join(map(_output, cell.outputs))
        if tags & {"setup", "parameters", "injected-parameters"}:
            setup.append(cell.source)
            body.append(shown)
        elif shown:
            body += [shown, _folded("Code", cell.source)]
    body.append(_folded("Parameters and set-up code", masked("\n\n".join(setup))))
    title = re.search(r"<h1[^>]*>(.*?)</h1>", "".join(body), re.DOTALL)
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{title[1] if title else 'kikime'}</title><style>{_style()}</style></head>\n"
        f"<body><main>{'\n'.join(body)}</main></body></html>\n"
    )
