import json
import shutil
import tarfile
import zipfile

import pytest
from PIL import Image

import histovote
from histovote.errors import InputError
from histovote.ingest import archives, catalogue
from histovote.ingest.breakhis import SUBTYPES
from histovote.ingest.images import ImageOptions, plan_images
from histovote.ingest.names import identity
from histovote.ingest.splitting import SplitOptions
from tests.support import encoded, noise, write

NAMES = [
    (
        (f"SOB_{'BM'[case // 4]}_{code}-14-10{case}{'AB' * (case % 2)}-{power}-00{number}.png"),
        *SUBTYPES[code],
        f"{power}X",
        case,
    )
    for case, code in enumerate(["A", "F", "TA", "PT", "DC", "LC", "MC", "PC"])
    for power in (40, 400)
    for number in (1, 2)
]
OFFICIAL = "BreaKHis_v1/histology_slides/breast/{label}/SOB/{subtype}/{slide}/{power}"
LAYOUTS = {
    "official": [OFFICIAL],
    "kaggle": [f"BreaKHis_v1/{OFFICIAL}"],
    "train and test": ["BreaKHis 400X/{side}/{label}"],
    "mkfold": [f"fold{fold}/{{side}}/{{power}}" for fold in range(1, 6)],
    "by magnification": ["{power}/{label}"],
    "by subtype": ["{subtype}"],
    "class folders": ["{label}"],
    "numbered": ["{number}"],
}


def lay_out(root, patterns=(".",)):
    for index, (name, label, subtype, power, case) in enumerate(NAMES):
        fields = {
            "label": label,
            "subtype": subtype,
            "power": power,
            "number": int(label == "malignant"),
        }
        fields |= {
            "slide": name.rsplit("-", 2)[0].replace("-", "_", 1),
            "side": ["train", "test"][case % 2],
        }
        for pattern in patterns:
            write(root / pattern.format(**fields) / name, encoded(noise(index)))
    return root


def plan(data, protocol="patient", pattern=None):
    return plan_images(
        str(data),
        ImageOptions(pattern),
        SplitOptions(protocol, 3, 0.2, 0),
        str(data.parent / "cache"),
    )[0]


def essence(dataset):
    return [
        (
            identity(one.path),
            one.label,
            one.patient,
            one.magnification,
            one.subtype,
            one.digest,
            one.fold,
        )
        for one in dataset.records
    ]


@pytest.mark.parametrize("protocol", ["patient", "paper"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_data_set(tmp_path, layout, protocol):
    data = lay_out(tmp_path / "dé ja [1]*", LAYOUTS[layout])
    for junk in (".DS_Store", "Thumbs.db", "Folds.csv", "README.txt", f"__MACOSX/._{NAMES[0][0]}"):
        write(data / junk, "junk")
    found = plan(data, protocol)
    assert essence(found) == essence(plan(lay_out(tmp_path / "flat"), protocol))
    assert len(found.records) == 32
    assert all("is a copy of" in one.reason for one in found.skipped)


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_gives_the_same_data_set(tmp_path, form):
    data = lay_out(tmp_path / "data", LAYOUTS["official"])
    assert essence(
        plan(tmp_path / shutil.make_archive(str(tmp_path / "packed"), form, data))
    ) == essence(plan(data))


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../escaped.png", "x")
    with pytest.raises(InputError, match="points outside"):
        archives.unpack(tmp_path / "a.zip", tmp_path / "out")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
    archives.unpack(tmp_path / "a.tar", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar", "a.zip", "out"]


def test_a_truncated_or_oversized_archive_is_refused(tmp_path, monkeypatch):
    whole = tmp_path / shutil.make_archive(
        str(tmp_path / "whole"), "gztar", lay_out(tmp_path / "data")
    )
    with pytest.raises(InputError, match="damaged or incomplete"):
        plan(write(tmp_path / "cut.tar.gz", whole.read_bytes()[:20_000]))
    monkeypatch.setattr(archives, "MOST_BYTES", 5_000)
    with pytest.raises(InputError, match="which are the limits"):
        plan(whole)


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_FILES", 31)
    with pytest.raises(InputError, match="more than 31 files"):
        plan(lay_out(tmp_path / "data"))


def test_a_folder_that_contradicts_a_name_is_named(tmp_path):
    data, name = lay_out(tmp_path / "data", ["{label}"]), NAMES[0][0]
    (data / "benign" / name).rename(data / "malignant" / name)
    with pytest.raises(InputError, match=f"disagree on the label of malignant/{name}"):
        plan(data)


def test_equal_pixels_with_two_labels_are_named(tmp_path):
    data = lay_out(tmp_path / "data")
    write(data / NAMES[-1][0], encoded(noise(0), "BMP"))
    with pytest.raises(InputError, match=f"{NAMES[0][0]}.*{NAMES[-1][0]}.*two labels"):
        plan(data)


def test_a_few_damaged_images_are_listed_and_many_stop_the_run(tmp_path):
    data = lay_out(tmp_path / "data")
    write(data / NAMES[0][0], encoded(noise(0))[:-30])
    [skipped] = plan(data).skipped
    assert (skipped.path, "damaged" in skipped.reason) == (NAMES[0][0], True)
    write(data / NAMES[1][0], b"")
    with pytest.raises(InputError, match=r"2 of the 32 images .* the limit is 5%"):
        plan(data)


def test_a_whole_slide_is_told_to_be_tiled(tmp_path):
    data = lay_out(tmp_path / "data")
    write(data / NAMES[0][0], encoded(Image.new("1", (7000, 6000))))
    with pytest.raises(InputError, match=r"more than 40,000,000 pixels.*tiles"):
        plan(data)
    write(data / "case.SVS", b"II*\0")
    with pytest.raises(InputError, match=r"case\.SVS.*tiles"):
        plan(data)


def three_classes(root):
    rows = []
    for index in range(24):
        label, patient = (
            ["in situ", "invasive", "normal é"][index % 3],
            index // 2 + 100 * (index % 3),
        )
        path = f"{label}/{patient}_{index}.{['PNG', 'Jpeg', 'tif', 'BMP'][index % 4]}"
        write(
            root / path,
            encoded(noise(index, (20 + index, 30)), ["PNG", "JPEG", "TIFF", "BMP"][index % 4]),
        )
        rows.append((path, label, str(patient)))
    return rows


def test_unknown_patients_stop_the_default_protocol(tmp_path):
    three_classes(tmp_path / "data")
    with pytest.raises(InputError, match=r"--patient-pattern.*manifest.*--protocol paper"):
        plan(tmp_path / "data")
    assert plan(tmp_path / "data", "paper").classes == ["in situ", "invasive", "normal é"]
    with pytest.raises(InputError, match="does not match"):
        plan(tmp_path / "data", pattern="^P([0-9]+)")


@pytest.mark.parametrize(
    ("header", "separator", "encoding"),
    [
        ("path,label,patient", ",", "utf-8"),
        ("\ufeffMy study;;;\r\n;;;\r\n Path ;LABEL;Patient;", " ;", "utf-8"),
        ("path\tlabel\tpatient", "\t", "utf-16"),
        ("path,label,patient", ",", "cp1252"),
    ],
)
def test_a_manifest_and_a_pattern_give_the_same_data_set(tmp_path, header, separator, encoding):
    rows = three_classes(tmp_path / "data")
    lines = [
        header,
        *(separator.join((path.replace("/", "\\"), *rest)) for path, *rest in rows),
        "",
    ]
    manifest = write(tmp_path / "data/list.csv", "\r\n".join(lines).encode(encoding))
    assert plan(manifest).records == plan(tmp_path / "data", pattern="^([0-9]+)_").records


def test_inspect_counts_the_real_sample(shared, command):
    status, stdout, _ = command("inspect", shared / "data/breakhis-sample", "--json")
    summary = json.loads(stdout)
    assert (status, summary["images"] + len(summary["skipped"]), summary["patients"]) == (
        0,
        649,
        35,
    )
    assert summary["magnifications"]["40X"] == 185
    assert summary["patients_by_class"] == {"benign": 11, "malignant": 24}
    assert sum(side["patients"] for side in summary["splits"].values()) == 35


def test_inspect_shows_counts_even_when_a_run_would_stop(shared, command):
    status, stdout, stderr = command(
        "inspect", shared / "data/idc-patches", "--patient-pattern", "^([0-9]+)_"
    )
    assert (status, "228 images of 2 patients" in stdout, "need 6" in stderr) == (0, True, True)
    assert (
        histovote.inspect(shared / "data/idc-patches", protocol="paper", names_only=True)["problem"]
        is None
    )


def test_subtypes_leave_out_the_rare_and_the_slide_filed_twice(tmp_path):
    names = [
        f"SOB_{code}-14-{case}-40-001.png"
        for code, cases in {
            "B_A": [1, 2],
            "B_F": [3, 4, 5],
            "M_DC": [6, 7, 8, 9],
            "M_LC": [9],
        }.items()
        for case in cases
    ]
    for index, name in enumerate(names):
        write(tmp_path / name, encoded(noise(min(index, 8))))
    summary = histovote.inspect(tmp_path, target="subtype", folds=2)
    assert (summary["classes"], summary["problem"]) == (
        {"ductal_carcinoma": 3, "fibroadenoma": 3},
        None,
    )
    assert {one["reason"] for one in summary["skipped"] if "copy" not in one["reason"]} == {
        "adenosis has 2 of the 3 cases that the folds need",
        "its slide is filed as ductal_carcinoma and lobular_carcinoma",
    }
