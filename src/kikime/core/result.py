"""What every result has: a headline, checks, plots, tables and a file."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kikime.core.checks import Check, all_sound
from kikime.core.frozen import Frozen
from kikime.core.posterior import for_arviz, summarise
from kikime.core.writing import markup, saving
from kikime.core.writing.csv_output import write_csv
from kikime.core.writing.staging import whole_folder

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Frozen, ABC):
    """`notes` say what was read, what was left out and how the fit ran."""

    checks: tuple[Check, ...]
    notes: tuple[str, ...]

    @abstractmethod
    def _answer(self) -> str: ...

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The main estimates."""

    @abstractmethod
    def plot(self) -> "Figure":
        """The main figure, or another by `kind`."""

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def _every_check(self) -> tuple[Check, ...]:
        """The fit's own checks, and any that are too dear to run before they are asked for."""
        return self.checks

    @property
    def reliable(self) -> bool:
        """Whether the computation converged. If not, the numbers are not an answer."""
        return all_sound(self.checks)

    @property
    def headline(self) -> str:
        """The answer with its interval, or why there is none."""
        if self.reliable:
            return self._answer()
        reason = next(record.advice for record in self.checks if record.verdict == "fail")
        return f"No answer: the fit is unreliable. {reason}"

    @property
    def with_warnings(self) -> str:
        """The headline, and the advice of each check that warns."""
        return " ".join([self.headline, *(record.advice for record in self.checks if record.verdict == "warn")])

    @property
    def trust(self) -> str:
        """One line on whether to trust the answer, drawn from the checks."""
        if not self.reliable:
            return "Do not use these numbers: the fit did not converge."
        if warnings := [record.advice for record in self._every_check() if record.verdict == "warn"]:
            return "Use with care. " + " ".join(warnings)
        return f"The fit passed every check ({len(self._every_check())} in all)."

    def diagnostics(self) -> pd.DataFrame:
        """Every check: its name, value, verdict ("pass", "warn" or "fail") and advice."""
        return pd.DataFrame(list(self._every_check()))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result to one file, which `kikime.load` brings back."""
        saving.save(self, path)

    def export(self, folder: str | PathLike[str], **more: pd.DataFrame | str | None) -> None:
        """Write the saved result and its tables as CSV, with any further tables, or JSON text, named by keyword."""
        tables = {"summary": self.summary(), "diagnostics": self.diagnostics(), **self._tables(), **more}
        with whole_folder(folder) as scratch:
            self.save(scratch / "result.kikime")
            for name, table in tables.items():
                if isinstance(table, str):
                    (scratch / f"{name}.json").write_text(table, encoding="utf-8")
                elif table is not None:
                    write_csv(table, scratch / f"{name}.csv")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.headline}>"

    def _repr_html_(self) -> str:
        table = self.summary() if self.reliable else self.diagnostics()
        return markup.element("p", self.headline, "headline") + markup.table(table)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(Result):
    """A result that a report opens with. `truth` holds known values for rows of the summary, if data is simulated."""

    simulated: bool
    truth: dict[str, float]
    seed: int

    @property
    @abstractmethod
    def question(self) -> str:
        """The report's title."""

    @property
    @abstractmethod
    def scope(self) -> str:
        """The data, in a line."""

    @abstractmethod
    def _advice(self) -> str: ...

    @property
    def decision(self) -> str:
        """What the answer supports doing."""
        return self._advice() if self.reliable else "Decide nothing on this fit, as it gave no answer."

    def beside_truth(self) -> pd.DataFrame:
        """The summary, with a column of true values if the data is simulated."""
        summary = self.summary()
        return summary.assign(truth=pd.Series(self.truth, dtype=float)) if self.truth else summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BayesianStudy(Study):
    """A study whose summary comes from posterior draws. `method` is "stan" or "fast", whichever made them."""

    method: str

    @property
    @abstractmethod
    def samples(self) -> Mapping[str, np.ndarray]:
        """The draws of each summary row, chain after chain."""

    @property
    def draws(self) -> Any:
        """The posterior, as ArviZ reads it."""
        return for_arviz(self.samples)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The mean, the sd and the central interval of each quantity, in the user's units."""
        return summarise(self.samples, level)
