"""The published tables and figures as LaTeX floats with captions, and a gallery of them."""

import re
from collections import defaultdict

import pandas as pd

from futreg_keras.report.latex import escape, to_latex

_INTERVALS = "95% intervals over trials, rooms and, where there are several, training seeds."
_SPREADS = "± is the standard deviation over training seeds."
_QUOTED = "The paper's numbers are quoted from Wu et al. (2018), who used a real robot."
_ERRORS = "Mean distance and turn between the chosen action and a held-out demonstration's"
_SCORES = "PSNR is in dB. Shuffled gives each frame another frame's action."
_PAIRED = (
    "Two models on the same simulated trials. The lead is in percentage points. The p is "
    "two-sided, over trials, rooms and training seeds, with no correction for the number of tests. "
    "A verdict needs p < 0.05."
)
_DOTS = f"Dots are means, and lines are {_INTERVALS}"
_TICKS = "A tick is one training seed, and a cross is the real robot of Wu et al. (2018)."

CAPTIONS = {
    "table1": f"{_ERRORS}, in simulation. {_SPREADS} {_QUOTED}",
    "table2": f"Reaching the target in the paper's task, in percent, with {_INTERVALS} {_QUOTED}",
    "table2_two_targets": (
        f"Success in percent in the first 18 trials of two targets, with {_INTERVALS} {_QUOTED} "
        "The rates for its own two targets are in brackets."
    ),
    "table_protocols": f"Simulated success in percent on each protocol, with {_INTERVALS}",
    "table_summary": "Mean simulated success in percent on each protocol.",
    "table_navigation": f"Simulated success in percent in the office, with {_INTERVALS}",
    "table_navigation_summary": (
        "The geometric policy on two simulated robots: the percentage of each protocol's trials "
        "that ended well, and of all trials that ended in a collision or a false arrival."
    ),
    "table_navigation_collisions": f"How simulated trials ended, in percent, with {_INTERVALS}",
    "table_cameras": (
        "How the shipped policy's simulated trials in clutter ended, in percent, with a camera "
        f"other than the one that it was trained for, with {_INTERVALS}"
    ),
    "table_ablations": (
        "How simulated trials with a blocked way ended, in percent, for the geometric policy whole "
        f"and without each of four rules, with {_INTERVALS}"
    ),
    "table_checks": (
        "The check's verdict on each geometric policy, and how its simulated trials in the open "
        f"then ended, in percent, with {_INTERVALS}"
    ),
    "table_outcomes": f"How simulated trials ended, in percent, with {_INTERVALS}",
    "table_prediction": f"Predicting a held-out simulated frame a step ahead. {_SCORES} {_SPREADS}",
    "table_comparisons": _PAIRED,
    "table_navigation_comparisons": _PAIRED,
    "table_freiburg_actions": f"{_ERRORS}, on a real robot's tour of an office, with one seed.",
    "table_freiburg_prediction": (
        f"Predicting two frames ahead on a real robot's tour of an office, with one seed. {_SCORES}"
    ),
    "table_freiburg_new_places": (
        "Predicting two frames ahead on a real robot's tour of an office, where no training frame "
        f"is within both 0.5 m and 20°, with one seed. {_SCORES}"
    ),
    "figure1_architectures": (
        "Future regression as built here: of the scene, with (a) a linear or (b) a convolutional "
        "action, and (c) of the state. The shape of a block's output is above the arrow that "
        "leaves it. An action is concatenated with the block's other input, and a target's name "
        "picks learned attention queries. The row filter is not in Wu et al. (2018): the state and "
        "the action's map set its weights, and it moves the state along each row. The predicted "
        "frames are the models' own, for a turn to the left."
    ),
    "figure2_trajectory": (
        "Future scene regression with a convolutional action reaches a target in the simulated "
        "office, in the longest of its successful trials of that target. Left: the path from "
        "above. Right: the frames at the lettered places."
    ),
    "imagined_futures": (
        "A held-out simulated frame, and what each model imagines after each action. The true "
        "future is rendered from the pose that the action leads to."
    ),
    "values_over_actions": (
        "Each model's value of each candidate action, less that of its best, at three held-out "
        "simulated frames. Markers give the length of the step. The ring is the candidate that "
        "the training labels favour: they aim at where the demonstration was 1 m later, and so "
        "may differ from its next turn, the dotted line."
    ),
    "failures": (
        "Failed simulated trials of future scene regression: the path from above, and the first "
        "and the last frame. The dart points where the robot faced at the start."
    ),
    "learning_curves": (
        "Each model's own loss during training on simulated data, with the first seed. Models "
        "with different losses do not compare."
    ),
    "success": f"Simulated success in the paper's task. {_DOTS} {_TICKS}",
    "protocols": f"Simulated success on each protocol. {_DOTS} {_TICKS}",
}

_GALLERY = r"""% Every table and figure, in a two-column 10 pt template: pdflatex gallery
\documentclass[10pt,twocolumn,letterpaper]{article}
\usepackage[textwidth=6.875in,textheight=8.875in,columnsep=0.3125in]{geometry}
\usepackage{booktabs,graphicx}
\extrafloats{60}
\frenchspacing
\begin{document}
"""
_LETTERS_IN_A_COLUMN = 63  # of 8 pt Computer Modern, which is wider than Times


def _float(kind: str, wide: bool, *parts: str) -> str:
    kind += "*" if wide else ""
    return "\n".join([f"\\begin{{{kind}}}[tp]", r"\centering", *parts, f"\\end{{{kind}}}", ""])


def notes(trials: pd.DataFrame) -> dict[str, str]:
    """What the records add to some captions."""
    rooms = trials[trials.protocol == "new_room"].groupby(["model", "seed"]).room
    shared = rooms.nunique()[rooms.nunique() < rooms.size()].groupby("model").max()
    rooms_note = "".join(
        f" The trials in new rooms of the paper's models share {count} rooms."
        for count in shared.unique()
    )
    return defaultdict(
        str, dict.fromkeys(["protocols", "table_protocols", "table_summary"], rooms_note)
    )


def _caption(name: str, more: str) -> str:
    text = CAPTIONS["table_outcomes" if name.startswith("table_outcomes") else name]
    return f"\\caption{{{escape(text + more)}}}\n\\label{{{name}}}"


def table_float(name: str, table: pd.DataFrame, more: str) -> str:
    """Over both columns if it is too wide for one."""
    cells = table.reset_index().items()
    letters = sum(1 + max(map(len, [*re.split(r" \(|, ", name), *own])) for name, own in cells)
    more += table.attrs.get("setting", "")
    if table.attrs.get("best"):
        more += (
            " The best is bold" + ", the expert aside" * ("Scripted expert" in table.index) + "."
        )
    wide = letters > _LETTERS_IN_A_COLUMN
    spare = _LETTERS_IN_A_COLUMN * (1 + wide) - letters
    gap = 5 if spare > table.shape[1] * 2 else 2.5
    small = f"\\smallskip\\footnotesize\\setlength{{\\tabcolsep}}{{{gap}pt}}"
    return _float("table", wide, _caption(name, more), small, to_latex(table).rstrip())


def figure_float(name: str, wide: bool, more: str) -> str:
    return _float("figure", wide, f"\\includegraphics{{{name}.pdf}}", _caption(name, more))


def gallery(*groups: list[str]) -> str:
    inputs = "\\clearpage\n".join(
        "".join(f"\\input{{{name}.float.tex}}\n" for name in names) for names in groups
    )
    return f"{_GALLERY}{inputs}\\end{{document}}\n"
