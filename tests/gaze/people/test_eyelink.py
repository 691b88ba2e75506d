import pytest

from situated_jax import InputError
from situated_jax.gaze.people import PeopleConfig, read_looks

MONOCULAR = "LEFT\tHTARGET"
AREAS = ["RECTANGLE 1 0 0 100 100 Target", "ELLIPSE 2 200 0 300 100 big rival"]
# 50 ms each: the target, a blink, the ellipse, and a corner of the ellipse's bounding box.
POINTS = ["50.0\t50.0", ".\t.", "250.0\t50.0", "202.0\t2.0"]
EXPECTED = [(0, "Target"), (100, "big rival"), (150, "")]


def format_trial(start, item, eyes=MONOCULAR, areas=AREAS):
    lines = [
        f"MSG\t{start - 9} TRIALID {start}",
        *(f"MSG\t{start - 8} !V IAREA {x}" for x in areas),
    ]
    lines += [
        f"START\t{start}\tLEFT\tSAMPLES",
        f"SAMPLES\tGAZE\t{eyes}\tRATE\t 500.00\tTRACKING\tCR\tFILTER\t2",
    ]
    for ms in range(0, 200, 2):
        lost_eye = ".\t.\t0.0\t" if "RIGHT" in eyes else ""
        lines.append(f"{start + ms}\t{lost_eye}{POINTS[ms // 50]}\t900.0\t...")
        if ms == 110:
            lines.append(f"MSG\t{start + ms} 10 NOUN_ONSET")
    lines += [f"END\t{start + 200}\tSAMPLES", f"MSG\t{start + 201} !V TRIAL_VAR item {item}"]
    return "\n".join([*lines, f"MSG\t{start + 202} !V TRIAL_VAR time late", ""])


def list_looks(looks):
    return list(looks[["time_ms", "look"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("eyes", [MONOCULAR, "LEFT\tRIGHT"])
def test_asc_gives_trials_variables_and_areas(tmp_path, eyes):
    for name in ("s1", "s2"):
        (tmp_path / f"{name}.asc").write_text(
            format_trial(1000, 7, eyes) + format_trial(5000, 3, eyes)
        )
    (tmp_path / "s1.edf").write_bytes(b"\0")
    looks = read_looks(tmp_path)
    assert list_looks(looks) == EXPECTED * 4
    recordings = looks.drop_duplicates("recording")[["participant", "item"]].to_numpy().tolist()
    assert recordings == [["s1", "7"], ["s1", "3"], ["s2", "7"], ["s2", "3"]]


def test_message_offset_sets_zero(tmp_path):
    (path := tmp_path / "s1.asc").write_text(format_trial(1000, 7))
    looks = read_looks(path, PeopleConfig(people_zero="NOUN_ONSET"))
    assert list_looks(looks) == [(time - 100, look) for time, look in EXPECTED]


def test_area_file_and_trials_without_ids(tmp_path):
    (tmp_path / "aoi").mkdir()
    (tmp_path / "aoi/1.ias").write_text(f"# areas\nFREEHAND 1 0,0 150,0 0,150 Target\n{AREAS[1]}\n")
    text = "".join(format_trial(start, start, areas=[]) for start in (1000, 5000))
    text = text.replace("TRIALID", "other").replace("TRIAL_VAR time late", r"IAREA FILE aoi\1.ias")
    (path := tmp_path / "s1.asc").write_text(text)
    looks = read_looks(path)
    assert list_looks(looks) == EXPECTED * 2
    assert list(looks["item"].unique()) == ["1000", "5000"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_trial(1000, 7, areas=[]), "coordinates but no areas"),
        (format_trial(1000, 7, areas=["5 9 RECTANGLE 1 0 0 9 9 a"]), "expected a static RECTANGLE"),
        (format_trial(1000, 7).replace("GAZE", "HREF"), "has no GAZE samples"),
    ],
    ids=["no areas", "dynamic area", "href"],
)
def test_unusable_asc_is_rejected(tmp_path, text, message):
    (path := tmp_path / "s1.asc").write_text(text)
    with pytest.raises(InputError, match=rf"s1\.asc: .*{message}"):
        read_looks(path)
