"""The ways into a run, on synthetic people: new runs, named strangers, and shared footage."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import avreid
from avreid._internal.storage import file_digest
from avreid.cli import main
from avreid.config import Settings
from avreid.conversation.appearance import Appearance, Utterance, excerpt_segments
from avreid.conversation.extraction import Source
from avreid.data.recording import Recording
from avreid.data.synthetic import Figure
from avreid.data.synthetic_conversation import conversation_voices, write_conversation
from avreid.errors import DataError, RunError
from avreid.runs.run import open_run
from tests.helpers import CALIBRATED, SCRIPT, SMALL, pictures, voice, write_csv, write_media

WORDS = [*SMALL, *CALIBRATED]
PAPER = {"config": "paper", "overrides": WORDS}
# The figures of `media_data` speak without moving their mouths.
UNCHECKED = {"config": "paper", "overrides": [*WORDS, "conversation.check_enrolment=false"]}
FIGURES = [Figure.draw(person) for person in range(3)]


def photo(path, *people):
    """Each person is (figure, x, half of the face's width)."""
    image = np.full((240, 480, 3), 170, np.uint8)
    for figure, x, unit in people:
        Figure.draw(figure).paint(image, x, 100, unit)
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(cv2.GaussianBlur(image, (0, 0), 1.2)).save(path)
    return path


def excerpts(run, person):
    return [s.excerpt for s in run.enrolment.segments if s.person == person and s.excerpt]


def places(run, person, width=160):
    """Which columns of that width the person's enrolled faces lie in."""
    faces = [face for excerpt in excerpts(run, person) for face in excerpt.faces]
    return {int((x + side / 2) // width) for _, x, _, side, _ in faces}


def speakers(run, person, script=SCRIPT):
    middles = [(a + b) / 2 for excerpt in excerpts(run, person) for a, b in excerpt.turns]
    return {who for start, end, who in script for middle in middles if start < middle < end}


def command(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["avreid", *map(str, words)])
    with pytest.raises(SystemExit) as stopped:
        main()
    return stopped.value.code


@pytest.fixture(scope="module")
def diarized(talk, tmp_path_factory):
    """An output with a cache of its own, and the labels of the talk's three people."""
    folder = tmp_path_factory.mktemp("diarized")
    words = [*WORDS, f"cache.dir={folder / 'cache'}"]
    found = avreid.diarize(
        shutil.copy(talk, folder), folder / "out", config="paper", overrides=words
    )
    seen = list(found.faces.groupby("stranger")["x"].mean().sort_values().index)
    return found.folder, [*seen, *({*found.speech["stranger"]} - {*seen})]


def test_strangers_are_named_afterwards(diarized, talk, tmp_path):
    output, labels = diarized
    names = dict(zip(labels, ("ann", "ben", "wearer"), strict=True))
    run = avreid.enrol(tmp_path / "run", from_output=output, names=names)
    assert [places(run, name) for name in names.values()] == [{0}, {1}, set()]
    assert [speakers(run, name) for name in names.values()] == [{0}, {1}, {2}]
    assert open_run(run).enrolment.segments == run.enrolment.segments
    assert open_run(run).settings.video.calibration == (0.45, 0.14)

    found = avreid.identify(run, talk, tmp_path / "out")
    assert list(found.faces.groupby("person")["x"].mean().sort_values().index) == ["ann", "ben"]
    assert avreid.enrol(run, from_output=output, names=names).revision == run.revision
    with pytest.raises(DataError, match="already enrolled as ann"):
        avreid.enrol(run, from_output=output, names={labels[0]: "ben"})

    again = avreid.refit(run, overrides=[f"cache.dir={tmp_path / 'empty'}"])
    for before, after in zip(run.enrolment.features, again.enrolment.features, strict=True):
        assert all(map(np.array_equal, before, after, strict=True))


def test_the_names_file(diarized, tmp_path, monkeypatch):
    output, (left, right, wearer) = diarized
    rows = [("stranger", "name"), (left, "'=Zoë"), (right, " "), (wearer.upper(), "'=Zoë")]
    words = "enrol", tmp_path / "run", "--from", output
    assert command(monkeypatch, *words, "--names", write_csv(tmp_path / "n.csv", rows)) == 0
    run = open_run(tmp_path / "run")
    assert run.people == ["=Zoë"] and speakers(run, "=Zoë") == {0, 2}
    assert command(monkeypatch, *words, "--name", f"{right}==Zoë", "--face-only") == 0
    run = open_run(run)
    assert places(run, "=Zoë") == {0, 1} and speakers(run, "=Zoë") == {0, 2}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--from OUT", "goes with --name"),
        ("--name stranger-1=a", "goes with --name"),
        ("--from OUT --name alice", "as in stranger-1=alice"),
        ("--from OUT --name stranger-1=", "name for stranger-1 is empty"),
        ("--from OUT --name stranger-1=a stranger-2 b", "Repeat --name"),
        ("--from OUT --people OUT --name stranger-1=a", "just one of"),
        ("--from OUT --name stranger-1=a --name stranger-1=b", "both a and b"),
        ("--from OUT --name stranger-1=a --name stranger-2=A", "more than case"),
        ("--from OUT --name stranger-9=a", "strangers are: stranger-1, stranger-2, stranger-3"),
        ("--from OUT --name stranger-1=stranger-2", "Choose another name"),
        ("--from OUT --name stranger-3=a --face-only", "no face that is surely"),
        ("--from . --name stranger-1=a", "sources.json is missing"),
        ("alice", "MEDIA is missing"),
    ],
)
def test_mistakes_make_no_run(diarized, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    words = [diarized[0] if word == "OUT" else word for word in words.split()]
    assert command(monkeypatch, "enrol", "run", *words) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_an_output_cannot_send_anything_anywhere(diarized, tmp_path):
    output = shutil.copytree(diarized[0], tmp_path / "out")
    settings = yaml.safe_load((output / "settings.yaml").read_text())
    settings |= {"wandb": {"mode": "offline"}, "logger": "csv", "cluster": "local", "seed": 7}
    settings["cache"]["dir"] = str(tmp_path / "shared")
    (output / "settings.yaml").write_text(yaml.safe_dump(settings))
    run = avreid.enrol(tmp_path / "run", from_output=output, names={"stranger-3": "a"})
    for used in (run.settings, open_run(run).settings):
        assert (used.wandb.mode, used.logger, used.cluster, used.seed) == (
            "disabled",
            None,
            None,
            7,
        )
    assert not (tmp_path / "shared").exists()


def test_footage_that_has_moved_or_changed(diarized, talk, tmp_path):
    output, copy = shutil.copytree(diarized[0], tmp_path / "out"), tmp_path / talk.name
    for path in (output / name for name in ("sources.json", "faces.csv", "speech.csv")):
        path.write_text(path.read_text().replace(str(diarized[0].parent), str(tmp_path)))
    with pytest.raises(DataError, match="has moved or gone"):
        avreid.enrol(tmp_path / "run", from_output=output, names={"stranger-1": "a"})
    copy.write_bytes(talk.read_bytes() + b"\0\0\0\x08free")
    with pytest.raises(DataError, match="has changed since"):
        avreid.enrol(tmp_path / "run", from_output=output, names={"stranger-1": "a"})


def test_forget_reaches_what_diarize_cached(media_run, tmp_path):
    files = [photo(tmp_path / f"{n}.png", (n, 240, 26)) for n in (5, 1)]
    words = [*WORDS, f"cache.dir={tmp_path / 'cache'}"]
    found = avreid.diarize(files, tmp_path / "out", config="paper", overrides=words)
    run = avreid.enrol(media_run, from_output=found.folder, names={"stranger-1": "new"})
    roots = tmp_path / "cache", run.caches.current.root
    held = [root / "media" / file_digest(path) for path in files for root in roots][:3]
    assert all(folder.exists() for folder in held)
    avreid.forget(run, "new")
    assert not any(folder.exists() for folder in held)


def test_forget_reaches_a_face_in_somebody_elses_photo(tmp_path):
    photo(tmp_path / "data/ann/alone.png", (0, 240, 26))
    photo(tmp_path / "data/ben/alone.png", (1, 240, 26))
    pair = photo(tmp_path / "data/ben/pair.png", (0, 80, 26), (1, 400, 26))
    words = [*WORDS, f"cache.dir={tmp_path / 'cache'}"]
    run = avreid.fit(tmp_path / "data", tmp_path / "run", config="paper", overrides=words)
    held = tmp_path / "cache/media" / file_digest(pair)
    assert held.exists()
    assert places(avreid.forget(run, "ann"), "ben") == {2}
    assert not held.exists()


def test_a_run_is_made_from_one_photo_without_training(tmp_path):
    code = (
        "import sys; from avreid.cli import main\n"
        "try: main()\n"
        "finally: assert 'lightning' not in sys.modules"
    )
    words = tmp_path / "run", "ann", photo(tmp_path / "a.jpg", (0, 240, 26)), "-c", "paper", *WORDS
    subprocess.run([sys.executable, "-c", code, "enrol", *words], check=True)
    assert not list((tmp_path / "run").glob("models-*"))
    found = avreid.identify(tmp_path / "run", tmp_path / "a.jpg", tmp_path / "out")
    assert list(found.people["person"]) == ["ann"]
    with pytest.raises(RunError, match="not an empty folder"):
        avreid.enrol(tmp_path, "ann", tmp_path / "a.jpg", **PAPER)


def test_a_new_run_is_deep_by_default(tmp_path):
    words = ["audio.features=ivector", "video.features=histogram", "video.detector=opencv"]
    run = avreid.enrol(
        tmp_path / "run", "a", photo(tmp_path / "a.png", (0, 240, 26)), overrides=words
    )
    assert open_run(run).settings.conversation.segmenter == "pyannote"


def test_people_from_a_manifest(media_data, media_run, tmp_path):
    clips = [media_data / f"{place}/synthetic-4.mp4" for place in ("studio", "street")]
    rows = [(clips[0], "d", "enrol"), (clips[1], "d", "test")]
    rows.append((photo(tmp_path / "e.png", (5, 240, 26)), "e", "enrol"))
    data = write_csv(tmp_path / "new.csv", [("path", "person", "split"), *rows])
    added = avreid.enrol(media_run, people=data).enrolment.segments[9:]
    assert [(s.person, s.recording.path) for s in added] == [("d", clips[0])] * 5 + [
        ("e", tmp_path / "e.png")
    ]


def test_a_group_photo(tmp_path, caplog):
    run, pair = tmp_path / "run", photo(tmp_path / "pair.png", (0, 80, 26), (1, 400, 26))
    with pytest.raises(DataError, match="ambiguous: which of its 2 people is ben"):
        avreid.enrol(run, "ben", pair, **PAPER)
    alone = photo(tmp_path / "alone.png", (1, 240, 26))
    assert places(avreid.enrol(run, "ben", [pair, alone], **PAPER), "ben") == {2}
    # A bigger face in the middle is the subject, unless another is the person's.
    lead = photo(tmp_path / "lead.png", (0, 240, 34), (1, 400, 22))
    assert places(avreid.enrol(tmp_path / "other", "ann", lead, **PAPER), "ann") == {1}
    assert places(avreid.enrol(run, "ben", lead), "ben") == {2}
    # Two group photos have one face in common.
    second = photo(tmp_path / "second.png", (0, 80, 26), (5, 400, 26))
    assert places(avreid.enrol(tmp_path / "third", "ann", [pair, second], **PAPER), "ann") == {0}
    avreid.enrol(run, "ben", [second, photo(tmp_path / "more.png", (1, 200, 28))])
    assert "second.png is ambiguous" in caplog.text


@pytest.fixture(scope="module")
def interview(tmp_path_factory):
    """The second figure answers the wearer, beside a silent neighbour."""
    script = [(start, end, 1 + turn % 2) for turn, (start, end, _) in enumerate(SCRIPT[:4])]
    path = tmp_path_factory.mktemp("interview") / "clip.mp4"
    write_conversation(path, FIGURES, 2, script, 13)
    return path, script


def test_fit_leaves_out_the_neighbour_and_the_wearer(interview, tmp_path):
    path, script = interview
    data = write_csv(tmp_path / "data.csv", [("path", "person"), (path, "ben")])
    run = avreid.fit(data, tmp_path / "run", config="paper", overrides=[*WORDS, "segments.enrol=2"])
    assert (places(run, "ben"), speakers(run, "ben", script)) == ({1}, {1})
    assert all(segment.excerpt and segment.end <= 10 for segment in run.enrolment.segments)


def test_one_modality_alone(interview, tmp_path):
    run = avreid.enrol(tmp_path / "run", "all", interview[0], only="audio", **PAPER)
    assert not excerpts(run, "all") and not run.enrolment.people_with("video")
    # Without the sound, nothing says which face is meant.
    with pytest.raises(DataError, match="ambiguous"):
        avreid.enrol(run, "ben", interview[0], only="video")


def test_sound_without_speech_is_nobodys_voice(tmp_path):
    time = np.arange(6 * 16000) / 16000
    beeps = (0.3 * np.sin(2 * np.pi * 880 * time) * np.exp(-8 * (time % 0.5))).astype("f")
    sound = write_media(tmp_path / "beeps.m4a", sound=beeps)
    with pytest.raises(DataError, match="No usable enrolment for ann"):
        avreid.enrol(tmp_path / "run", "ann", sound, **PAPER)
    clip = write_media(tmp_path / "clip.mp4", pictures(1, 6), sound=beeps, fps=5)
    run = avreid.enrol(tmp_path / "run", "ann", clip, **PAPER)
    assert run.enrolment.people_with("video") == {"ann"} and not run.enrolment.people_with("audio")
    assert avreid.enrol(run, "ann", sound, only="audio").enrolment.people_with("audio") == {"ann"}


@pytest.mark.parametrize(("speaker", "still"), [(0, False), (1, False), (1, True)])
def test_one_face_and_one_voice(tmp_path, speaker, still):
    path, script = tmp_path / "clip.mp4", [(a, b, speaker) for a, b, _ in SCRIPT[:2]]
    if still:
        image = np.asarray(Image.open(photo(tmp_path / "a.png", (0, 240, 26))))
        sound = conversation_voices(FIGURES, script, 7).sum(0)
        write_media(path, [image] * 35, sound=sound, fps=5)
    else:
        write_conversation(path, FIGURES, 1, script, 7)
    run = avreid.enrol(tmp_path / "run", "ann", path, **PAPER)
    whole = avreid.enrol(tmp_path / "whole", "ann", path, **UNCHECKED)
    if speaker == 0 or still:
        assert run.enrolment.segments == whole.enrolment.segments
    else:
        assert [bool(run.enrolment.people_with(m)) for m in ("audio", "video")] == [False, True]


def test_a_real_speaker_who_barely_moves_their_mouth_keeps_their_voice(shared, tmp_path):
    clip = shared / "conversations/enrol/p02/clip.mp4"
    config = Path(__file__).parent.parent / "configs/local-onnx.yaml"
    words = [f"models.dir={shared / 'models'}"]
    run = avreid.enrol(tmp_path / "run", "p02", clip, config=config, overrides=words)
    assert not excerpts(run, "p02") and run.enrolment.counts("audio").all()


def test_one_person_under_two_names(media_data, tmp_path, caplog):
    for number in (1, 2, 3, 4):
        clip = media_data / f"studio/synthetic-{number}.mp4"
        run = avreid.enrol(tmp_path / "run", f"p{number}", clip, **UNCHECKED)
    assert "one person" not in caplog.text
    again = write_media(tmp_path / "a.mp4", pictures(1, 10, 4), sound=voice(1, 10, 4), fps=5)
    avreid.enrol(run, "twin", again)
    assert "p2 and twin seem to be one person" in caplog.text


@given(st.lists(st.tuples(st.floats(0, 200), st.floats(0.1, 2.4), st.floats(0, 1), st.booleans())))
def test_only_sure_turns_with_nobody_over_them_enrol(turns):
    speech = [(Utterance(round(a, 3), round(a + b, 3), p, True), own) for a, b, p, own in turns]
    own = Appearance([np.array([[0.0, 0, 0, 9, 9]])], [u for u, mine in speech if mine])
    source, everything = Source("a", "digest", 203), [u for u, _ in speech]
    segments = excerpt_segments(Recording("a"), source, own, everything, Settings())
    taken = [turn for segment in segments for turn in segment.excerpt.turns]
    assert set(taken) <= {u[:2] for u in own.speech if u.probability >= 0.6}
    assert len(segments) <= 9
    for start, end in taken:
        assert all(min(end, u.end) - max(start, u.start) < 0.11 for u, mine in speech if not mine)


@pytest.mark.parametrize(("seen_speaking", "expected"), [(0, 0), (1, 5), (6, 6)])
def test_turns_off_screen_only_make_up_a_voice_that_was_seen_to_speak(seen_speaking, expected):
    in_view = [Utterance(3 * n, 3 * n + 2, 0.9, n < seen_speaking) for n in range(10)]
    off_screen = [Utterance(3 * n, 3 * n + 2, 0.99, False) for n in range(10, 20)]
    own = Appearance([np.array([[0.0, 0, 0, 9, 9], [29, 0, 0, 9, 9]])], in_view + off_screen)
    segments = excerpt_segments(Recording("a"), Source("a", "x", 60), own, own.speech, Settings())
    taken = [turn for segment in segments for turn in segment.excerpt.turns]
    wanted = [*in_view[:seen_speaking], *off_screen][:expected]
    assert taken == [utterance[:2] for utterance in wanted]
