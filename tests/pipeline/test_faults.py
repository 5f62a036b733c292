import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter

import psutil
import pytest
from PIL import Image

from histovote import storage
from histovote.ingest.pictures import pixel_digest
from histovote.serving import versions
from tests.support import HISTOVOTE, Run, draw_images, histovote, read_csv, write_csv

pytestmark = pytest.mark.slow


def start(run):
    return subprocess.Popen(
        [HISTOVOTE, *map(str, run.image_arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell makes its background jobs ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def executions(run):
    """Each node's output folders, which TFX makes just before it runs the node."""
    return set((run.out / "pipeline/artifacts").glob("*/[a-z]*/*"))


def wait_for_new_node(run, process, seen):
    before = executions(run)
    while process.poll() is None:
        if nodes := {folder.parent.parent.name for folder in executions(run) - before} - seen:
            return nodes.pop()
        time.sleep(0.002)
    return None


def assert_all_end(processes):
    psutil.wait_procs(processes, timeout=10)
    assert [
        one for one in processes if one.is_running() and one.status() != psutil.STATUS_ZOMBIE
    ] == []


def copy_of(image_run, folder):
    shutil.copytree(image_run.folder, folder / "copy")
    return Run(folder / "copy")


def served_files(run):
    return {
        name: storage.read_bytes(run.out / "serving/1" / name)
        for name in storage.files_under(run.out / "serving/1")
    }


def cached_features(run):
    """The backbone and the pixels' digest behind each row of the cache."""
    return Counter(
        (shard.parents[1].name, digest)
        for shard in (run.out / "cache/features").rglob("*.npz")
        for digest in storage.read_arrays(shard)["digests"].tolist()
    )


def ran_again(run):
    return set(run.results["seconds"]) - set(run.results["reused"])


def outcome(run):
    return run.results["groups"], run.splits


def test_a_run_killed_at_every_component_resumes_to_the_same_result(image_run, tmp_path):
    run, killed = Run(tmp_path), set()
    draw_images(run)
    (run.out / "serving").mkdir(parents=True)
    (run.out / ".histovote").touch()
    shutil.copytree(image_run.out / "serving/1", run.out / "serving/1")
    while node := wait_for_new_node(run, process := start(run), killed):
        family = psutil.Process(process.pid).children(recursive=True)
        # In turn, the command dies and takes its worker along, or both die at once.
        for victim in [
            process,
            *(family if len(killed) % 2 or node in ("Ranker", "Pusher") else []),
        ]:
            victim.kill()
        process.communicate()
        assert_all_end(family)
        assert served_files(run) == served_files(image_run)
        killed.add(node)
    assert process.returncode == 0, process.communicate()
    assert killed == set(image_run.results["seconds"])
    assert outcome(run) == outcome(image_run)
    assert set(run.results["reused"]) == killed - {"Pusher", "Report"}
    assert versions.pushed_versions(str(run.out)) == [1, 2]
    assert len(executions(run)) == len(executions(image_run))


def test_ctrl_c_stops_the_run_without_a_traceback(tmp_path):
    run = Run(tmp_path)
    draw_images(run)
    process = start(run)
    assert wait_for_new_node(run, process, {"ExampleGen"})
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=20)
    assert (process.returncode, stderr.splitlines()[-1], "Traceback" in stderr) == (
        130,
        "Stopped.",
        False,
    )
    assert_all_end(family)


def test_only_what_depends_on_a_change_runs_again(image_run, tmp_path):
    run = Run(tmp_path)
    draw_images(run)
    shutil.copytree(image_run.out / "cache", run.out / "cache")
    (run.out / ".histovote").touch()
    shards = set((run.out / "cache/features").rglob("*.npz"))
    histovote(*run.image_arguments)
    assert set((run.out / "cache/features").rglob("*.npz")) == shards
    assert "Nothing has changed" in histovote(*run.image_arguments).stderr

    run.config.write_text(run.config.read_text() + "gate: {max_drop: 0.04}\n")
    histovote(*run.image_arguments)
    assert ran_again(run) == {"Baseline", "Evaluator", "Pusher", "Report"}
    assert (run.results["version"], len(executions(run))) == (1, len(executions(image_run)))

    histovote(*run.image_arguments, "--backbones", "RES50,MOBN,DINO")
    assert ran_again(run) == {
        "Trainer-DINO", "Ensembler", "Ranker", "Exporter", "Baseline", "Evaluator", "Pusher",
        "Report",
    }  # fmt: skip


def test_a_changed_image_alone_passes_through_the_backbones_again(image_run, tmp_path):
    run = copy_of(image_run, tmp_path)
    training = [row["path"] for row in run.splits if row["split"] != "test"]
    changed, relabelled = run.data / training[0], training[-1]
    Image.open(changed).rotate(180).save(changed)
    rows = read_csv((run.data / "manifest.csv").read_text())
    [row] = [row for row in rows if row["path"] == relabelled]
    [row["label"]] = {one["label"] for one in rows} - {row["label"]}
    write_csv(run.data / "manifest.csv", rows)
    run.config.write_text(run.config.read_text() + "gate: {max_drop: 1}\n")
    shards = set((run.out / "cache/features").rglob("*.npz"))

    histovote(*run.image_arguments)
    added = cached_features(run) - cached_features(image_run)
    assert [digest for _, digest in added.elements()] == [pixel_digest(changed.read_bytes())] * 2
    assert shards < set((run.out / "cache/features").rglob("*.npz"))
    assert run.splits == [
        one | {"label": row["label"]} if one["path"] == relabelled else one
        for one in image_run.splits
    ]
    assert run.results["groups"] != image_run.results["groups"]


def test_added_patients_move_nobody_and_a_worse_model_is_refused(image_run, tmp_path):
    from histovote.ingest.synthetic import draw_data_set

    run = copy_of(image_run, tmp_path)
    rows = read_csv((run.data / "manifest.csv").read_text())
    draw_data_set(run.data / "more", 2, 1, ("40X",), (150, 112))
    rows += [
        row | {"path": f"more/{row['path']}", "patient": f"a {row['patient']}"}
        for row in read_csv((run.data / "more/manifest.csv").read_text())
    ]
    os.remove(run.data / "more/manifest.csv")
    write_csv(run.data / "manifest.csv", rows)
    shards = set((run.out / "cache/features").rglob("*.npz"))
    run.config.write_text(
        run.config.read_text().replace("0.001", "1e-9, hidden_units: 1")
        + "gate: {above_chance: false}\n"
    )

    assert "below the served model's" in histovote(*run.image_arguments, status=3).stdout
    assert [row for row in run.splits if not row["path"].startswith("more/")] == image_run.splits
    assert run.results["served_balanced_accuracy"] > run.results["test"]["balanced_accuracy"]
    assert (versions.pushed_versions(str(run.out)), served_files(run)) == (
        [1],
        served_files(image_run),
    )
    assert shards < set((run.out / "cache/features").rglob("*.npz"))
    assert set(cached_features(run).values()) == {1}


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("this user may not mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_gets_one_message_and_the_run_then_resumes(image_run, tmp_path, small_disk):
    run = Run(tmp_path)
    draw_images(run)
    run.out.symlink_to(small_disk)
    done = histovote(*run.image_arguments, status=2)
    assert done.stderr.splitlines()[-1].startswith("error: the disk is full")
    subprocess.run(["mount", "-o", "remount,size=2g", small_disk], check=True)
    histovote(*run.image_arguments)
    assert outcome(run) == outcome(image_run)
    assert "ExampleGen" in json.loads((run.out / "results.json").read_text())["reused"]
