import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from futreg_keras.report import tables
from futreg_keras.report.latex import to_latex


@pytest.mark.parametrize("name", ["mine", "ablation_mine", "demonstrations_mine", "my_regressor"])
def test_a_new_model_is_in_every_table(trials_from, name):
    trials = trials_from({name: ["1100"], "q": ["1110"]}, outcome="collided")
    scores = pd.DataFrame({"model": [name, "q"], "actions": "true"})
    scores = scores.assign(cm=1, degrees=1, l1=1, psnr=1, ssim=1)
    made = [make(scores) for make in (tables.table1, tables.prediction_table)]
    made += [make(trials) for make in (tables.table2, tables.table2_two_targets)]
    made += [make(trials) for make in (tables.protocol_table, tables.outcome_table)]
    for table in made:
        assert table.index.tolist() == ["CNN Q function", name]
    assert tables.paired(trials, [(name, "q", "paper")]).index.tolist() == [name]


def test_a_new_model_stands_with_the_models_above_the_controls(trials_from):
    trials = trials_from(dict.fromkeys(["expert", "straight", "mine", "state_conv"], ["10"]))
    rows = ["Future state, conv", "mine", "Always straight", "Scripted expert"]
    assert tables.table2(trials).index.tolist() == rows


def test_success_is_told_apart_by_whether_the_target_starts_in_view(trials_from):
    trials = trials_from({"q": ["1110"]})
    cells = tables.in_view_table(trials.assign(in_view=[True, True, False, False])).iloc[0]
    assert cells["Starts in view"][:5] == "100.0" and cells["Starts out of view"][:4] == "50.0"
    with pytest.raises(ValueError, match="in_view"):
        tables.in_view_table(trials)


def test_table_1_shows_the_spread_over_seeds():
    errors = pd.DataFrame({"model": "q", "cm": [1, 2, 3], "degrees": [4, 4, 4]})
    assert tables.table1(errors).iloc[0].tolist() == ["2.00 ± 1.00", "4.00 ± 0.00", "9.91", "8.58"]


@pytest.mark.parametrize("setting", [{"robot": "turtlebot3"}, {"world": "lab"}])
def test_robots_and_worlds_are_never_pooled(trials_from, setting):
    ((key, value),) = setting.items()
    usual = trials_from({"q": ["1111"], "mine": ["0000"]})
    trials = pd.concat([usual, trials_from({"q": ["0000"], "mine": ["1111"]}, **setting)])
    for make in tables.table2, tables.table2_two_targets, tables.protocol_table:
        rows = make(trials).loc["mine"]
        assert rows[key.title()].iloc[1] == value
        assert ["100.0 (51–100)" in row for row in rows.to_numpy()] == [False, True]
    compared = tables.paired(trials, [("mine", "q", "paper")])
    assert compared["Lead of A"].tolist() == ["-100.0", "+100.0"]
    assert compared[key.title()].iloc[1] == value


@pytest.mark.parametrize(
    "change",
    [
        {"trial_seed": 100},
        {"robot": "turtlebot4"},
        {"world": "lab"},
        {"room": 3},
        {"target": "cone"},
    ]
    + [{"trial": [0, 1, 2, 4]}],
)
def test_a_paired_test_refuses_other_trials(trials_from, change):
    trials = pd.concat([trials_from({"q": ["1111"]}), trials_from({"mine": ["0000"]}, **change)])
    with pytest.raises(ValueError, match=f"differ in: {next(iter(change))}"):
        tables.paired(trials, [("mine", "q", "paper")])


def test_a_paired_test_refuses_a_subset_and_an_unknown_model(trials_from):
    trials = trials_from({"q": ["1111"], "mine": ["000"]})
    with pytest.raises(ValueError, match="same trials"):
        tables.paired(trials, [("mine", "q", "paper")])
    with pytest.raises(ValueError, match="no 'paper' trials of 'mien'"):
        tables.paired(trials, [("mien", "q", "paper")])


def test_the_four_outcomes(trials_from):
    ends = ["ended well"] * 4 + ["collided"] * 3 + ["false arrival"] * 2 + ["out of steps"]
    trials = trials_from({"q": ["1111000000"]}, outcome=ends, protocol="open")
    row = tables.outcome_table(trials).iloc[0].tolist()
    assert row == ["Open", "1 × 10", "40.0 (13–74)", "30.0", "20.0", "10.0"]
    with pytest.raises(ValueError, match="no `outcome`"):
        tables.outcome_table(trials.drop(columns="outcome"))


def test_names_stay_text_in_csv_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+a", "-2+3", "@SUM(A1)", "\t=1", "a=b"]
    tables.save_table(pd.DataFrame({"=A1": "-6.8"}, names), tmp_path, "t")
    read = pd.read_csv(tmp_path / "t.csv", index_col=0)
    assert read.index.tolist() == [*(f"'{name}" for name in names[:-1]), "a=b"]
    assert read["'=A1"].tolist() == [-6.8] * 6


def test_the_best_is_bold_for_each_robot_and_the_expert_stands_aside(trials_from):
    usual = trials_from({"q": ["1110"], "cloning": ["1000"], "expert": ["1111"]})
    other = trials_from({"q": ["0000"], "cloning": ["1100"]}, robot="turtlebot3")
    lines = to_latex(tables.protocol_table(pd.concat([usual, other]))).splitlines()
    bold = [line.split(" & ")[:2] for line in lines if "fontseries" in line]
    assert bold == [["CNN Q function", "ideal"], ["Behavioural cloning", "turtlebot3"]]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_text_stays_text_in_latex(tmp_path):
    names = [r"\input{nowhere} 5% & $x_1^2 #{ ~<", "[box]", "*star"]
    table = pd.DataFrame({"a_b %, [c]": 1, "d": r"1 (\nothing)"}, names)
    tables.save_table(table, tmp_path, "awkward")
    source = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    command = ["pdflatex", "-halt-on-error", source + r"\input{awkward}\end{document}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()


def test_a_table_with_no_rows_is_saved(trials_from, tmp_path):
    tables.save_table(tables.table2(trials_from({"q": ["1"]}, protocol="open")), tmp_path, "t")
    assert (tmp_path / "t.csv").read_text() == "Model\n"


def test_published_records_of_version_1_give_their_tables():
    trials = pd.read_csv(Path(__file__).with_name("version_1_trials.csv"))
    row = tables.protocol_table(trials).loc["CNN Q function"]
    for protocol, column in ("paper", "Paper's task"), ("new_room", "New room"):
        rate = 100 * trials[trials.protocol == protocol].success.mean()
        assert row[column].startswith(f"{rate:.1f} (")
    assert row["Seeds, trials"] == "1 × 50"
