"""Tables of estimates as a paper shows them: "mean [low, high]", in LaTeX or Markdown."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv._core import checks
from jaxsurv._core.labels import shown

_COUNTS = ("lives", "worlds")
_P_VALUES = {"p_value": "p", "p_adjusted": "Adjusted p"}
_TITLES = {"iqm": "IQM", "improvement": "P(higher)", "env": "World"}
_GREEK = {  # which pdfLaTeX does not know in text
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_LATEX = {
    **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # After the end of a row, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}


class Column(NamedTuple):
    title: str
    cells: list[str]
    is_text: bool


def format_table(table: pd.DataFrame, style: str = "latex", digits: int | None = None) -> str:
    r"""Write a table of estimates for a paper, with "mean [low, high]" in each cell.

    Labels are escaped, so they appear as they were typed. Counts of lives and standard deviations
    are left out. To choose or rename columns and rows, change the table first.

    Args:
        table: From `summarize` or `compare`.
        style: "latex", for the package booktabs, or "markdown".
        digits: After the decimal point. By default, enough for two digits of an interval's width.

    Returns:
        The text.

    >>> import pandas as pd
    >>> row = {"agent": "Q_1", "regret_mean": 4.26, "regret_low": 3.51, "regret_high": 5.08}
    >>> print(js.format_table(pd.DataFrame([row]), "markdown"))
    | Agent | Regret |
    |:--|--:|
    | Q\_1 | 4.3 [3.5, 5.1] |
    """
    checks.one_of("style", style, ("latex", "markdown"))
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"table must be from summarize or compare, got {type(table).__name__}")
    digits = None if digits is None else checks.integer("digits", digits, 0, 17)
    if any(table.index.names):
        table = table.reset_index()
    columns = list(_columns(table.rename(columns=str), digits))
    return _latex(columns) if style == "latex" else _markdown(columns)


def _columns(table: pd.DataFrame, digits: int | None) -> Iterator[Column]:
    stems = {
        name: "" if name == "difference" else name.removesuffix("_mean") + "_" for name in table
    }
    ends = {name: [f"{stem}low", f"{stem}high"] for name, stem in stems.items()}
    ends = {name: pair for name, pair in ends.items() if set(pair) <= set(table)}
    hidden = {*_COUNTS, *(end for pair in ends.values() for end in pair)}
    hidden |= {f"{stems[name]}sd" for name in ends}
    hidden |= {name for name in ends if table[name].isna().all()}
    # The label of a combination repeats the columns of its fields.
    hidden |= {name for name in table if "," in name and set(name.split(",")) <= set(table)}
    # In a comparison each measure has its own scale.
    scales = table["measure"].to_numpy() if "measure" in table else np.zeros(len(table))
    for name in (name for name in table if name not in hidden):
        if name in ends:
            numbers = table[[name, *ends[name]]].to_numpy(float)
            places = {
                x: _places(numbers[scales == x]) if digits is None else digits for x in set(scales)
            }
            cells = [_estimate(row, places[x]) for row, x in zip(numbers, scales, strict=True)]
        elif name in _P_VALUES:
            cells = [_p_value(x) for x in table[name]]
        else:
            cells = [_title(x) if name == "measure" else _label(x) for x in table[name]]
        is_text = not pd.api.types.is_numeric_dtype(table[name])
        yield Column(_title(name), cells, is_text)


def _title(name: str) -> str:
    words = name.removesuffix("_mean").split(".", 1)[-1].replace("_iqm", " IQM").replace("_", " ")
    return (_P_VALUES | _TITLES).get(name, words[:1].upper() + words[1:])


def _places(numbers: np.ndarray) -> int:
    """Return the decimal places that show two digits of a typical width, or three of a mean."""
    for sizes, wanted in ((numbers[:, 2] - numbers[:, 1], 2), (np.abs(numbers[:, 0]), 3)):
        if len(sizes := sizes[np.isfinite(sizes) & (sizes > 0)]):
            return max(0, wanted - 1 - math.floor(math.log10(np.median(sizes))))
    return 0


def _estimate(numbers: np.ndarray, places: int) -> str:
    mean, low, high = numbers
    mean_text, *ends = (f"{x:z.{places}f}" for x in (mean, low, high))
    if np.isnan(mean):
        return ""
    return mean_text if np.isnan([low, high]).any() else f"{mean_text} [{', '.join(ends)}]"


def _p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _label(value: Any) -> str:
    return "" if pd.isna(value) else " ".join(shown(value).split())


def _rows(
    columns: list[Column], text: Callable[[str], str], number: Callable[[str], str]
) -> list[list[str]]:
    written = [[text(x.title), *map(text if x.is_text else number, x.cells)] for x in columns]
    return [list(row) for row in zip(*written, strict=True)]


def _latex(columns: list[Column]) -> str:
    def text(cell: str) -> str:
        return cell.translate(str.maketrans(_LATEX)).replace("--", "-{}-")

    def number(cell: str) -> str:
        return re.sub("(?<!e)[-<]", r"$\g<0>$", cell)

    head, *body = (" & ".join(row) + r" \\" for row in _rows(columns, text, number))
    alignment = "".join("l" if column.is_text else "r" for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _markdown(columns: list[Column]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[][\\`*_<>|&$~!#@]", r"\\\g<0>", cell)

    head, *body = (f"| {' | '.join(row)} |" for row in _rows(columns, text, str))
    rule = "".join("|:--" if column.is_text else "|--:" for column in columns) + "|"
    return "\n".join([head, rule, *body])
