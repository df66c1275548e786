"""Saves a table or a figure with a LaTeX float that holds it and its caption."""

import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from futreg_keras.data.files import write_file
from futreg_keras.report.latex import escape, to_latex
from futreg_keras.report.names import label
from futreg_keras.report.style import COLUMN, save_figure
from futreg_keras.report.tables import save_table

_LETTERS_IN_A_COLUMN = 63  # of 8 pt Computer Modern, which is wider than Times


def _table_body(table: pd.DataFrame) -> tuple[bool, list[str]]:
    """Whether it needs both columns, and its lines."""
    cells = table.reset_index().map(str).items()
    letters = sum(1 + max(map(len, [*re.split(r" \(|, ", name), *own])) for name, own in cells)
    wide = letters > _LETTERS_IN_A_COLUMN
    spare = _LETTERS_IN_A_COLUMN * (1 + wide) - letters
    gap = 5 if spare > table.shape[1] * 2 else 2.5
    small = f"\\smallskip\\footnotesize\\setlength{{\\tabcolsep}}{{{gap}pt}}"
    return wide, [small, to_latex(table).rstrip()]


def save_float(thing: pd.DataFrame | Figure, folder: Path, name: str, caption: str) -> None:
    """Write `name`.float.tex, beside a table's CSV and `tabular` or a figure's PDF and PNG."""
    if isinstance(thing, Figure):
        save_figure(thing, folder, name)
        kind, wide = "figure", thing.get_figwidth() > COLUMN
        above, below = [f"\\includegraphics{{{name}.pdf}}"], list[str]()
    else:
        save_table(thing, folder, name)
        kind, above, (wide, below) = "table", [], _table_body(thing)
        if thing.attrs.get("best"):
            aside = ", the expert aside" * (label("expert") in thing.index)
            caption += f" The best is bold{aside}."
    kind += "*" if wide else ""
    words = [f"\\caption{{{escape(caption)}}}", f"\\label{{{name}}}"]
    lines = [f"\\begin{{{kind}}}[tp]", r"\centering", *above, *words, *below, f"\\end{{{kind}}}\n"]
    write_file(folder / f"{name}.float.tex", "\n".join(lines).encode())
