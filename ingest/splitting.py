"""Deal whole patients into folds and a held-out set, each with patients of every class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from histovote.errors import InputError
from histovote.ingest.dataset import HELD_OUT, POOLED, Protocol, Record, power

_DRAWS = 16
_SWAPS_PER_DRAW = 400
_MISSING_CLASS = 1_000_000

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class SplitOptions:
    protocol: Protocol
    folds: int
    test_share: float
    seed: int


def split(
    records: Sequence[Record],
    units: Sequence[str],
    options: SplitOptions,
    earlier: Mapping[str, int] | None = None,
    *,
    source: str = "the data",
    noun: str = "patients",
) -> list[int]:
    """Each record's fold, or `HELD_OUT`. Records of one unit stay together.

    Units in `earlier` keep the fold that it gives them. Only names, labels, magnifications and
    the seed decide the result. `source` and `noun` name the data and its units in errors.
    """
    unit_names, unit_of = np.unique(units, return_inverse=True)
    classes, class_of = np.unique([record.label for record in records], return_inverse=True)
    _, power_of = np.unique([record.magnification for record in records], return_inverse=True)
    counts = np.zeros((len(unit_names), power_of.max() + 1, len(classes)), dtype=np.int64)
    np.add.at(counts, (unit_of, power_of, class_of), 1)
    _check_enough(counts, classes.tolist(), options, source, noun)

    held_out = options.folds if options.test_share else None
    known = {unit: held_out if fold == HELD_OUT else fold for unit, fold in (earlier or {}).items()}
    fixed = np.array([known.get(unit, -1) for unit in unit_names.tolist()])
    sides = _best_draw(counts, fixed, options)
    if not _side_totals(counts.sum(axis=1), sides, len(_shares(options))).all():
        advice = "use a new output folder" if earlier else "set fewer folds"
        raise InputError(
            f"the {noun} of {source} cannot be dealt so that {options.folds} folds and a held-out "
            f"set each have every class. Add {noun}, or {advice}."
        )
    return np.where(sides == options.folds, HELD_OUT, sides)[unit_of].tolist()


def plan_groups(records: Sequence[Record], folds: int) -> list[str]:
    """The magnifications that have every class in every fold, then `POOLED` if any has not."""
    classes = {record.label for record in records}
    cells: dict[str, set[tuple[int, str]]] = {record.magnification: set() for record in records}
    for record in records:
        if record.fold != HELD_OUT:
            cells[record.magnification].add((record.fold, record.label))
    own = [name for name in cells if name and len(cells[name]) == folds * len(classes)]
    return sorted(own, key=power) + [POOLED] * (len(own) < len(cells))


def _check_enough(
    counts: Integers, classes: list[str], options: SplitOptions, source: str, noun: str
) -> None:
    if len(classes) < 2:
        raise InputError(f"{source} has only one class, {classes[0]}. At least two are needed.")
    per_class = counts.any(axis=1).sum(axis=0)
    fewest, needed = int(per_class.min()), len(_shares(options))
    if fewest < needed:
        advice = f"Add {noun}" + (f", or set folds: {fewest - 1}" if fewest > 2 else "")
        raise InputError(
            f"{source} has {fewest} {classes[per_class.argmin()]} "
            f"{noun if fewest > 1 else noun.removesuffix('s')}; "
            f"{options.folds} folds and a held-out set need {needed}. {advice}."
        )


def _shares(options: SplitOptions) -> NDArray[np.float64]:
    """The part of the data that each side should get: the folds, then the held-out set."""
    folds = [(1 - options.test_share) / options.folds] * options.folds
    return np.array(folds + [options.test_share] * (options.test_share > 0))


def _best_draw(counts: Integers, fixed: Integers, options: SplitOptions) -> Integers:
    """Of a few random deals, the one with the fewest gaps and then the most even sides."""
    random, shares = np.random.default_rng(options.seed), _shares(options)
    by_class = counts.sum(axis=1)
    cells = counts.reshape(len(counts), -1)
    strata = by_class.argmax(axis=1)
    if (np.count_nonzero(cells, axis=1) == 1).all():
        strata = strata * cells.shape[1] + cells.argmax(axis=1)
    # Every side needs each class, and should have it at each magnification that can fill them all.
    fillable = (counts.astype(bool).sum(axis=0) >= len(shares)).all(axis=1)
    wanted = np.hstack([by_class, counts[:, fillable].reshape(len(counts), -1)])
    penalties = np.where(np.arange(wanted.shape[1]) < by_class.shape[1], _MISSING_CLASS, 1)
    draws = []
    for _ in range(_DRAWS if cells.max() > 1 else 1):
        sides = _deal(strata, by_class.argmax(axis=1), fixed, shares, random)
        gaps = _close_gaps(
            sides, fixed < 0, wanted, penalties, by_class.argmax(axis=1), shares, random
        )
        sizes = _side_totals(by_class, sides, len(shares)) / by_class.sum(axis=0)
        draws.append((gaps, float(np.sum((sizes - shares[:, None]) ** 2)), sides))
    return min(draws, key=lambda draw: draw[:2])[2]


def _deal(
    strata: Integers,
    classes: Integers,
    fixed: Integers,
    shares: NDArray[np.float64],
    random: np.random.Generator,
) -> Integers:
    """Give each free unit to the side that is furthest below its share of the unit's class."""
    sides = fixed.copy()
    for label in np.unique(classes):
        own = classes == label
        dealt = np.bincount(fixed[own & (fixed >= 0)], minlength=len(shares)).tolist()
        free = random.permutation(np.flatnonzero(own & (fixed < 0)))
        order, share_of = random.permutation(len(shares)).tolist(), shares.tolist()
        # Dealing one stratum after another spreads each of them evenly too.
        for unit in free[np.argsort(strata[free], kind="stable")]:
            side = min(order, key=lambda one: dealt[one] and (dealt[one] + 0.5) / share_of[one])
            sides[unit] = side
            dealt[side] += 1
    return sides


def _close_gaps(
    sides: Integers,
    movable: NDArray[np.bool_],
    wanted: Integers,
    penalties: Integers,
    classes: Integers,
    shares: NDArray[np.float64],
    random: np.random.Generator,
) -> int:
    """Swap units in place until no side lacks a wanted column. Returns the penalty that is left."""

    def penalty(totals: Integers) -> int:
        return int(((totals == 0) * penalties).sum())

    totals = _side_totals(wanted, sides, len(shares))
    for _ in range(_SWAPS_PER_DRAW):
        if totals.all():
            break
        side, column = random.choice(np.argwhere(totals == 0))
        donors = np.flatnonzero(movable & (wanted[:, column] > 0))
        if not len(donors):
            continue
        donor = random.choice(donors)
        partners = np.flatnonzero(movable & (sides == side) & (classes == classes[donor]))
        moved = {donor: side} | ({random.choice(partners): sides[donor]} if len(partners) else {})
        after = totals.copy()
        for unit, destination in moved.items():
            after[sides[unit]] -= wanted[unit]
            after[destination] += wanted[unit]
        if penalty(after) <= penalty(totals):
            totals = after
            sides[list(moved)] = list(moved.values())
    return penalty(totals)


def _side_totals(counts: Integers, sides: Integers, side_count: int) -> Integers:
    """(units, columns) -> (sides, columns)."""
    return np.stack([counts[sides == side].sum(axis=0) for side in range(side_count)])
