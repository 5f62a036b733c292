import numpy as np
import pytest

from histovote.ensemble.candidates import Contest, Member, OutOfFold, build_candidates
from histovote.ensemble.stacking import fit_combiners

LABELS, FOLDS = np.arange(200) % 2, np.arange(200) // 2 % 5


def member(name, mistakes):
    outputs = np.eye(2)[np.where(np.isin(np.arange(200), mistakes), 1 - LABELS, LABELS)]
    inner = [
        (outputs[np.not_equal(FOLDS, fold)], LABELS[np.not_equal(FOLDS, fold)]) for fold in range(6)
    ]
    return Member(name, {name: 1}, OutOfFold(LABELS, FOLDS, outputs, inner))


def test_votes_take_the_best_members_first():
    members = [
        member("worst", range(100, 160)),
        member("best", range(20)),
        member("middle", range(40, 80)),
    ]
    candidates = {one.name: one for one in build_candidates(members, Contest("voting", positive=1))}
    assert list(candidates) == ["best", "middle", "worst", "E2HVA", "E2WVA", "E3HVA", "E3WVA"]
    assert candidates["E2WVA"].members == ["best", "middle"]
    assert candidates["E2HVA"].fold_scores == candidates["best"].fold_scores
    assert candidates["best"].means["accuracy"] == pytest.approx(0.9)
    assert candidates["E3HVA"].means["accuracy"] == 1


def test_four_kernels_give_the_eleven_published_stacks():
    members = [
        member(name, range(20 * index, 20 * index + 20))
        for index, name in enumerate(["SVM-L", "SVM-NP", "SVM-RBF", "SVM-PUK"])
    ]
    stacks = {one.name: one for one in build_candidates(members, Contest("stacking"))[4:]}
    assert set(stacks) == {
        "ELN",
        "ELR",
        "ELP",
        "ENR",
        "ENP",
        "ERP",
        "ELNR",
        "ENPR",
        "ELNP",
        "ELPR",
        "ELNPR",
    }
    assert stacks["ELNR"].means["accuracy"] == 1


def test_a_combiner_learns_which_member_to_trust():
    outputs = np.stack(
        [
            member("contrary", range(200)).out_of_fold.probabilities,
            member("guess", range(100)).out_of_fold.probabilities,
        ]
    )
    [combiner] = fit_combiners([(outputs, LABELS)], seed=0)
    assert combiner.combine(outputs).argmax(axis=1).tolist() == LABELS.tolist()
    assert combiner.hidden_bias.shape == (1, 3)


def test_members_must_share_their_examples():
    other = Member("other", {}, OutOfFold(LABELS, FOLDS[::-1], np.eye(2)[LABELS]))
    with pytest.raises(ValueError, match="different examples"):
        build_candidates([member("one", []), other], Contest("voting", positive=1))


def test_diversity_passes_over_a_twin():
    members = [
        member("best", range(20)),
        member("twin", range(22)),
        member("near", range(10, 40)),
        member("far", range(100, 160)),
    ]
    contest = Contest("voting", member_orders=["accuracy", "diversity", "both"], combiners=["soft"])
    candidates = {one.name: one.members for one in build_candidates(members, contest)}
    assert (candidates["E2WVA"], candidates["D2WVA"]) == (["best", "twin"], ["near", "far"])
    assert len({tuple(own) for own in candidates.values()}) == len(candidates)


@pytest.mark.parametrize("combiner", ["weights", "stack"])
def test_a_fitted_combiner_outvotes_two_weak_members(combiner):
    members = [
        member("best", range(10)),
        member("weak", range(100, 170)),
        member("same", range(100, 170)),
    ]
    candidates = build_candidates(members, Contest("voting", combiners=["soft", combiner]))
    assert [one.means["accuracy"] for one in candidates[-2:]] == pytest.approx([0.65, 0.95])


def test_members_on_one_backbone_pay_for_it_once():
    members = [member("a", []), member("b", [1])]
    members[0].work, members[1].work = {"backbone": 5}, {"backbone": 5, "tail": 1}
    assert build_candidates(members, Contest("voting"))[-1].cost == 6


def test_accuracy_and_diversity_together_keep_the_best_and_skip_its_twin():
    members = [
        member("best", range(20)),
        member("twin", range(22)),
        member("far", range(100, 130)),
        member("near", range(40)),
    ]
    pair = build_candidates(members, Contest("voting", member_orders=["both"], combiners=["soft"]))[
        4
    ]
    assert (pair.name, pair.members) == ("B2WVA", ["best", "far"])
