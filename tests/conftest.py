import io

import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from bayes_aarm.plots import style

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but saved blank. Drawing is most of the time of a small run."""
    blank = io.BytesIO()
    Image.new("RGB", (1, 1)).save(blank, "PNG")
    monkeypatch.setattr(style, "render", lambda figure, kind: blank.getvalue())
