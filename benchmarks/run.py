"""Measure histovote beside a hand-written Keras script, and print the ratios."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from common import HISTOVOTE, SAMPLE, print_markdown, run_timed
from full_size import full_size
from interfaces import other_interfaces

HERE = Path(__file__).parent
BACKBONES = ["VGG16", "RES50", "MOBN", "INV3", "INRESV2"]
STAGES = ["parts", "sample", "interfaces", "full"]
_FIRST_STEPS = ("ExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "Transform")


def last_json(*command: object) -> dict[str, float]:
    return json.loads(run_timed(*command).stdout.splitlines()[-1])


def parts(backbones: list[str]) -> dict[str, float]:
    """timm runs only if TIMM_PYTHON names a Python that has it."""
    pythons = {
        "histovote": sys.executable,
        "keras": sys.executable,
        "timm": os.environ.get("TIMM_PYTHON"),
    }
    times = {
        who: last_json(python, HERE / "parts.py", who, *backbones)
        for who, python in pythons.items()
        if python
    }
    print_markdown(
        ["ms per image or step", *times],
        (
            [name, *(f"{own[name]:.2f}" if name in own else "" for own in times.values())]
            for name in [*backbones, "head"]
        ),
    )
    totals = {who: sum(own[name] for name in backbones) for who, own in times.items()}
    ratios = {
        "backbones": totals["keras"] / totals["histovote"],
        "heads": times["keras"]["head"] / times["histovote"]["head"],
    }
    return ratios | (
        {"backbones_to_timm": totals["timm"] / totals["histovote"]} if "timm" in totals else {}
    )


def run_paper_recipe(data: Path, out: Path, backbones: list[str]):
    config = out.with_suffix(".yaml")
    # Time does not depend on whether the model is any good.
    config.write_text("{recipe: paper, gate: {above_chance: false, max_drop: 1}}")
    return run_timed(
        HISTOVOTE, "run", data, "--out", out, "--config", config, "--backbones", ",".join(backbones)
    )


def whole_run(data: Path, out: Path, backbones: list[str], baseline_slice: list[str]) -> float:
    ours = run_paper_recipe(data, out, backbones)
    results = json.loads((out / "results.json").read_text())
    again = run_paper_recipe(data, out, backbones)
    theirs = last_json(sys.executable, HERE / "baseline.py", data, out, *baseline_slice)
    images, literal = results["data"]["images"], theirs.pop("literal")
    rows = [
        ("histovote", f"{ours.seconds:.0f} s, {ours.peak_gb:.1f} GB"),
        (
            "its components",
            ", ".join(
                f"{name} {seconds:.0f}"
                for name, seconds in results["seconds"].items()
                if seconds >= 1
            ),
        ),
        (
            "baseline",
            f"{sum(theirs.values()):.0f} s: "
            + ", ".join(f"{name} {seconds:.0f}" for name, seconds in theirs.items()),
        ),
        ("baseline without stored features", f"{literal / 3600:.0f} hours"),
        (
            "ExampleGen to Transform",
            (
                f"{1000 * sum(results['seconds'][name] for name in _FIRST_STEPS) / images:.0f} "
                "ms per image"
            ),
        ),
        ("rerun, nothing changed", f"{again.seconds / ours.seconds:.1%} of the first"),
    ]
    print_markdown([f"{images:,} images", "Measured"], rows)
    return sum(theirs.values()) / ours.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two backbones, and only the sample")
    parser.add_argument("--json", action="store_true", help="end with the ratios as JSON")
    parser.add_argument("--stages", default=",".join(STAGES), help="default: %(default)s")
    parser.add_argument(
        "--keep", type=Path, default=Path("build/full-size"), help="keeps the full-size input"
    )
    arguments = parser.parse_args()
    stages, backbones = (
        (STAGES[:2], ["RES50", "MOBN"])
        if arguments.quick
        else (arguments.stages.split(","), BACKBONES)
    )
    ratios = parts(backbones) if "parts" in stages else {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if "sample" in stages:
            ratios["whole_run"] = whole_run(
                SAMPLE, work / "sample", backbones, ["--images=128", "--epochs=6"]
            )
        if "interfaces" in stages:
            done = run_timed(HISTOVOTE, "run", SAMPLE, "--out", work / "default")
            print(f"The default recipe takes {done.seconds:.0f} s on the sample.\n")
            other_interfaces(work / "default")
        if "full" in stages:
            data = full_size(arguments.keep.resolve())
            inspections = [
                (
                    f"`inspect {flag}`",
                    f"{run_timed(HISTOVOTE, 'inspect', data, flag).seconds:.1f} s",
                )
                for flag in ("--json", "--names-only")
            ]
            print_markdown(["Command", "Measured"], inspections)
            ratios["whole_run_full_size"] = whole_run(
                data, work / "full", backbones, ["--images=256", "--epochs=4"]
            )
    ratios = {name: round(ratio, 2) for name, ratio in ratios.items()}
    if arguments.json:
        print(json.dumps({"ratios": ratios}))
    else:
        print_markdown(["Times as fast", ""], ratios.items())


if __name__ == "__main__":
    main()
