import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """Leaves out the rendering of figures, which takes most of a report's time."""
    monkeypatch.setattr("gele_ray.report.canvas.render", lambda figure, form: b"figure")
