import pytest

from situated_jax.grounding import page


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("prompt1/0.png", "prompt1/0.png"),
        (r"C:\images\prompt1\0.png", "prompt1/0.png"),
        ("elsewhere/0.png", "0.png"),
        ("../private.png", None),
        ("notes.txt", None),
    ],
)
def test_image_lookup_stays_in_directory(tmp_path, file_name, expected):
    directory = tmp_path / "images"
    (directory / "prompt1").mkdir(parents=True)
    for name in ("prompt1/0.png", "0.png", "../private.png", "notes.txt"):
        (directory / name).touch()
    assert page.find_image_file(file_name, directory) == (expected and directory / expected)
