import json

import pytest

import histovote
from tests.support import write

SCORES = {"forest": [0.90, 0.92, 0.91], "$net_1$": [0.92, 0.91, 0.91], "stump": [0.50, 0.52, 0.51]}
WIDE = "fold,forest,$net_1$,stump\n" + "".join(
    f"{fold},{','.join(str(own[fold]) for own in SCORES.values())}\n" for fold in range(3)
)
LONG = "candidate,fold,accuracy\n" + "".join(
    f"{name},{fold},{score}\n" for name, own in SCORES.items() for fold, score in enumerate(own)
)


def places(ranking):
    return [(one["name"], one["cluster"], one["borda_rank"]) for one in ranking["candidates"]]


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        WIDE,
        WIDE.replace("fold", "Fold No.") + "Std,0.5,0.01,0.9\n",
        "\ufeffResults\r\n"
        + LONG.replace(",", ";").replace(".", ",").replace("candidate", " Candidate"),
    ],
    ids=["long", "wide", "with a mean", "spreadsheet"],
)
def test_every_form_gives_the_same_ranking(tmp_path, command, text):
    status, stdout, _ = command("rank", write(tmp_path / "s.csv", text), "--json")
    assert (status, places(json.loads(stdout))) == (
        0,
        [("$net_1$", 1, 1), ("forest", 1, 2), ("stump", 2, None)],
    )


def test_lower_can_be_better(tmp_path, command):
    expected = [("stump", 1, 1), ("forest", 2, None), ("$net_1$", 2, None)]
    assert (
        places(
            json.loads(
                command("rank", write(tmp_path / "s.csv", WIDE), "--json", "--lower-is-better")[1]
            )
        )
        == expected
    )
    assert (
        places(histovote.rank(write(tmp_path / "e.csv", LONG.replace("accuracy", "error rate"))))
        == expected
    )


def test_further_metrics_order_the_best_cluster(tmp_path):
    lines = [
        line + (",f1,size" if not index else ",0.9,1" if "forest" in line else ",0.8,5")
        for index, line in enumerate(LONG.splitlines())
    ]
    assert places(
        histovote.rank(write(tmp_path / "s.csv", "\n".join(lines)), lower_is_better=["Size"])
    )[0] == ("forest", 1, 1)


def test_alpha_and_design_change_the_clusters(tmp_path):
    file = write(tmp_path / "s.csv", "a,b\n0.5,0.52\n0.7,0.72\n0.9,0.921\n0.6,0.62\n")
    clusters = [
        max(one["cluster"] for one in histovote.rank(file, **options)["candidates"])
        for options in ({}, {"design": "one-way"}, {"alpha": 1e-9})
    ]
    assert clusters == [2, 1, 1]


def test_the_table_and_the_plot_name_the_candidates(tmp_path, command):
    _, stdout, _ = command("rank", write(tmp_path / "s.csv", LONG), "--plot", tmp_path / "plot.svg")
    assert all(
        name in stdout and f">{name}<" in (tmp_path / "plot.svg").read_text() for name in SCORES
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG.replace("stump,1,0.52\n", ""), "no row for fold 1 of stump"),
        (WIDE.replace("0.52", ""), "line 3, column 'stump' has no score"),
        (LONG + "stump,1,0.6\n", "fold 1 of stump twice, on lines 9 and 11"),
        (LONG.replace("0.52", "failed"), "line 9, column 'accuracy': 'failed' is not a number"),
        ("fold,accuracy,f1\n1,2,3\n1,2,4\n", "no column named candidate"),
        ("a,b\n1,2\n", "at least two candidates, two folds"),
    ],
    ids=range(6),
)
def test_a_bad_score_table_is_named(tmp_path, command, text, message):
    status, stdout, stderr = command("rank", write(tmp_path / "s.csv", text))
    assert (status, stdout, message in stderr) == (2, "", True)
