import pytest

from ctrstream.files import text
from tests.service.files.file_cases import Reader


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)


@pytest.fixture(params=[None, 1, 45], ids=["one-block", "line-blocks", "small-blocks"])
def _any_blocks(request, monkeypatch):
    """Where a file's blocks end must not change how it is read."""
    if request.param:
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", request.param)
