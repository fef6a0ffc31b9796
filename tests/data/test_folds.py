import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

from bcde_tf.data.problem import Given, Options, prepare

ROWS = np.arange(100.0)
GROUPS, TIMES = ROWS % 12, (ROWS * 37) % 25


def folds_of(cv=None, **more):
    """Each row's x is its number, and a tenth of the rows have no target."""
    problem = prepare(Given(ROWS, np.where(ROWS % 10 == 3, np.nan, ROWS), **more), Options(cv=cv))
    numbers, made = problem.x[:, 0].astype(int), problem.folds
    held = np.concatenate([fold.held for fold in [*made.judging, *made.filling]])
    assert sorted(held) == list(range(len(numbers)))
    return made.judged, [(numbers[fold.train], numbers[fold.held]) for fold in made.judging]


@pytest.mark.parametrize("cv", [None, 3, ShuffleSplit(3, test_size=0.3, random_state=0)])
def test_every_pair_is_left_out_once(cv):
    judged, folds = folds_of(cv)
    assert judged == "new rows"
    assert not any(np.isin(held, train).any() for train, held in folds)


def test_groups_stay_on_one_side():
    judged, folds = folds_of(groups=GROUPS.astype(str))
    assert judged == "new groups"
    assert not any(np.isin(GROUPS[held], GROUPS[train]).any() for train, held in folds)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_later_times_are_judged_by_earlier_ones(groups):
    judged, folds = folds_of(times=TIMES, groups=groups)
    assert judged == ("later times" if groups is None else "later times of new groups")
    assert all(TIMES[train].max() < TIMES[held].min() for train, held in folds)
    assert folds_of(TimeSeriesSplit(3))[0] == "later times"


def test_many_pairs_get_one_split():
    assert len(prepare(Given(np.arange(2000.0), np.arange(2000.0)), Options()).folds.judging) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cv": KFold(3), "groups": GROUPS}, "a group on both sides"),
        ({"cv": LeaveOneOut()}, "more splits than the limit"),
        ({"cv": 3, "times": TIMES}, "only one of them"),
        ({"groups": 0 * GROUPS}, "in one group"),
        ({"groups": GROUPS[:9]}, "one value for each"),
        ({"sample_weight": ROWS - 1}, "at least 0"),
        ({"times": np.where(ROWS == 5, np.nan, TIMES)}, "time of row 5 is blank"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_folds_that_would_mislead_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        folds_of(**arguments)
