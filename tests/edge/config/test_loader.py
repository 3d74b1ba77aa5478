import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from siamese_edge.edge.config.loader import read_settings
from siamese_edge.edge.config.station import StationSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.storage.settings_file import write_settings

CANONICAL_SETTINGS = "name: press\nmqtt:\n  broker: mqtt://plc:1883\n  teaching: true\ncamera:\n  source: 0\n"

NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 80))


@pytest.fixture
def parse_settings(tmp_path):
    def write_and_parse(text):
        (tmp_path / "station.yaml").write_bytes(text.encode())
        return read_settings(tmp_path / "station.yaml")

    return write_and_parse


def iterate_fields(model):
    for name, field in model.model_fields.items():
        yield name, field
        if isinstance(field.default, BaseModel):
            yield from iterate_fields(type(field.default))


def test_new_file_has_every_setting_with_description(tmp_path):
    write_settings(tmp_path / "station.yaml", StationSettings(name="press"))
    text = " ".join((tmp_path / "station.yaml").read_text().replace("#", " ").split())
    for name, field in iterate_fields(StationSettings):
        assert field.description and field.description in text and f"{name}:" in text


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sampled_from(["null", "no", "007", "1:30", "~", "a: b", "- 'x\""])
    | st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="/+#"), min_size=1, max_size=8)
)
def test_written_settings_round_trip(tmp_path_factory, name):
    path, written = tmp_path_factory.getbasetemp() / "round-trip.yaml", StationSettings(name=name)
    write_settings(path, written)
    assert read_settings(path) == written


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CANONICAL_SETTINGS,
        CANONICAL_SETTINGS.replace("\n", "\r\n"),
        CANONICAL_SETTINGS.replace("\n", "  \n\n"),
        CANONICAL_SETTINGS.replace("true", "Yes"),
        CANONICAL_SETTINGS.replace("0\n", '"0"\n'),
        "---\n# Press 3\n" + CANONICAL_SETTINGS + "modbus:\n  # enabled: true\n",
    ],
)
def test_yaml_variants_parse_identically(parse_settings, text):
    assert parse_settings(text) == parse_settings(CANONICAL_SETTINGS)
    assert parse_settings(text).mqtt.teaching is True


@pytest.mark.parametrize("text", ["backend: cpu-fp32\n", "name:\n"])
def test_missing_name_defaults_to_directory_name(tmp_path, text):
    path = tmp_path / "press #3" / "station.yaml"
    path.parent.mkdir()
    path.write_text(text)
    assert read_settings(path).name == "press -3"


def test_plain_alias_is_accepted(parse_settings):
    assert parse_settings("name: &name press\nmqtt:\n  username: *name\n").mqtt.username == "press"


@pytest.mark.parametrize("name", ["007", "no", "1:30", "1.10", "2027-01-05"])
def test_numeric_looking_text_stays_text(parse_settings, name):
    assert parse_settings(f"name: {name}").name == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CANONICAL_SETTINGS.replace("broker", "brocker"),
            "line 3: there is no setting 'mqtt.brocker'. Did you mean mqtt.broker?",
        ),
        (
            CANONICAL_SETTINGS.replace("  teaching", "teaching"),
            "line 4: there is no setting 'teaching'. Did you mean mqtt.teaching?",
        ),
        (CANONICAL_SETTINGS.replace("  broker", "\tbroker"), "line 3: .*not tabs"),
        (CANONICAL_SETTINGS.replace("true", "maybe"), "line 4: mqtt.teaching: .*boolean"),
        (CANONICAL_SETTINGS + "mqtt:\n  teaching: false\n", "line 7: 'mqtt' is already set on line 2"),
        (CANONICAL_SETTINGS + "web: 8080\n", "line 7: web is a section"),
        (CANONICAL_SETTINGS + "backend: gpu\n", "line 7: backend: .*cpu-int8"),
        (CANONICAL_SETTINGS + "version: 2\nnovelty: 1\n", "newer release"),
        (CANONICAL_SETTINGS.replace("press", "hall/press"), "line 1: name: .*topics"),
        (CANONICAL_SETTINGS.replace("plc:", "me:secret@plc:"), "line 3: mqtt.broker"),
        (CANONICAL_SETTINGS.replace("source: 0", "source: 'rtsp://me:secret@camera"), "line 6"),
        (CANONICAL_SETTINGS.replace("source: 0", "source:rtsp://me:secret@camera\n  fps: 1"), "line 7"),
        (CANONICAL_SETTINGS.replace("source: 0", "rtsp://me:secret@camera: 1"), "line 6"),
        ("name: &loop [*loop]", "nest"),
        pytest.param(NESTED_ALIASES + "? *a79\n: 1\n", "remove nested aliases", id="nested aliases as a key"),
        pytest.param(f"? {{{NESTED_ALIASES.replace(chr(10), ', ')}}}\n: 1\n", "nested aliases", id="aliases in a key"),
        pytest.param("name: " + "[" * 100_000, "nest deeper than 6", id="deep nesting"),
        pytest.param("#" * 10**6 + "\n", "larger than 1 MB", id="large file"),
        ("? [secret]\n: 1\n", "line 1: a key must be a name"),
        ("", "holds no settings"),
    ],
)
def test_invalid_settings_give_one_line_without_password(parse_settings, text, message):
    with pytest.raises(UserError, match=message) as refusal:
        parse_settings(text)
    assert "\n" not in str(refusal.value) and "secret" not in str(refusal.value)
