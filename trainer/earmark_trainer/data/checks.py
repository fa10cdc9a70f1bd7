"""What stops a job before anything is fitted."""

from earmark.errors import InvalidDataset
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.dataset import Dataset


def check_classes(dataset: Dataset, clips: Clips) -> None:
    """Every class must have usable audio, and there must be something to tell it from."""
    usable = set(clips.labels)
    for entry in dataset.entries:
        for label in {*entry.labels, *(note.label for note in entry.annotations or ())} - usable:
            reason = clips.skipped.get(entry.path, "It is silent where the label is.")
            raise InvalidDataset(
                f"The class {label!r} has no usable audio. {entry.path}: {reason} "
                "Mend its files, or take the class out of the dataset."
            )
    if len(clips.labels) + (not clips.targets.any(1).all()) < 2:
        raise InvalidDataset(
            f"The dataset has only the class {(*clips.labels, 'background')[0]!r}, so there is "
            "nothing to tell apart. Give each class a folder, or list files in a CSV with the "
            "header `file,label`. To detect one sound, add a `background` folder of others."
        )
