import pytest


@pytest.fixture
def no_fit_report(monkeypatch):
    """For a fit of a kind whose report another test draws."""
    monkeypatch.setattr("hmpc_ros.cli.fit.write_fit_report", lambda *_: None)
