import sqlite3
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Box, Size
from siamese_edge.edge.storage import migrations, recipes

EXEMPLARS = st.builds(
    Exemplar,
    st.sampled_from("abcde"),
    st.sampled_from(["good", "dent", "007", "'; --"]),
    st.just(Size(64, 48)),
    st.sampled_from([None, Box(1, 2, 3, 4)]),
    st.sampled_from([None, "1e3"]),
)
REVISIONS = st.tuples(st.lists(EXEMPLARS, unique_by=lambda item: item.id), st.integers(0, 5), st.sampled_from([1, 2.5]))


@given(st.lists(REVISIONS, min_size=1, max_size=6))
def test_every_revision_loads_as_saved(revisions):
    with closing(sqlite3.connect(":memory:")) as connection:
        migrations.apply_migrations(connection)
        saved, latest_labels = [recipes.create_empty_recipe(connection, "cap")], {}
        recipes.insert_recipe(connection, saved[0])
        for images, exemplar_count, escape_cost in revisions:
            exemplars, check_parts = tuple(images[:exemplar_count]), tuple(images[exemplar_count:])
            saved.append(Recipe(1, "cap", len(saved), RecipeSettings(escape_cost=escape_cost), exemplars, check_parts))
            recipes.save_revision(connection, saved[-1])
            latest_labels |= {image.id: image.label for image in images}
        assert [recipes.load_recipe(connection, "cap", revision) for revision in range(len(saved))] == saved
        assert recipes.get_latest_labels(connection, 1) == latest_labels
