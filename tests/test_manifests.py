import csv
import io
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avreid.config.schema import Data
from avreid.data.discovery import find_recordings, media_files, refuse_file_as_name
from avreid.data.recording import Recording, refuse_reserved_names
from avreid.errors import DataError, SettingsError
from tests.helpers import pictures, write_media

CLEAN = "path,person,start,end\nclips/a b.mp4,007,0.5,65.5\nclips/b.mp4,NA,,\nclips/c.mp4,Zoë,2,3\n"


def read(folder, content):
    (folder / "manifest.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return [replace(recording, row=None) for recording in find_recordings(folder, Data())]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".5", ",5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("path,person", " Path , PERSON").replace(",007", ",\u00a0007 "),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "My recordings, spring\n\n" + CLEAN,
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("65.5", "1:05.5").replace(",2,3", ",0:02,00:00:03"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.replace("clips/c", "\ufeffpath,person,start,end\nclips/c"),
        CLEAN.replace("end\n", "end,duration,notes,time\n"),
    ],
)
def test_manifests_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [
        Recording(tmp_path / "clips/a b.mp4", "007", start=0.5, end=65.5),
        Recording(tmp_path / "clips/b.mp4", "NA"),
        Recording(tmp_path / "clips/c.mp4", "Zoë", start=2, end=3),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,name\na.mp4,x", "no header row with the columns path, person"),
        ("path,person\n", "lists no recordings"),
        ("path,person\na.mp4,x\nb.mp4,", "row 3: the person is empty"),
        ('path,person,start\na.mp4,x,"1,234"', "row 2: start 1,234 is ambiguous"),
        ("path;person;start;end\na.mp4;x;0,5;1.234", "row 2: end 1.234 is ambiguous"),
        ("path,person,start\na.mp4,x,1,5", "row 2: more cells than the header"),
        ("path,person,start\na.mp4,x,nan", "row 2: start 'nan' is not a number"),
        ("path,person,start\na.mp4,x,1:75", "row 2: start '1:75' is not a number"),
        ("path,person,start,end\na.mp4,x,5,2", "row 2: end .* is not after start"),
        ("path,person,split\na.mp4,x,dev", "row 2: split must be enrol or test"),
        ("path,person,split\na.mp4,x,test\nb.mp4,x,", "row 3: no split"),
        ("path,person,Start Time\na.mp4,x,3", "start_time meant to be start"),
        ("path,person,Start time (s)\na.mp4,x\nb.mp4,y,3", "meant to be start"),
        *(
            (f"path,person,{c}\na.mp4,x,3", "to be start")
            for c in ("strat", "Start [s]", "start_ms", "from")
        ),
        *((f"path,person,start,{c}\na.mp4,x,3,4", "to be end") for c in ("stop", "duration")),
        ("path,person,person\na.mp4,x,y", "two columns are called person"),
        ('path,person\na.mp4,"x\nb.mp4,y\n', "row 2: a quote opens here"),
        ("path,person\na.mp4,Ann\nb.mp4,ann", r"Ann for .*row 2.* but ann for .*row 3"),
        ("path,person,condition\na.mp4,x,in\nb.mp4,x,in.", "Spell them alike"),
        ("path,person\na.mp4,Ann\nb.mp4,Ａｎｎ", "Spell them alike"),
        ("path,person\na.mp4,\x1b[2Jx", "control character"),
        ("path,person\nhttp://127.0.0.1/a.mp4,x", "network address"),
    ],
)
def test_an_ambiguous_manifest_names_the_row_and_the_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "number", ["1,234.25", "1.234,25", "1\u00a0234,25", "20:34,25", "1234.25 s"]
)
def test_numbers_as_spreadsheets_format_them(tmp_path, number):
    assert read(tmp_path, f"path;person;start\na.mp4;x;{number}")[0].start == 1234.25


@pytest.mark.parametrize("names", [("Олег", "José"), ("Zoë", "李"), ("Ånge", "Ελένη"), ("é", "ü")])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, names):
    content = "path,person\n" + "".join(f"{name}.mp4,{name}\n" for name in names)
    assert tuple(recording.person for recording in read(tmp_path, content)) == names


@pytest.mark.parametrize(
    "cell",
    ["state,TX", "state,1", "stars,4", "radio,yes", "from,Paris", "to,2020-01-31", "edition,2"],
)
def test_columns_that_only_resemble_ours_are_ignored(tmp_path, cell):
    column, value = cell.split(",")
    content = f"path,person,{column}\na.mp4,x,{value}"
    assert read(tmp_path, content) == [Recording(tmp_path / "a.mp4", "x")]


def test_limits(tmp_path):
    with pytest.raises(DataError, match="the limit is 10,000"):
        read(tmp_path, "path,person\n" + "".join(f"a.mp4,{n}\n" for n in range(10_001)))
    with (tmp_path / "manifest.csv").open("wb") as file:
        file.truncate(300_000_000)
    with pytest.raises(DataError, match="over the limit of 256 MB"):
        find_recordings(tmp_path, Data())


@given(
    name=st.text("abc07NAëßя漢=;,\"'<$.", min_size=1, max_size=8),
    start=st.integers(0, 10**7),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_name_and_time_survive_any_dialect(tmp_path_factory, name, start, delimiter, encoding):
    text = io.StringIO()
    seconds = str(start / 100).replace(".", "," if delimiter == ";" else ".")
    csv.writer(text, delimiter=delimiter).writerows(
        [("path", "person", "start"), ("a.mp4", name, seconds)]
    )
    [recording] = read(tmp_path_factory.mktemp("m"), text.getvalue().encode(encoding))
    assert (recording.person, recording.start) == (name, start / 100)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_person_folders_skip_what_cameras_and_systems_leave(tmp_path):
    clutter = [
        "a/.DS_Store",
        "a/._clip2.MP4",
        "a/clip2.THM",
        "a/clip2.LRV",
        "a/notes.txt",
        "__MACOSX/a/x.mp4",
    ]
    touch(tmp_path, "a/clip10.mp4", "a/clip2.MP4", "b/day: 1/x.wav", *clutter)
    found = [(r.person, r.path.name) for r in find_recordings(tmp_path, Data())]
    assert found == [("a", "clip2.MP4"), ("a", "clip10.mp4"), ("b", "x.wav")]
    assert [path.name for path in media_files(sorted((tmp_path / "a").glob("*2.*")))] == [
        "clip2.MP4"
    ]


def test_layout_patterns(tmp_path):
    touch(tmp_path, "C1/p.1.mp4", "C2/q.MOV")
    found = find_recordings(tmp_path, Data("{condition}/{person}.*"))
    assert [(r.condition, r.person) for r in found] == [("C1", "p.1"), ("C2", "q")]
    with pytest.raises(DataError, match=r"It holds C1/p\.1\.mp4"):
        find_recordings(tmp_path, Data("{person}.*"))
    with pytest.raises(SettingsError, match="must hold"):
        find_recordings(tmp_path, Data("{who}/*"))


def test_readable_files_are_used_and_others_named_whatever_their_extension(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr("avreid._internal.progress.log.propagate", True)
    clip = write_media(tmp_path / ".a.mp4", pictures(seconds=0.4)).read_bytes()
    program = write_media(tmp_path / ".a.mpg", pictures(seconds=2), video_codec="mpeg2video")
    for name in ("1.insv", "2.360", "3.m4b", "4", "5.f4v", "4.LRV", "6.mp4.part"):
        (tmp_path / name).write_bytes(clip)
    program.rename(tmp_path / "6.MOD")
    (tmp_path / "7.braw").write_bytes(np.random.default_rng(0).bytes(100_000))
    found = [path.name for path in media_files(tmp_path)]
    assert found == ["1.insv", "2.360", "3.m4b", "4", "5.f4v", "6.MOD"]
    assert "6.mp4.part, 7.braw" in caplog.text


@pytest.mark.parametrize(
    "names", [("GH010042", "GH020042", "GH010043"), ("GOPR0042", "GP010042", "GOPR0043")]
)
def test_gopro_chapters_follow_each_other(tmp_path, names):
    paths = [tmp_path / "a" / f"{name}.MP4" for name in names]
    touch(tmp_path, *paths)
    assert [recording.path for recording in find_recordings(tmp_path, Data())] == paths
    assert media_files(tmp_path) == media_files(sorted(paths)) == paths
    assert media_files(paths[::-1]) == paths[::-1]


@pytest.mark.parametrize("name", ["(unknown)", "(Unknown)", "stranger-1", "Stranger 12"])
def test_the_reports_labels_are_not_names(name):
    with pytest.raises(DataError, match="Choose another name"):
        refuse_reserved_names(["Stranger", "unknown soldier", name])
    refuse_reserved_names(["Stranger", "unknown soldier"])


def test_a_name_is_taken_for_a_file_only_if_it_could_be_one(tmp_path):
    touch(tmp_path, "a.wav")
    for name in ("A.Amr", "J.Ts", "Dr. Wav"):
        refuse_file_as_name(name, [tmp_path / "b.mp4"])
    for name in (str(tmp_path / "a.wav"), "mistyped.mp4"):
        with pytest.raises(DataError, match="looks like a recording"):
            refuse_file_as_name(name, [tmp_path / "b.mp4"])
