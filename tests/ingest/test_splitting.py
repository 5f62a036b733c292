from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histovote.errors import InputError
from histovote.ingest.breakhis import SUBTYPES, parse_name
from histovote.ingest.dataset import HELD_OUT, Record
from histovote.ingest.splitting import SplitOptions, plan_groups, split

SIDES = {HELD_OUT, *range(5)}


def by_patient(records, seed, earlier=None):
    return split(
        records,
        [record.patient for record in records],
        SplitOptions("patient", 5, 0.2, seed),
        earlier,
    )


def cohort(sizes):
    return [
        Record(f"{label}{patient}-{index}", label, f"{label}{patient}", "40X")
        for label, own in zip("ab", sizes, strict=True)
        for patient, count in enumerate(own)
        for index in range(count)
    ]


def test_no_breakhis_case_crosses_a_split(shared):
    paths = (shared / "data/breakhis-lists/paths.txt").read_text().splitlines()
    records = list(map(parse_name, paths))
    assert (len(records), len({record.patient for record in records})) == (7909, 70)
    assert sum(record.label == "benign" for record in records) == 2480
    held_out_sets = set()
    for seed in range(20):
        sides_of_case = defaultdict(set)
        for path, record, side in zip(paths, records, by_patient(records, seed), strict=True):
            record.fold = side
            sides_of_case["".join(filter(str.isdigit, path.rpartition("/")[2].split("-")[-3]))].add(
                side
            )
        assert {len(sides) for sides in sides_of_case.values()} == {1}
        assert (
            len({(record.fold, record.label, record.magnification) for record in records})
            == 6 * 2 * 4
        )
        assert plan_groups(records, 5) == ["40X", "100X", "200X", "400X"]
        assert 0.14 < np.mean([record.fold == HELD_OUT for record in records]) < 0.26
        held_out_sets.add(
            frozenset(record.patient for record in records if record.fold == HELD_OUT)
        )
    assert len(held_out_sets) == 20


PATIENT_SIZES = st.tuples(*[st.lists(st.integers(1, 40), min_size=6, max_size=15)] * 2)


@given(PATIENT_SIZES, st.integers(0, 1000))
def test_every_side_has_whole_patients_of_every_class_in_any_order(sizes, seed):
    records = cohort(sizes)
    sides = by_patient(records, seed)
    assert len(
        {(record.patient, side) for record, side in zip(records, sides, strict=True)}
    ) == sum(map(len, sizes))
    assert {(record.label, side) for record, side in zip(records, sides, strict=True)} == {
        (label, side) for label in "ab" for side in SIDES
    }
    assert by_patient(records[::-1], seed)[::-1] == sides


@given(PATIENT_SIZES, st.integers(0, 1000))
def test_patients_keep_their_side_when_others_join(sizes, seed):
    records, more = cohort(sizes), cohort([[*own, 3, 9] for own in sizes])
    earlier = {
        record.patient: side
        for record, side in zip(records, by_patient(records, seed), strict=True)
    }
    later = {
        record.patient: side
        for record, side in zip(more, by_patient(more, seed, earlier), strict=True)
    }
    assert earlier.items() < later.items()


def test_too_few_patients_are_refused_with_advice():
    with pytest.raises(
        InputError,
        match=r"has 3 b patients; 5 folds .* need 6\. Add patients, or set folds: 2",
    ):
        by_patient(cohort([[2] * 9, [50] * 3]), 0)


def test_a_thin_or_unknown_magnification_is_pooled():
    records = [
        Record("", label, magnification="40X", fold=fold) for label in "ab" for fold in range(2)
    ]
    assert plan_groups(records, 2) == ["40X"]
    assert plan_groups([*records, Record("", "a", magnification="400X", fold=0)], 2) == [
        "40X",
        "all",
    ]
    assert plan_groups([Record("", one.label, fold=one.fold) for one in records], 2) == ["all"]


@given(
    st.sampled_from(sorted(SUBTYPES)),
    st.integers(1000, 99999),
    st.text("ABCDEFG", max_size=3),
    st.sampled_from([40, 100, 200, 400]),
    st.sampled_from(["", "a b/", "x/40X/"]),
    st.booleans(),
)
def test_a_name_gives_label_case_and_magnification(code, case, suffix, power, folder, lower):
    label, subtype = SUBTYPES[code]
    name = f"SOB_{label[0].upper()}_{code}-14-{case}{suffix}-{power}-007.png"
    record = parse_name(folder + (name.lower() if lower else name))
    assert (record.label, record.subtype, record.patient, record.magnification) == (
        label,
        subtype,
        f"14-{case}",
        f"{power}X",
    )
