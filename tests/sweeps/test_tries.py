"""What a list of rows pays for, with nothing trained."""

import pytest
from support import small_config

import esbounds
from esbounds.common.config import flat
from esbounds.common.config.tables import TrainConfig
from esbounds.training.tries import prior_settings
from esbounds.workflows.sweeps.grid import points_of
from esbounds.workflows.sweeps.tries import tries_in, tries_owed


def counts(grid, seeds=1, base=None, was_extended=False):
    """The priors to train, then the priors tried, the search and the posteriors tried."""
    base = small_config(base)
    configs = [base.with_values(point) for point in points_of(grid, seeds, base)]
    owed = tries_owed(configs, tries_in(base), was_extended=was_extended)
    return len(set(map(prior_settings, configs))), *owed.values()


@pytest.mark.parametrize(
    ("grid", "seeds", "expected"),
    [
        ({"train.epochs": [1, 2], "head.epochs": [1, 2, 3]}, 1, (1, 1, False, 6)),
        ({"train.objective": ["catoni", "betting"]}, 3, (3, 3, False, 6)),
        ({"train.seed": [4, 9], "prior.scale": [0.1, 0.2]}, 1, (4, 4, False, 4)),
        ({"data.split_seed": [1, 2], "data.scaling": ["auto", "none"]}, 1, (4, 4, False, 4)),
        ({"data.backbone": ["a", "b"], "model.radius": [1, 2]}, 1, (4, 4, False, 4)),
        ({"certify.p_min": [0.1, 0.01], "train.epochs": [1, 2]}, 1, (1, 2, False, 4)),
        ({"certify.methods": ["catoni", "betting"]}, 2, (2, 4, False, 4)),
        ({"train.loss": ["cross-entropy", "smoothed-cross-entropy"]}, 1, (1, 2, False, 2)),
    ],
)
def test_each_prior_and_each_choice_of_bound_is_a_try(grid, seeds, expected):
    assert counts(grid, seeds) == expected


def test_earlier_tries_multiply_and_an_addition_is_a_search():
    declared = {"prior.priors_tried": 5, "prior.adaptive_search": True, "train.posteriors_tried": 7}
    assert counts({"train.epochs": [1, 2]}, 3, declared) == (3, 15, True, 42)
    assert counts({"train.epochs": [1, 2]}, was_extended=True) == (1, 2, True, 2)
    with pytest.raises(esbounds.InputError, match="would pay for 2e"):
        counts({}, 2, {"prior.priors_tried": 10**24})


def test_a_setting_that_is_added_later_makes_another_prior():
    class Train(TrainConfig):
        novelty: int = 0

    class Later(esbounds.Config):
        train: Train = Train()

    first, second = (Later(train={"novelty": value}) for value in (0, 1))
    assert flat(second.model_dump())["train.novelty"] == 1
    assert prior_settings(first) != prior_settings(second)
