"""A table as a booktabs `tabular`, in which all text stays text."""

import re

import pandas as pd

from futreg_keras.report.names import label

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    # At the start of a row these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "±": r"$\pm$",
    "×": r"$\times$",
    "°": r"$^\circ$",
    "\n": " ",
}
_NUMBER = r"^([<+-]?\d+(?:\.\d+)?|–)( [±(].*|)$"  # with its spread or its interval


def escape(text: object) -> str:
    return str(text).translate(str.maketrans(_ESCAPES))


def _column(table: pd.DataFrame, name: str) -> tuple[str, list[str]]:
    """A column's alignment, and its heading and cells."""
    cells, lines = table[name].map(str).astype(str), re.split(r" (?=\()|(?<=,) ", str(name))
    heading = r"\shortstack{\strut " + r"\\\strut\scriptsize ".join(map(escape, lines)) + "}"
    number, rest = (part for _, part in cells.str.extract(_NUMBER).items())
    if name == table.columns[0] or number.isna().any():
        return "l", [heading, *map(escape, cells)]
    text = number.map(escape).str.replace(r"^([+-])(?=\d)", r"$\1$", regex=True)
    if rule := table.attrs.get("best", {}).get(name):
        value = pd.to_numeric(number, errors="coerce").where(table.iloc[:, 0] != label("expert"))
        alike = [table.get(key, [0] * len(table)) for key in ("Robot", "World", "Protocol")]
        best = value == value.groupby(alike).transform(rule)
        text[best] = r"{\fontseries{b}\selectfont " + text[best] + "}"  # no wider than plain digits
    if not rest.any():
        return "r", [heading, *text]
    beside = text + " & " + rest.str.strip().map(escape).str.replace("$ ", r"$\,")
    return r"r@{\,}l", [r"\multicolumn{2}{c}{" + heading + "}", *beside]


def to_latex(table: pd.DataFrame) -> str:
    """Numbers are aligned, and the best are bold in the columns of `table.attrs["best"]`."""
    table = table.reset_index()
    aligns, columns = zip(*(_column(table, name) for name in table), strict=True)
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    lines = [r"\begin{tabular}{@{}" + "".join(aligns) + "@{}}", r"\toprule", header, r"\midrule"]
    return "\n".join([*lines, *rows, r"\bottomrule", r"\end{tabular}", ""])
