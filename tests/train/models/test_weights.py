import re

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.train.models.weights import BACKBONE_WEIGHTS, FILE_NAMES, TRANSFORMER_WEIGHTS, WEIGHTS_VARIABLE


@pytest.mark.parametrize("weights", [BACKBONE_WEIGHTS, TRANSFORMER_WEIGHTS])
def test_hub_download_is_pinned_to_a_commit_hash(weights, monkeypatch):
    def download_file(model_id, file_name, revision="main"):
        return f"/{model_id}/{revision}/{file_name}"

    monkeypatch.delenv(WEIGHTS_VARIABLE, raising=False)
    monkeypatch.setattr("siamese_edge.train.models.weights.hf_hub_download", download_file)
    assert re.fullmatch("[0-9a-f]{40}", weights.find_directory().name)


def test_weights_directory_holds_the_transformer_in_a_subdirectory(tmp_path, monkeypatch):
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(tmp_path))
    for name in FILE_NAMES:
        (tmp_path / name).touch()
    assert BACKBONE_WEIGHTS.find_directory() == tmp_path
    with pytest.raises(UserError, match=r"facebook/dinov2-small .* in the subdirectory transformer"):
        TRANSFORMER_WEIGHTS.find_directory()
    (tmp_path / "transformer").mkdir()
    for name in FILE_NAMES:
        (tmp_path / "transformer" / name).touch()
    assert TRANSFORMER_WEIGHTS.find_directory() == tmp_path / "transformer"
