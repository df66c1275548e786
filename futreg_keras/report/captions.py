"""The caption of each table and figure that the notebooks make. None names its data's source."""

INTERVALS = "95% intervals over trials, rooms and, where there are several, training seeds."
DOTS = (
    f"Dots are means, and lines are {INTERVALS} A tick is one training seed, and a cross is the "
    "real robot of Wu et al. (2018)."
)
ERRORS = "Mean distance and turn between the chosen action and a held-out demonstration's"
SCORES = "PSNR is in dB. Shuffled gives each frame another frame's action."
_SPREADS = "Any ± is the standard deviation over training seeds."
_QUOTED = "The paper's numbers are quoted from Wu et al. (2018), who used a real robot."
_FUTURES = (
    "A held-out frame, and what each model imagines after each action. In the simulator, the true "
    "future is rendered from the pose that the action leads to."
)

CAPTIONS = {
    "table1": f"{ERRORS}. {_SPREADS} {_QUOTED}",
    "table2": f"Reaching the target in the paper's task, in percent, with {INTERVALS} {_QUOTED}",
    "table2_two_targets": (
        f"Success in percent in at most 18 trials of two targets, with {INTERVALS} {_QUOTED} "
        "The rates for its own two targets are in brackets."
    ),
    "table_in_view": (
        "Success in percent in the paper's task, by whether the first frame shows the target, "
        f"with {INTERVALS}"
    ),
    "table_outcomes": f"How trials ended, in percent, with {INTERVALS}",
    "table_prediction": f"Predicting a held-out frame a step ahead. {SCORES} {_SPREADS}",
    "table_comparisons": (
        "Two models on the same trials. The lead is in percentage points. The p is two-sided, over "
        "trials, rooms and training seeds, with no correction for the number of tests. A verdict "
        "needs p < 0.05."
    ),
    "paths": "Every run from above, a panel for each group. A dot ends each unbroken stretch.",
    "autoencoder": "Held-out frames, the same with noise, and the autoencoder's restorations.",
    "figure1_architectures": (
        "Future regression as built here: of the scene, with (a) a linear or (b) a convolutional "
        "action, and (c) of the state. The shape of a block's output is above the arrow that "
        "leaves it, and a target's name picks learned attention queries. The dashed arrow is not "
        "in Wu et al. (2018): our decoder, and R, move their source by a flow that is a predicted "
        "multiple of the action, and paint what it did not show. "
        "The predicted frames are the models' own, for a turn to the left."
    ),
    "decision": (
        "One decision: the frame, the future that the model imagines after each candidate action, "
        "under its turn (left is positive) and its value. The framed one has the highest value."
    ),
    "figure2_trajectory": "Left: the path from above. Right: the frames at the lettered places.",
    "regressed_futures": _FUTURES,
    "imagined_futures": _FUTURES,
    "values_over_actions": (
        "Each model's value of each candidate action, less that of its best, at three held-out "
        "frames, each under its target's name. Markers give the length of the step. The ring is "
        "the candidate that the training labels favour: they aim at where the demonstration was "
        "two steps later, and so may differ from its next turn, the dotted line."
    ),
    "learning_curves": (
        "Each model's own loss during training. Models with different losses do not compare."
    ),
    "success": f"Success in the paper's task. {DOTS}",
    "navigation_labels": (
        "Training views, labelled from poses alone. Green is floor, red is not floor, and blue is "
        "where the target may be."
    ),
}
