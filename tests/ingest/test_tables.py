import numpy as np
import openpyxl
import pytest

from histovote.errors import InputError
from histovote.ingest.columns import TableOptions
from histovote.ingest.sheets import read_sheet
from histovote.ingest.splitting import SplitOptions
from histovote.ingest.tables import plan_table, published_study, rows_to_predict
from tests.support import clinic_rows, write, write_csv

ROWS = clinic_rows(90)
CELLS = [list(ROWS[0]), *([str(cell) for cell in row.values()] for row in ROWS)]


def plan(file, protocol="patient", **options):
    return plan_table(str(file), TableOptions(**options), SplitOptions(protocol, 10, 0.2, 0))


def essence(table):
    return [(one.label, one.patient, one.digest, one.fold) for one in table.dataset.records], list(
        table.values
    )


def joined(cells, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in cells)


@pytest.mark.parametrize(
    ("file", "rows", "features", "dropped"),
    [
        ("wdbc.data", 569, 30, ["id"]),
        ("breast-cancer-wisconsin.data", 683, 9, ["id"]),
        ("wpbc.data", 194, 32, ["id", "time"]),
        ("breast-cancer.data", 277, 9, []),
        ("breast-cancer.arff", 277, 9, []),
        ("forms/breast-w.arff", 683, 9, []),
        ("forms/kaggle_data.csv", 569, 30, ["id"]),
        ("forms/wisconsin_with_header.data", 683, 9, None),
        ("forms/wpbc_with_header.data", 194, 32, None),
    ],
)
def test_uci_files_are_recognised_by_content(shared, tmp_path, file, rows, features, dropped):
    dataset = plan(write(tmp_path / "renamed", (shared / "data/uci" / file).read_bytes())).dataset
    assert (len(dataset.records), len(dataset.columns), len(dataset.classes)) == (rows, features, 2)
    assert dropped in (None, list(dataset.dropped_columns))
    assert dataset.positive in ("M", "4", "R", "recurrence-events", "malignant")


def test_rows_that_share_an_id_stay_on_one_side(shared):
    records = plan(shared / "data/uci/breast-cancer-wisconsin.data").dataset.records
    assert (
        len({(one.patient, one.fold) for one in records})
        == len({one.patient for one in records})
        == 630
    )


@pytest.mark.parametrize(
    ("file", "rows", "features"),
    [
        ("wpbc.data", 296, 33),
        ("breast-cancer.data", 392, 9),
        ("wdbc.data", 569, 30),
        ("breast-cancer-wisconsin.data", 683, 9),
    ],
)
def test_the_paper_protocol_studies_the_published_rows(shared, file, rows, features):
    records, values = published_study(
        plan(shared / "data/uci" / file, "paper"), SplitOptions("paper", 10, 0.2, 0)
    )
    assert (len(records), len(values), {one.fold for one in records}) == (
        rows,
        features,
        set(range(10)),
    )


SAVED = {
    "semicolons and decimal commas": joined(CELLS, ";").replace(".", ","),
    "tabs": joined(CELLS, "\t"),
    "mark and CRLF": "\ufeff" + joined(CELLS, end="\r\n"),
    "empty rows and column": joined([*CELLS[:9], [""] * 6, [], *CELLS[9:]], end=",\n") + "\n\n",
    "title": "Clinic export, 2020\n\n" + joined(CELLS),
    "spaces": joined(CELLS, " , "),
    "letter case": joined([[name.upper() for name in CELLS[0]], *CELLS[1:]]).replace(
        "left", "Left", 3
    ),
    "utf-16": joined(CELLS, "\t").encode("utf-16"),
}


@pytest.mark.parametrize("form", [*SAVED, "xlsx"])
def test_a_table_as_spreadsheets_save_it_equals_the_clean_one(tmp_path, form):
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in [["Clinic export"], CELLS[0], *(list(row.values()) for row in ROWS)]:
            book.active.append(row)
        for row in book.active.iter_rows():
            row[-1].data_type = "s"
        book.save(file := tmp_path / "saved.xlsx")
    else:
        file = write(tmp_path / "saved.csv", SAVED[form])
    assert essence(plan(file, label="outcome")) == essence(
        plan(write_csv(tmp_path / "clean.csv", ROWS), label="outcome")
    )


@pytest.mark.parametrize("name", ["ID", "Sample code number", "PatientID", "mrn", "", "lab_ref"])
def test_an_id_is_never_a_feature(tmp_path, name):
    rows = [
        {"x": row["size (mm)"], name: 700_001 + 13 * index, "label": row["outcome"]}
        for index, row in enumerate(ROWS)
    ]
    assert list(plan(write_csv(tmp_path / "t.csv", rows)).values) == ["x"]


def test_options_name_the_columns_and_the_positive_class(tmp_path):
    dataset = plan(
        write_csv(tmp_path / "t.csv", ROWS), label="SIDE", drop=["grade"], positive="Left"
    ).dataset
    assert (dataset.positive, list(dataset.dropped_columns)) == ("left", ["patient_id", "grade"])


def changed(line, **cells):
    return [row | cells if index == line - 2 else row for index, row in enumerate(ROWS)]


@pytest.mark.parametrize(
    ("rows", "label", "message"),
    [
        (ROWS, "result", "no column 'result'. Its columns are patient_id"),
        (ROWS, None, "name the label column"),
        (
            [row | {"outcome": "well"} for row in ROWS],
            "outcome",
            "'outcome' .* only one class, well",
        ),
        (changed(5, outcome="rare"), "outcome", "'outcome' .* has 1 rare patient; 10 folds"),
        (
            changed(7, **{"size (mm)": "large"}),
            "outcome",
            r"line 7, column 'size \(mm\)': 'large' is not a number",
        ),
        (ROWS * 223, "outcome", "more than 20,000 rows"),
    ],
    ids=range(6),
)
def test_a_bad_table_gets_a_message_that_names_the_place(tmp_path, rows, label, message):
    with pytest.raises(InputError, match=message):
        plan(write_csv(tmp_path / "t.csv", rows), label=label)


def test_an_ambiguous_separator_is_refused(tmp_path):
    with pytest.raises(InputError, match="decimals or for thousands"):
        plan(write(tmp_path / "t.csv", "x;label\n" + "1,234;a\n2,500;b\n" * 20))


def test_rows_to_predict_are_matched_by_name_and_bad_ones_named(tmp_path):
    table = plan(write_csv(tmp_path / "t.csv", ROWS), label="outcome")
    rows = [
        dict(reversed(row.items()))
        for row in [
            ROWS[0],
            ROWS[1] | {"grade": "odd"},
            ROWS[2] | {"side": ""},
            ROWS[3] | {"side": ROWS[3]["side"].upper()},
        ]
    ]
    lines, values, skipped = rows_to_predict(
        read_sheet(write_csv(tmp_path / "new.csv", rows)), table.dataset.columns
    )
    assert lines == [2, 5]
    assert all(np.array_equal(values[key], table.values[key][[0, 3]]) for key in table.values)
    assert {one.path: one.reason for one in skipped} == {
        "line 3": "'odd' in column 'grade' is not one of high, low, mid",
        "line 4": "no value in 'side'",
    }
    with pytest.raises(InputError, match=r"lacks the columns .*grade"):
        rows_to_predict(
            read_sheet(write(tmp_path / "few.csv", "side,x\nleft,1\n")), table.dataset.columns
        )
