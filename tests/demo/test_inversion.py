import functools

from zymase import cli
from zymase.demo import inversion


def test_demo_recovers_the_model_and_saves_a_picture(tmp_path, capsys, monkeypatch):
    models = []
    small = functools.partial(inversion.invert, size=60, iterations=15)
    monkeypatch.setattr(inversion, "invert", lambda: models.append(small()) or models[0])
    assert cli.main(["demo", "--picture", str(tmp_path / "models.png")]) == 0
    assert models[0].error(models[0].recovered) < 0.75
    assert (tmp_path / "models.png").read_bytes().startswith(b"\x89PNG")
    assert "x NumPy's speed" in capsys.readouterr().out


def test_a_picture_that_cannot_be_saved_is_refused_before_the_work(tmp_path, capsys):
    assert cli.main(["demo", "--picture", str(tmp_path / "missing" / "models.png")]) == 1
    assert capsys.readouterr().out == ""
