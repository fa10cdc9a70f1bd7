import re
from pathlib import Path

import pytest

from earmark.errors import InvalidInput
from earmark_trainer.fitting.recipe import Augmentation, Recipe, load_recipe, shipped_recipes


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_survives_being_stored(name):
    recipe = load_recipe(name)
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe
    assert load_recipe(f"{name.title()}.toml") == recipe


def test_a_file_changes_only_what_it_names(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes("epochs = 7\r\n\r\n[augment]\r\nmix = 0\r\n".encode("utf-8-sig"))
    assert load_recipe(path) == Recipe(epochs=7, augment=Augmentation(mix=0))
    assert load_recipe(None) == Recipe()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"epoch = 3", "epoch: not a field. Did you mean epochs?"),
        (b"[augment]\nmixup = 1", "augment.mixup: not a field. Did you mean mix?"),
        (b"epochs = 0", "epochs: Input should be greater than or equal to 1"),
        (
            b"[augment]\nmix = 2",
            "is not valid. augment.mix: Input should be less than or equal to 1.",
        ),
        (b'optimiser = "sgd"', "'adamw'"),
        (b"learning_rate = nan", "learning_rate"),
        (b"epochs: 3", "not TOML"),
        ("epochs = 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(InvalidInput, match=re.escape(message)):
        load_recipe(tmp_path / "mine.toml")


def test_a_missing_file_lists_the_shipped_recipes():
    with pytest.raises(InvalidInput, match="abdoli, default"):
        load_recipe("no-such-recipe")


def test_the_manual_lists_every_field():
    manual = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
    fields = [*Recipe.model_fields, *Augmentation.model_fields]
    assert [field for field in fields if f"`{field}`" not in manual] == []
