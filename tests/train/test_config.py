import pytest
import yaml

from siamese_edge.edge.core.errors import UserError
from siamese_edge.train.config import PRESETS_DIRECTORY, load_config

DIGITS_PATH = PRESETS_DIRECTORY / "digits.yaml"


def test_override_keeps_other_keys_and_saved_config_round_trips(tmp_path):
    config = load_config(DIGITS_PATH, ["margin.end=2", "learning_rate=1e-4"])
    assert (config.margin.schedule, config.margin.end, config.learning_rate) == ("linear", 2, 1e-4)
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    assert load_config(tmp_path / "config.yaml") == config


def test_saved_config_has_exact_keys():
    values = yaml.safe_load(load_config(DIGITS_PATH).to_yaml())
    sections = {key: " ".join(value) for key, value in values.items() if isinstance(value, dict)}
    assert " ".join(values) == (
        "version name network distance loss miner margin stream augment split epochs steps learning_rate patience seed"
    )
    assert sections == {
        "network": "kind outputs normalise width height depth frozen",
        "margin": "schedule start hold_epochs end",
        "stream": "kind size hard_positives hard_negatives classes images subset mine_every",
        "augment": "rotate shift zoom light mirror flip",
        "split": "by test validation shots",
    }


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("loss=hinge", "'contrastive', 'energy' or 'triplet'"),
        ("margin.strat=1", "margin.strat"),
        ("epochs=0", "epochs"),
        ("epochs", "gives no value"),
        ("epochs.more=1", "has no subkeys"),
        ("epochs=[", "not valid YAML"),
        ("name=2020-13-45", "not valid YAML"),
    ],
)
def test_invalid_override_raises_one_line_error(override, message):
    with pytest.raises(UserError, match=message) as error:
        load_config(DIGITS_PATH, [override])
    assert "\n" not in str(error.value)


NESTED_ALIASES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(16))


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "holds no settings"), ("name: !unknown x", "not valid YAML"), (NESTED_ALIASES, "nested aliases")],
    ids=["empty", "unknown tag", "nested aliases"],
)
def test_invalid_config_file_raises_user_error(tmp_path, content, message):
    (tmp_path / "config.yaml").write_text(content)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "config.yaml")
