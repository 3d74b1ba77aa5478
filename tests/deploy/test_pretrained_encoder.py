import pytest

from siamese_edge.deploy import pretrained_encoder
from siamese_edge.deploy.pretrained_encoder import get_pretrained_bundle
from tests.support.tiny import create_tiny_bundle


@pytest.fixture(autouse=True)
def _use_empty_cache_and_tiny_encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(pretrained_encoder, "_build_encoder_bundle", create_tiny_bundle)


def test_bundle_with_transformer_has_the_same_id_and_is_built_once(monkeypatch):
    directories = []

    def export_tiny_transformer(directory):
        directories.append(directory)
        create_tiny_bundle(directory, seed=1)

    monkeypatch.setattr(pretrained_encoder, "export_pretrained_transformer", export_tiny_transformer)
    primary_bundle = get_pretrained_bundle(include_transformer=False)
    assert primary_bundle.transformer is None and not directories
    assert get_pretrained_bundle().id == primary_bundle.id
    assert get_pretrained_bundle().transformer.manifest.name == "tiny-1"
    assert len(directories) == 1


def test_weights_directory_without_transformer_gives_the_primary_encoder_alone(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SIAMESE_EDGE_WEIGHTS", str(tmp_path))
    assert get_pretrained_bundle().transformer is None
    assert "only the profile fast" in caplog.text and "in the subdirectory transformer" in caplog.text
