"""The captions of the published tables and figures, and the start of their gallery."""

from futreg_keras.report import captions
from futreg_keras.report.captions import DOTS, ERRORS, INTERVALS, SCORES

_ENDED = captions.CAPTIONS["table_outcomes"]
_OWN_NETWORK = "The models share one vision network, but for Q in its second row."

_SIMULATED = captions.CAPTIONS | {
    "table2": f"{captions.CAPTIONS['table2']} {_OWN_NETWORK}",
    "table_protocols": f"Success in percent on each protocol, with {INTERVALS} {_OWN_NETWORK}",
    "table_summary": f"Mean success in percent on each protocol. {_OWN_NETWORK}",
    "table_verdict": (
        "Success of three models and variations of them, in "
        f"percent, with {INTERVALS} SSIM is that of the policy's regressor."
    ),
    "table_navigation": f"The shipped navigator in the office. {_ENDED}",
    "table_navigation_summary": (
        "The navigator on two robots: the percentage of each protocol's trials that ended "
        "well, and of all trials that ended in a collision or a false arrival."
    ),
    "table_changes": f"The navigator after a change to the room in which it was trained. {_ENDED}",
    "table_cameras": (
        "How the shipped policy's trials in clutter ended, in percent, with a camera other than "
        f"the one that it was trained for, with {INTERVALS}"
    ),
    "table_ablations": (
        f"The navigator whole and without each of several rules, in percent, with {INTERVALS}"
    ),
    "table_checks": (
        "The check's verdict on each navigator, and how its trials in the open then ended, "
        f"in percent, with {INTERVALS}"
    ),
    "table_outcomes_office": f"The navigator in the office. {_ENDED}",
    "table_outcomes_gallery": f"The navigator in a scanned room. {_ENDED}",
    "figure2_trajectory": (
        "Future scene regression with a convolutional action reaches a target, in a successful "
        f"trial of median length. {captions.CAPTIONS['figure2_trajectory']}"
    ),
    "failures": (
        "Failed trials of future scene regression: the path from above, and the first and the last "
        "frame. The dart points where the robot faced at the start."
    ),
    "protocols": f"Success on each protocol. {DOTS}",
    "navigation": (
        "The navigator at six steps of one trial. Above: its frame, with what it takes for "
        "floor in green. Below: its map, in which it faces up, obstacles are black and what it has "
        "not seen is grey. The ring is its goal, and the line its plan."
    ),
}
_REAL = {
    "table_freiburg_actions": f"{ERRORS}.",
    "table_freiburg_prediction": f"Predicting two frames ahead. {SCORES}",
    "table_freiburg_new_places": (
        "Predicting two frames ahead, where no training frame is within both 0.5 m and 20°. "
        f"{SCORES}"
    ),
}
CAPTIONS = {name: f"{text} Our results are simulated." for name, text in _SIMULATED.items()} | {
    name: f"{text} From a real robot's tour of an office, with one training seed."
    for name, text in _REAL.items()
}

_GALLERY = r"""% Every table and figure, in a two-column 10 pt template: pdflatex gallery
\documentclass[10pt,twocolumn,letterpaper]{article}
\usepackage[textwidth=6.875in,textheight=8.875in,columnsep=0.3125in]{geometry}
\usepackage{booktabs,graphicx}
\extrafloats{60}
\frenchspacing
\begin{document}
"""


def gallery(*groups: list[str]) -> str:
    inputs = "\\clearpage\n".join(
        "".join(f"\\input{{{name}.float.tex}}\n" for name in names) for names in groups
    )
    return f"{_GALLERY}{inputs}\\end{{document}}\n"
