"""The command line's grammar. It imports no library, so that --help answers at once."""

import argparse
from typing import NoReturn

from histovote.errors import InputError

_EPILOG = (
    "Exit status: 0 done, 2 bad input, 3 finished but the gate refused the model, 1 a bug. "
    "histovote is a research tool, not a medical device."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="histovote",
        description=(
            "Train ensembles on histology images or tables, check them on unseen patients, and "
            "serve them."
        ),
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            allow_abbrev=False,
        )

    _demo(command("demo", "run the pipeline on synthetic images"))
    _inspect(command("inspect", "show what a run would use, and how it would split it"))
    _run(command("run", "train, select, check and push an ensemble for images"))
    _tabular(command("tabular", "train, select, check and push an ensemble for a table"))
    _predict(command("predict", "label images or rows with the pushed model, as CSV"))
    _serve(command("serve", "serve the pushed model over HTTP, with a page to try it"))
    _rank(command("rank", "rank your own models with Scott-Knott and Borda count"))
    _fetch(command("fetch", "download and unpack a public data set"))
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", default="histovote-demo", help="default: %(default)s"
    )
    parser.add_argument(
        "--tabular", action="store_true", help="run the table pipeline on WDBC instead"
    )


def _inspect(parser: argparse.ArgumentParser) -> None:
    _image_data(parser)
    _splitting(parser)
    parser.add_argument(
        "--out", metavar="DIR", help="an earlier run, whose patients keep their sides"
    )
    parser.add_argument(
        "--names-only", action="store_true", help="open no image: misses damage and copies"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def _run(parser: argparse.ArgumentParser) -> None:
    _image_data(parser)
    _pipeline(parser)
    parser.add_argument(
        "--backbones", metavar="RES50,MOBN", help="default: the recipe's, where weights can be had"
    )
    parser.add_argument(
        "--weights", metavar="DIR", help="a folder of weights, tried before the hub"
    )
    parser.add_argument("--epochs", type=int, metavar="N", help="default: the recipe's")


def _tabular(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a CSV, ARFF or xlsx table, or a UCI breast-cancer file"
    )
    _pipeline(parser)
    parser.add_argument("--label", metavar="COLUMN", help="the column to predict")
    parser.add_argument(
        "--id", metavar="COLUMN", help="the patient's id; rows that share one stay together"
    )
    for name, purpose in [
        ("drop", "columns to leave out"),
        ("keep", "columns to use although they look like ids"),
        ("nominal", "number columns that hold categories"),
    ]:
        parser.add_argument(f"--{name}", metavar="A,B", action="extend", type=_names, help=purpose)


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="DIR", help="the output folder of a run")
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", help="images, folders or manifests; or tables"
    )
    parser.add_argument(
        "--magnification", metavar="40X", help="default: from each file's name or folder"
    )
    parser.add_argument(
        "--by-patient", action="store_true", help="print one verdict for each patient"
    )
    _patient_pattern(parser)
    parser.add_argument(
        "--heatmaps", metavar="FOLDER", help="save the regions that drove each prediction"
    )


def _serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="DIR", help="the output folder of a run")
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8501, help="default: %(default)s")


def _rank(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scores",
        metavar="SCORES.csv",
        help="candidate,fold,accuracy,... or a column for each candidate",
    )
    parser.add_argument(
        "--design",
        choices=["blocked", "one-way"],
        default="blocked",
        help="blocked (default) if candidates share folds",
    )
    parser.add_argument("--alpha", type=float, default=0.05, help="default: %(default)s")
    parser.add_argument(
        "--metric", help="the metric to cluster on; default: accuracy, or else the first"
    )
    parser.add_argument(
        "--lower-is-better",
        metavar="A,B",
        nargs="?",
        const=["*"],
        action="extend",
        type=_names,
        help="these metrics, or with no names all of them",
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="save the Scott-Knott plot as .svg, .png or .pdf"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def _fetch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=["breakhis"])
    parser.add_argument("--out", metavar="DIR", required=True)
    parser.add_argument("--url", help="a mirror of the archive")
    parser.add_argument("--sha256", help="the checksum to expect, if the mirror's differs")


def _image_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a folder of images, a .zip or .tar.gz, or a manifest"
    )
    _patient_pattern(parser)
    parser.add_argument(
        "--recipe",
        choices=["default", "paper"],
        help="paper is the published method; it goes with --protocol paper",
    )
    parser.add_argument(
        "--target", choices=["label", "subtype"], help="subtype predicts BreakHis's tumour types"
    )


def _patient_pattern(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--patient-pattern",
        metavar="REGEX",
        help="finds the patient in a file name, as in '^([0-9]+)_'",
    )


def _splitting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="settings in YAML; flags override them")
    parser.add_argument(
        "--protocol",
        choices=["patient", "paper"],
        help="patient (default) keeps each patient on one side",
    )
    parser.add_argument(
        "--folds", type=int, metavar="N", help="default: 5 for images, 10 for a table"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")


def _pipeline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="a new folder, or an earlier run's"
    )
    _splitting(parser)
    parser.add_argument("--positive", metavar="CLASS", help="the class to detect")
    parser.add_argument(
        "--runner", choices=["beam", "local"], help="TFX's orchestrator; default: beam"
    )


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
