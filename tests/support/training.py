"""Fitting with only the arguments that a test cares about."""

from earmark_trainer.data.mixing import Mixer
from earmark_trainer.fitting import loop


def fit(network, train, validation, recipe, *, initial=None, **task):
    mixer = Mixer(network.sample_rate, [], None)
    return loop.fit(
        network, loop.Task(train, recipe, mixer, validation=validation, **task), initial
    )
