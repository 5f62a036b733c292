"""The `histovote` command: call a job, print its result, and choose the exit status."""

import atexit
import errno
import gc
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import histovote
from histovote.errors import DISK_FULL, InputError, PipelineError
from histovote.pipeline.arguments import build_parser

DONE, BUG, BAD_INPUT, REFUSED = 0, 1, 2, 3

Options = dict[str, Any]


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, PipelineError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else BUG
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if not is_full and error.filename is None:
            raise
        print(
            f"error: {DISK_FULL if is_full else f'{error.filename}: {error.strerror}.'}",
            file=sys.stderr,
        )
        return BAD_INPUT


def _dispatch(arguments: Sequence[str] | None) -> int:
    parser = build_parser()
    options = vars(parser.parse_args(arguments))
    command = options.pop("command")
    if options.pop("version"):
        from importlib.metadata import version

        print(f"histovote {version('histovote')}")
        return DONE
    if command is None:
        parser.error("name a command")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("NO_GCE_CHECK", "true")
    # Python's last search for garbage takes over a second once TensorFlow is loaded.
    atexit.register(gc.freeze)
    # What the libraries say about their own future is of no use to whoever runs a command.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return _COMMANDS[command](options)


def _watched(job: Callable[..., Any], options: Options) -> Any:
    from histovote.pipeline.terminal import showing_progress

    with showing_progress():
        return job(**options)


def _pipeline(job: Callable[..., Any], options: Options) -> int:
    from histovote.pipeline.summaries import print_run

    results = _watched(job, options)
    print_run(results, options["out"])
    return DONE if results["blessed"] else REFUSED


def _demo(options: Options) -> int:
    from histovote.pipeline.demo import demo

    return _pipeline(demo, options)


def _inspect(options: Options) -> int:
    from histovote.pipeline.summaries import print_inspection

    as_json = options.pop("json")
    summary = _watched(histovote.inspect, options)
    (_print_json if as_json else print_inspection)(summary)
    if summary["problem"]:
        print(f"A run would stop: {summary['problem']}", file=sys.stderr)
    return DONE


def _predict(options: Options) -> int:
    from histovote.ingest.sheets import csv_text

    answers = _watched(histovote.predict, options)
    sys.stdout.write(csv_text(answers.table()))
    for skipped in answers.skipped:
        print(f"error: {skipped.path}: {skipped.reason}.", file=sys.stderr)
    return BAD_INPUT if answers.skipped else DONE


def _rank(options: Options) -> int:
    from histovote.pipeline.summaries import print_ranking

    (_print_json if options.pop("json") else print_ranking)(histovote.rank(**options))
    return DONE


def _serve(options: Options) -> int:
    _watched(histovote.serve, options)
    return DONE


def _fetch(options: Options) -> int:
    from histovote.ingest.fetch import CITATION_AND_TERMS

    folder = _watched(histovote.fetch, options)
    print(f"{CITATION_AND_TERMS}\n\nThe images are in {folder}")
    return DONE


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


_COMMANDS: dict[str, Callable[[Options], int]] = {
    "demo": _demo,
    "inspect": _inspect,
    "run": lambda options: _pipeline(histovote.run, options),
    "tabular": lambda options: _pipeline(histovote.tabular, options),
    "predict": _predict,
    "serve": _serve,
    "rank": _rank,
    "fetch": _fetch,
}
