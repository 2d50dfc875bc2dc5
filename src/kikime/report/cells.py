"""What the notebooks call to take their parameters and to show results. All text is escaped."""

import ast
import base64
import html
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from kikime.core.bundled import bundled
from kikime.core.errors import InputError, suggestion
from kikime.core.result import BayesianStudy, Result, Study
from kikime.core.stan.runner import StanFailed
from kikime.core.writing import markup
from kikime.report import page


@dataclass(frozen=True)
class Shown:
    """A piece of HTML that a notebook displays. A `verdict` goes into the output's metadata, for the command."""

    html: str
    verdict: dict[str, Any] | None = None

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        return {"text/html": self.html}, {"kikime": self.verdict} if self.verdict else {}

    def __repr__(self) -> str:
        return "<HTML>"


type Part = Shown | str | pd.DataFrame | Result | Figure | tuple[str, ...] | None


def options(namespace: Mapping[str, Any], fit: Callable[..., Any], also: Iterable[str]) -> dict[str, Any]:
    """The notebook's parameters that `fit` takes. Refuses a misspelt one, about which papermill would only warn."""
    keywords = [name for name in inspect.signature(fit).parameters if name != "data"]
    known = ["data", *keywords, *also]
    history = namespace.get("In", [])
    declared = max((at for at, cell in enumerate(history) if cell.startswith("# Parameters:")), default=len(history))
    for cell in history[declared:]:
        for node in ast.walk(ast.parse(cell)) if cell.startswith("# Parameters") else ():
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id not in known:
                raise InputError(f"This notebook has no parameter {node.id!r}. {suggestion(node.id, known)}")
    return {name: namespace[name] for name in keywords if name in namespace}


def opening(result: Study, decision: str | None = None) -> Shown:
    """The first screen: the question, the data, the answer, the decision, one chart, and whether to trust it."""
    parts = [
        markup.element("h1", result.question),
        markup.element("p", ("SIMULATED data. " if result.simulated else "") + result.scope, "scope"),
        markup.element("p", result.headline, "headline" if result.reliable else "headline unreliable"),
    ]
    if result.reliable:
        parts += [markup.element("p", f"What to do: {decision or result.decision}"), _chart(result.plot())]
    parts.append(markup.element("p", f"Can you trust it? {result.trust}", "trust"))
    verdict = {"text": f"{result.headline}\n{result.trust}", "reliable": result.reliable}
    return Shown("".join(parts), verdict)


def _chart(figure: Any) -> str:
    """A picture that a narrow screen swaps for one of its own."""
    alt, wide = html.escape(repr(figure)), _address(figure)
    figure.narrow()
    source = f'<source media="screen and (max-width: 44rem)" srcset="{_address(figure)}">'
    return f'<picture>{source}<img style="max-width:100%" alt="{alt}" src="{wide}"></picture>'


def _address(figure: Any) -> str:
    return f"data:image/png;base64,{base64.b64encode(figure._repr_png_()).decode()}"


def show(*parts: Part) -> Shown:
    """Sentences, lists of sentences, tables, figures, and side results with their chart, one after another."""
    return Shown("".join(_as_html(part) for part in parts if part is not None))


def _as_html(part: Part) -> str:
    match part:
        case Shown():
            return part.html
        case str():
            return markup.element("p", part)
        case tuple():
            return f"<ul>{''.join(markup.element('li', sentence) for sentence in part)}</ul>" * bool(part)
        case Result():
            return markup.element("p", part.with_warnings) + _chart(part.plot())
        case pd.DataFrame():
            return markup.table(part)
    return _chart(part)


def prose(markdown: str) -> Shown:
    """The notebook's own words, for a part that does not apply to every file. Never users' text: it is not escaped."""
    return Shown(page.prose(inspect.cleandoc(markdown)))


def if_possible(extra: Callable[[], Any]) -> Shown:
    """A side analysis, as one part or a tuple of them; or the reason why this data cannot support it."""
    try:
        found = extra()
    except InputError as error:
        return show(f"Not run. {error}")
    return show(*found) if isinstance(found, tuple) else show(found)


def beside_stan(fast: BayesianStudy, refit: Callable[[], BayesianStudy]) -> Shown:
    """The same fit by Stan, and how far the two are apart."""
    try:
        found = {"fast": fast.summary(), "Stan": refit().summary()}
    except (InputError, StanFailed) as error:
        return show(f"Stan did not run. {str(error).splitlines()[0]}")
    gap = ((found["fast"]["mean"] - found["Stan"]["mean"]) / found["Stan"]["sd"]).abs().max()
    table = pd.DataFrame({f"{each}, {name}": found[name][each] for each in ("mean", "sd") for name in found})
    return show(f"Stan's means and the fast method's differ by at most {gap:.2f} posterior sds.", table)


def stan_program(name: str) -> Shown:
    """The Stan file itself, folded, so that the notebook never shows a stale copy."""
    code = page.highlighted(bundled("stan", f"{name}.stan").read_text(encoding="utf-8"), "stan")
    return Shown(f"<details><summary>stan/{name}.stan</summary>{code}</details>")
