import collections
import gzip
import logging

import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.gaze.people import PeopleConfig, batches, binning, mean_curves, read_looks
from situated_jax.io import text

AREAS = ["target", "rival"]
# One trial: at the target for half of the first bin, and at the rival for all of the second.
EXPECTED = [(0, "", 0.5), (0, "target", 0.5), (50, "rival", 1.0)]


@pytest.fixture
def read(tmp_path):
    def read_file(content, **flags):
        path = tmp_path / "people.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        settings = {f"people_{name}": value for name, value in flags.items()}
        return read_looks(path, PeopleConfig(**settings), AREAS)

    return read_file


def list_looks(looks, columns=("time_ms", "look", "share")):
    return sorted(looks.loc[looks["share"] > 0, list(columns)].itertuples(index=False, name=None))


LONG = "participant,time_ms,object\nZoë,3,target\nZoë,36,\nZoë,70,rival\n"
SAMPLE_REPORT = """\
RECORDING_SESSION_LABEL|TRIAL_INDEX|TIMESTAMP|IP_START_TIME|LEFT_GAZE_X|LEFT_INTEREST_AREA_LABEL|\
RIGHT_GAZE_X|RIGHT_IN_BLINK|RIGHT_INTEREST_AREA_LABEL|SAMPLE_MESSAGE|delay|onset
p|1|700010|700000|.|.|1,5|0|target |.|50|700050
p|1|700020|700000|.|.|9,5|0|.|5" NOUN_END|50|700050
p|1|700030|700000|.|.|.|1|.|.|50|700050
p|1|700050|700000|4,5|rival|.|0|.|x;NOUN|50|700050
""".replace("|", "\t")
FIXATION_REPORT = """\
RECORDING_SESSION_LABEL,TRIAL_INDEX,TRIAL_START_TIME,CURRENT_FIX_START,CURRENT_FIX_END,\
CURRENT_FIX_INTEREST_AREA_LABEL,delay,onset
p,1,700000,0,20,target,50,700050
p,1,700000,30,50,.,50,700050
p,1,700000,60,100,rival,50,700050
"""
PRO_LAB = """\
Recording timestamp|Sensor|Participant name|Event|Presented Stimulus name|Validity left|\
Validity right|AOI hit [one - target]|AOI hit [one - rival]|AOI hit [two - target]
9000000|Eye Tracker|p||one|Valid|Invalid|1|0|
9010000|Gyroscope|p||one|||1|0|
9020000|Eye Tracker|p||one|Valid|Valid|0|0|-1
9030000|Eye Tracker|p||one|Invalid|Invalid|0|0|
9050000||p|NOUN||||||
9060000|Eye Tracker|p||one|Valid|Valid|0|1|
""".replace("|", "\t")
TOBII_START = (
    "Recording timestamp,Participant name,Event,Presented Stimulus name,Eye movement type,"
    "Gaze point X,AOI hit [a - target],AOI hit [a - rival]\n"
    "900,p,,a,Fixation,4,1,0\n920,p,,a,Saccade,4,0,0\n"
)
TOBII_END = "960,p,,a,Fixation,4,0,1\n"
PERIODS = "subject,TRIAL_INDEX,IP_LABEL,IP_START_TIME,TIMESTAMP,aoi\n" + "".join(
    f"p,1,{period},{start},{time},a\n"
    for period, start in (("sentence", 7000), ("noun", 7050))
    for time in range(start, 7100, 25)
)
FORMS = {
    "long": LONG,
    "windows-1252, gzipped": gzip.compress(LONG.encode("cp1252")),
    "titled": "Study 1,,\n\n" + LONG + ",,\nparticipant,time_ms,object\n",
    "reversed": "participant,time_ms,object\nZoë,70,rival\nZoë,36,NA\nZoë,3,target\n",
    "0 and 1": "Subject;Time [s];target;rival\np;0,003;1;0\np;0,036;0;0\np;0,05;0;1\n",
    "eyetrackingR": '"","Subject","Time","TimeFromTrialOnset","TrackLoss","target","rival"\n'
    '"1","p",912345,0,FALSE,TRUE,FALSE\n"2","p",912365,20,FALSE,FALSE,FALSE\n'
    '"3","p",912385,40,TRUE,NA,NA\n"4","p",912405,60,FALSE,FALSE,TRUE\n',
    "VWPre": "Subject,Event,TIMESTAMP,Time,LEFT_INTEREST_AREA_LABEL,IA_LABEL,In_Blink\n"
    "p,e,7,0,x,target,0\np,e,8,20,x,Outside,0\np,e,9,40,x,Outside,1\np,e,9,60,x,rival,0\n",
    "a row for each area": "subject,Time,AOI,Prop\np,0,target,0.5\np,50,target,0\n"
    "p,0,rival,0\np,50,rival,1\np,100,rival,NaN\n",
    "VWPre's bins": "Subject,Time,IA_LABEL,IA_outside_P,IA_target_P,IA_rival_P\n"
    "p,0,target,0.5,0.5,0\np,50,rival,0,0,1\n",
    "sample report": SAMPLE_REPORT.encode("utf-16"),
    "fixation report": FIXATION_REPORT,
    "Tobii Pro Lab": PRO_LAB,
    "Peekbank": "t_norm,aoi,trial_id,administration_id\n"
    "0,target,0,0\n20,NA,0,0\n40,missing,0,0\n60,rival,0,0\n",
    "blink labels": "subject,time,aoi\n"
    "p,0,target\np,20,\np,40,Blink\np,60,rival\np,70,Track loss\n",
    "generic fixations": "subject,start_ms,end_ms,object\n"
    "p,0,20,target\np,30,50,\np,60,100,rival\n",
    "Experiment Builder": FIXATION_REPORT.replace("delay,onset", "Trial_Index_,Session_Name_"),
    "space before quote": 'subject, note, time, object\np, "a, b", 3, target\n'
    "p, c, 36,\np, d, 70, rival\n",
    "literal quotes": 'subject\tnote\ttime\tobject\np\t"Stop" he said\t3\ttarget\n'
    'p\t"\t36\t\np\tx\t70\trival\n',
    "Tobii event": f"{TOBII_START}930,p,KeyboardEvent,,Fixation,,,\n{TOBII_END}",
    "Tobii EyesNotFound": f"{TOBII_START}940,p,,a,EyesNotFound,4,0,0\n{TOBII_END}",
    "Tobii empty gaze point": f"{TOBII_START}940,p,,a,Fixation,,0,0\n{TOBII_END}",
    "Tobii Studio": "ParticipantName,RecordingTimestamp,MediaName,ValidityLeft,AOI[target]Hit,"
    "AOI[rival]Hit\np,900,a,0,1,0\np,920,a,0,0,0\np,940,a,4,0,0\np,960,a,0,0,1\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_formats_give_same_looks(read, form):
    assert list_looks(read(FORMS[form])) == EXPECTED


@pytest.mark.parametrize("form", ["long", "eyetrackingR", "Tobii Studio"])
def test_dataframe_and_workbook_equal_csv(read, tmp_path, form):
    expected = read(FORMS[form])
    table = pd.read_csv(tmp_path / "people.csv")
    table.to_excel(tmp_path / "people.xlsx", index=False)
    for source in (table, table.convert_dtypes(), tmp_path / "people.xlsx"):
        pd.testing.assert_frame_equal(read_looks(source, areas=AREAS), expected)


@pytest.mark.parametrize(
    ("content", "zero"),
    [
        *((SAMPLE_REPORT, zero) for zero in ("NOUN", "delay", "onset")),
        *((FIXATION_REPORT, zero) for zero in ("delay", "onset")),
        (PRO_LAB, "noun"),
    ],
    ids=lambda value: value[:5],
)
def test_zero_from_message_or_column(read, content, zero):
    assert list_looks(read(content, zero=zero)) == [(time - 50, *rest) for time, *rest in EXPECTED]


def test_dropped_samples_are_logged(read, caplog):
    with caplog.at_level(logging.INFO):
        read(SAMPLE_REPORT + "p\t2\t800000\t800000\t1\trival\n", zero="NOUN")
    assert "Skipped 1 recordings that lack 'NOUN'" in caplog.text
    assert "dropped 1 of 4 samples (25.0%)" in caplog.text


def test_fixations_are_weighted_by_overlap(read):
    content = "subject,onset,ms,aoi\np,-10,100,a\np,90,30,b\n"
    assert list_looks(read(content, columns="time=onset,duration=ms")) == [
        (-50, "a", 1),
        (0, "a", 1),
        (50, "a", pytest.approx(0.8)),
        (50, "b", pytest.approx(0.2)),
        (100, "b", 1),
    ]


def test_column_and_unit_overrides(read):
    content = "Who,T,IA_1_P,rival\np,0,0.5,0\np,0.05,0,1\n"
    assert (
        list_looks(read(content, columns="participant=who,time=T,target=IA_1_P", unit="s"))
        == EXPECTED
    )


def test_seconds_are_binned_exactly(read):
    rows = "".join(f"p,{ms / 1000},{ms // 50 % 2}\n" for ms in range(0, 5000, 2))
    looks = read("subject,time,target\n" + rows, unit="s")
    assert list_looks(looks) == [(ms, "target" if ms % 100 else "", 1) for ms in range(0, 5000, 50)]


def test_thousands_separator_is_inferred(read):
    looks = read("subject;time;target\np;−12,5;1\np;1.200;1\n")
    assert list_looks(looks, ["time_ms"]) == [(-50,), (1200,)]


def test_repeated_trial_starts_new_recording(read):
    runs = [("139.0", 0), ("7", 0), ("139", 1)]
    rows = "".join(f"p,{item},{ms + lag},a\n" for item, lag in runs for ms in (0, 50, 100))
    looks = read("subject,item,time,object\n" + rows)
    assert list(looks) == ["participant", "item", "recording", "time_ms", "look", "share"]
    assert list_looks(looks, ["recording", "item"])[::3] == [(0, "139"), (1, "139"), (2, "7")]


def test_case_sensitive_condition_codes(read):
    codes = ["AB", "Ab", "aB", "ab"]
    rows = "".join(
        f"p,{code},L1,0,1\nq,{code},L2,0,0\n" for code in [*codes, "Late", "late", "Late.", "Ｌate"]
    )
    content = "subject,condition,lang,time,target\n" + rows
    assert set(read(content)["condition"]) == {*codes, "Late"}
    selected = read(content, where="Lang=l1", conditions="Ab=x,LATE")
    assert set(list_looks(selected, ["participant", "condition"])) == {("p", "LATE"), ("p", "x")}


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("subject,time,target\np,0,0\np,0.002,1\n", {}, "like seconds; give --people_unit=s"),
        ("subject,time,target\np,0,0\np,200000,1\n", {}, "microseconds; give --people_unit=us"),
        ("subject,time,target\np,912345,0\n", {}, "like a clock; give --people_zero"),
        ('subject,time,target\np,750,0\np,"1,000",1\n', {}, "line 3: time: '1,000' could be 1000"),
        ("subject;time;target\np;750;0\np;1.200;1\n", {}, "line 3: time: '1.200' could be 1200"),
        ("subject,time,target,Target\np,0,1,0\n", {}, "'target' and 'Target' have the same name"),
        ("subject,time,target,trackloss\np,0,1,1\n", {}, "all of its 1 samples are lost"),
        (
            "subject,time,target\np,x,1\n\np,0,25\n",
            {},
            "line 2: time: 'x'.*\n.*line 4: target: '25'",
        ),
        ("subject,time,target\np,0,0,5\n", {}, "line 2: more cells than the header"),
        ('subject,time,target\n"p,0,1\n', {}, "line 2: .*check its quotes"),
        ("subject,time,target\np,0,1\n,50,1\n", {}, "line 3: the participant is empty"),
        ("subject,time,target\n", {}, "no samples"),
        ("who,time,target\np,0,1\n", {}, "--people_columns=participant=COLUMN"),
        ("subject,time,x\np,0,1\n", {}, "no column of looks"),
        (LONG, {"where": "participant=Zoe"}, "no row has participant=Zoe; did you mean 'Zoë'"),
        (LONG, {"columns": "look=objet"}, "no column 'objet'; did you mean 'object'"),
        (
            "subject,time,object\n" + "".join(f"{i // 10},{i},cake\n" for i in range(50)),
            {},
            "object: never changes within a trial",
        ),
        (PERIODS, {}, "IP_LABEL: the file mixes the interest periods noun, sentence"),
        (
            "subject,IP_START_TIME,TIMESTAMP,aoi\np,70,70,a\np,90,90,a\n",
            {},
            "IP_START_TIME: has several values",
        ),
        ("subject,time,x,y\np,0,5,5\n", {}, "coordinates but no areas; give --trials"),
        (
            "subject,item,time,aoi,message\np,1,0,a,GO\np,1,50,a,\np,1,99,a,GO\n",
            {"zero": "GO"},
            "two messages 99 ms apart",
        ),
        (
            "subject,item,time,aoi,message\np,1,0,a,GO\n"
            + "".join(f"p,{i},0,a,\n" for i in range(2, 7)),
            {"zero": "GO"},
            "5 of 6 recordings lack 'GO'",
        ),
        (SAMPLE_REPORT, {"zero": "VERB"}, "no trial has 'VERB'"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_ambiguous_input_is_rejected(read, content, flags, message):
    with pytest.raises(InputError, match=f"people.csv: .*{message}"):
        read(content, **flags)


def test_batched_curves_equal_reference(read, monkeypatch):
    """Samples are off the grid, some are lost, and odd trials have no rival."""
    monkeypatch.setattr(text, "BLOCK_BYTES", 500)
    monkeypatch.setattr(batches, "BATCH_CHARACTER_COUNT", 1500)
    monkeypatch.setattr(binning, "CHUNK_ROW_COUNT", 70)
    rng = np.random.default_rng(0)
    lines = ["subject,trial,condition,time,trackloss,target,rival,note"]
    hits = collections.defaultdict(lambda: collections.defaultdict(list))
    for participant, trial in np.ndindex(2, 6):
        for time in np.arange(-60, 200, 16.7) + rng.uniform(0, 16):
            look, is_lost = rng.integers(3), int(rng.random() < 0.3)
            cells = {"target": int(look == 0), "rival": "NA" if trial % 2 else int(look == 1)}
            row = [participant, trial, trial // 3, time, is_lost, *cells.values(), '"a\nb"']
            lines.append(",".join(map(str, row)))
            for area, cell in cells.items():
                if not is_lost and cell != "NA":
                    hits[str(participant), str(trial // 3), time // 50 * 50, area][trial].append(
                        cell
                    )
    expected = {key: np.mean([np.mean(cells) for cells in hits[key].values()]) for key in hits}
    curves = mean_curves(read("\n".join(lines)))
    actual = curves.set_index(["participant", "condition", "time_ms", "area"])["share"].to_dict()
    assert actual == pytest.approx(expected, abs=1e-6)


def test_labelled_areas_are_inferred_by_condition(read):
    looks = read("subject,condition,time,aoi\np,a,0,Target\nq,a,0,rival\np,b,0,target\n")
    curves = mean_curves(looks, AREAS).set_index(["participant", "condition", "area"])["share"]
    assert curves.to_dict() == {
        ("p", "a", "target"): 1,
        ("p", "a", "rival"): 0,
        ("q", "a", "target"): 0,
        ("q", "a", "rival"): 1,
        ("p", "b", "target"): 1,
    }
    with pytest.raises(InputError, match="and none of cake"):
        mean_curves(looks, ["cake"])


def test_list_cells_are_rejected():
    with pytest.raises(InputError, match="the DataFrame: object: a cell must hold one value"):
        read_looks(pd.DataFrame({"subject": ["p"], "time": [0], "object": [["a"]]}))


def test_looks_round_trip(read):
    looks = read(LONG)
    assert list_looks(read_looks(looks)) == EXPECTED


def test_reversed_rows_separate_repeats(read):
    looks = read("subject,time,aoi\np,100,a\np,50,a\np,0,a\np,100,b\np,50,b\np,0,b\n")
    assert list_looks(looks, ["recording", "look"]) == [(0, "a")] * 3 + [(1, "b")] * 3


def test_tobii_repeat_restarts_clock(read):
    header = "Participant name,Recording timestamp [ms],Presented Stimulus name,AOI hit [x - a]\n"
    looks = read(header + "p,900,x,1\np,950,cross,\np,2000,x,1\n")
    assert list_looks(looks, ["recording", "time_ms"]) == [(0, 0), (1, 0)]


def test_interest_period_can_be_selected(read):
    assert list_looks(read(PERIODS, where="IP_LABEL=noun")) == [(0, "a", 1)]


@pytest.mark.parametrize("time_column", ["TIMESTAMP", "Recording timestamp"])
def test_continuous_recording_splits_at_messages(read, time_column):
    rows = [
        f"p,{8000 + ms},{'NOUN' if ms % 500 == 100 else ''},{'a' if 200 <= ms < 500 else 'b'},1\n"
        for ms in range(0, 1500, 50)
    ]
    looks = read(f"subject,{time_column},message,aoi,TRIAL_INDEX\n" + "".join(rows), zero="NOUN")
    spans = looks.groupby("recording")["time_ms"].agg(["min", "max"])
    assert spans.to_numpy().tolist() == [[-100, 350]] * 3
    curves = mean_curves(looks).set_index(["area", "time_ms"])["share"]
    assert curves["a", 200] == pytest.approx(1 / 3)


def test_participant_spellings_are_unified(read):
    names = ["Zoë", "ZOE\u0308", "p01", "P1", "p10"]
    looks = read("subject,item,time,aoi\n" + "".join(f"{x},{i},0,a\n" for i, x in enumerate(names)))
    assert looks["participant"].cat.codes.factorize()[0].tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("form", ["sample report", "fixation report", "Tobii Pro Lab"])
def test_row_order_is_irrelevant(read, form):
    content = SAMPLE_REPORT if form == "sample report" else FORMS[form]
    header, *rows = content.splitlines(keepends=True)
    for seed in range(6):
        shuffled = np.random.default_rng(seed).permutation(rows)
        assert list_looks(read("".join([header, *shuffled]))) == EXPECTED


def test_directory_names_participants_by_file(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "p1.csv").write_text("trial,times,_Target,_Other\n1,0,1,0\n1,50,0,1\n,,,\n")
    content = gzip.compress(b"_other\t_Target\tTrial\ttimes\n1\t0\t1\t0\n")
    (tmp_path / "site/p2.tsv.gz").write_bytes(content)
    (tmp_path / "README.md").write_text("notes")
    (tmp_path / "._p1.csv").write_bytes(b"\0\5")
    actual = list_looks(read_looks(tmp_path), ["participant", "time_ms", "look"])
    assert [(name, time, look.lower()) for name, time, look in actual] == [
        ("p1", 0, "target"),
        ("p1", 50, "other"),
        ("site/p2", 0, "other"),
    ]
    (tmp_path / "p3.csv").write_text("times,_Target,_Other\n0,1,0\n")
    with pytest.raises(InputError, match=r"p3\.csv: has no column '.rial', which other files have"):
        read_looks(tmp_path)
    (tmp_path / "p3.csv").write_text("trial,times,_Target,_Other\n1,0,1,0\n1,soon,1,0\n")
    with pytest.raises(InputError, match=r"p3\.csv: line 3: times: 'soon'"):
        read_looks(tmp_path)


def test_directory_filter_applies_across_files(tmp_path):
    for name, language in (("a", "L1"), ("b", "L2")):
        (tmp_path / f"{name}.csv").write_text(f"subject,lang,time,aoi\ns{name},{language},0,x\n")
    looks = read_looks(tmp_path, PeopleConfig(people_where="lang=L2"))
    assert list(looks["participant"]) == ["sb"]
