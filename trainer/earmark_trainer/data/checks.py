"""What stops a job before anything is fitted."""

from earmark.errors import InvalidDataset
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.dataset import Dataset, label_key


def check_classes(dataset: Dataset, clips: Clips) -> None:
    """Every class must have usable audio, and there must be something to tell it from."""
    usable = set(clips.labels)
    for entry in dataset.entries:
        for label in {*entry.classes} - usable:
            reason = clips.skipped.get(entry.path, "It is silent where the label is.")
            raise InvalidDataset(
                f"The class {label!r} has no usable audio. {entry.path}: {reason} "
                "Mend its files, or take the class out of the dataset."
            )
    # A class may have several folders, as in `train/` and `test/`, and needs audio in only one.
    filled = {*map(label_key, usable | {entry.path.parent.name for entry in dataset.entries})}
    for folder in dataset.empty:
        if label_key(folder.name) not in filled:
            reason = dataset.skipped.get(folder, "It holds no recordings.")
            raise InvalidDataset(
                f"The class {folder.name!r} has no usable audio. {folder}: {reason} "
                "Add its recordings, unpacked, or move the folder out of the dataset."
            )
    if len(clips.labels) + (not clips.targets.any(1).all()) < 2:
        raise InvalidDataset(
            f"The dataset has only the class {(*clips.labels, 'background')[0]!r}, so there is "
            "nothing to tell apart. Give each class a folder, or list files in a CSV with the "
            "header `file,label`. To detect one sound, add a `background` folder of others."
        )
