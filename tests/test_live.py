"""Live sessions, on a synthetic conversation that is pushed piece by piece."""

import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import avreid
from avreid.conversation import scene
from avreid.conversation.draft import Draft
from avreid.conversation.evidence import Subsegment
from avreid.conversation.live_labels import Labels
from avreid.conversation.participants import Identity, Participant, Speech, Track
from avreid.errors import DataError, RunError
from avreid.media.damage import Damage
from avreid.media.feed import Picture, replay
from avreid.media.sound import read_sound, resample
from avreid.runs.live_input import SoundInput
from avreid.runs.run import open_run
from tests.helpers import CALIBRATED, EVERYONE, SCRIPT, SMALL, read_csv

RATE = 16_000


@pytest.fixture(scope="module")
def footage(talk):
    pieces = replay(talk, 20, 12.5, 0, Damage())
    frames = [(piece.image(), piece.time) for piece in pieces if isinstance(piece, Picture)]
    return next(read_sound(talk, [(0, 20)])), frames


def play(session, footage, start=0, end=20, piece=0.1):
    """Each piece of sound, then its frames."""
    sound, frames = footage
    updates = []
    for first in range(round(start * RATE), round(end * RATE), round(piece * RATE)):
        last = min(first + round(piece * RATE), round(end * RATE))
        updates += session.push_sound(sound[first:last], RATE)
        for image, time in frames:
            if first <= time * RATE < last:
                updates += session.push_frame(image, time)
    return updates


def speaker(updates, start, end):
    """Who was announced for most of a turn."""
    seconds = {}
    for turn in (turn for update in updates for turn in update.turns):
        overlap = max(0, min(end, turn.end) - max(start, turn.start))
        seconds[turn.label] = seconds.get(turn.label, 0) + overlap
    return max(seconds, key=seconds.get)


def in_view(update):
    return [face.label for face in sorted(update.faces, key=lambda face: face.box.x)]


def nobody_enrolled(output=None):
    return avreid.live_session(None, output, config="paper", overrides=[*SMALL, *CALIBRATED])


def test_faces_and_speakers_are_named_as_they_come(media_run, footage, tmp_path):
    session = avreid.live_session(media_run, tmp_path / "out", overrides=EVERYONE)
    updates = play(session, footage)
    assert {tuple(in_view(u)) for u in updates if u.time > 1} == {("synthetic-1", "synthetic-2")}
    for start, end, who in SCRIPT[:5]:
        name = f"synthetic-{who + 1}"
        assert speaker(updates, start, end) == name
        soon = [u for u in updates if start < u.time <= start + 2]
        assert name in {turn.person for u in soon for turn in (*u.speaking, *u.turns)}
    talking = {f.person for u in updates if 1.5 < u.time < 3 for f in u.faces if f.speaking}
    assert talking == {"synthetic-1"}
    # Every name could still have changed, so none has taught the method.
    assert session.session.gallery.recogniser.steps == 0

    updates += session.flush()
    found = session.close()
    announced = sorted(round(turn.start, 3) for update in updates for turn in update.turns)
    assert announced == sorted(found.speech["start"])
    tracks = {(face.track, face.person) for face in updates[-1].faces}
    assert tracks == set(zip(found.faces["track"], found.faces["person"], strict=True))
    taught = {row["audio_taught"] for row in read_csv(found.folder / "audit.csv")}
    assert taught - {""} == {"synthetic-1", "synthetic-2"}
    assert avreid.load(media_run).steps == 0
    session.save()
    assert avreid.load(media_run).steps == len(found.taught[0])
    with pytest.raises(DataError, match="flushed"):
        session.push_sound(np.zeros(10), RATE)


def test_the_size_of_the_pieces_changes_no_turn(media_run, footage):
    def turns(piece):
        session = avreid.live_session(media_run, overrides=EVERYONE)
        updates = play(session, footage, end=7, piece=piece) + session.flush()
        return [(t.start, t.end, t.person, t.track) for u in updates for t in u.turns]

    small = turns(0.013)
    assert small == turns(3.5) and {turn[2] for turn in small} == {"synthetic-1", "synthetic-2"}


def test_sound_alone_and_frames_alone(media_run, footage):
    sound, frames = footage
    heard = play(avreid.live_session(media_run, overrides=EVERYONE), (sound, []), end=5)
    assert next(turn.person for update in heard for turn in update.turns) == "synthetic-1"
    assert heard[-1].time > 4.5
    session = avreid.live_session(media_run, overrides=EVERYONE)
    seen = [update for frame in frames[:12] for update in session.push_frame(*frame)]
    assert in_view(seen[-1]) == ["synthetic-1", "synthetic-2"]
    # The camera has stopped, and the microphone goes on.
    assert play(session, (sound, []), end=4)[-1].faces == []
    # Now the microphone stops in the middle of a turn, and the camera goes on.
    for time in (5, 200, 201):
        assert session.push_frame(0 * frames[0][0], time)[0].faces == []


def test_strangers_keep_their_labels_in_the_output(footage, tmp_path):
    session = nobody_enrolled(tmp_path / "out")
    updates = play(session, footage) + session.flush()
    [labels] = {tuple(in_view(update)) for update in updates if update.time > 1}
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        found = session.close()
    assert found.folder == tmp_path / "timeline"
    assert tuple(found.faces.groupby("stranger")["x"].mean().sort_values().index) == labels
    wearer = speaker(updates, *SCRIPT[5][:2])
    assert sorted(found.people["stranger"]) == sorted([*labels, wearer])
    assert {*labels, wearer} == {"stranger-1", "stranger-2", "stranger-3"}
    with pytest.raises(DataError, match="kept no recording"):
        avreid.enrol(tmp_path / "run", from_output=found.folder, names={wearer: "ann"})


def test_enrolling_whoever_is_in_view(footage, talk, tmp_path):
    session, folder = nobody_enrolled(tmp_path / "out"), tmp_path / "people"
    left, right = sorted(play(session, footage, end=8)[-1].faces, key=lambda face: face.box.x)
    for name, who, error in [("ann", 99, "not the track"), ("stranger-7", left.track, "Nobody")]:
        with pytest.raises(DataError, match=error):
            session.enrol(name, who, run=folder)
    with pytest.raises(RunError, match="run=FOLDER"):
        session.enrol("ann", left.track)
    assert not folder.exists()
    session.enrol("ann", left.track, run=folder)
    run = session.enrol("bob", right.stranger)
    assert (
        run.enrolment.people_with("audio") == run.enrolment.people_with("video") == {"ann", "bob"}
    )
    later = play(session, footage, start=8) + session.flush()
    assert {tuple(in_view(update)) for update in later} == {("ann", "bob")}
    named = {(t.person, t.start > SCRIPT[3][1]) for u in later for t in u.turns if t.start > 10}
    assert {pair for pair in named if pair[0]} == {("ann", False), ("bob", True)}
    assert session.close().people.set_index("person")["seconds_seen"]["ann"] > 19
    session.save()

    assert avreid.refit(folder).people == ["ann", "bob"]
    with pytest.raises(DataError, match="a live session enrolled ann, bob"):
        avreid.refit(folder, overrides=["audio.features=speaker-dnn"])
    again = play(avreid.live_session(folder, overrides=EVERYONE), footage, end=1)
    assert in_view(again[-1]) == ["ann", "bob"]
    rows = [rows for rows in open_run(folder).enrolment.features.video if len(rows)]
    assert avreid.forget(folder, "ann").people == ["bob"]
    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    assert rows[0][0].tobytes() not in stored and rows[-1][0].tobytes() in stored


def test_enrolling_keeps_what_was_learned_and_what_others_added(media_run, footage, talk):
    avreid.identify(media_run, talk, media_run.parent / "out", save=True)
    session, other = avreid.live_session(media_run), avreid.live_session(media_run)
    steps, update = avreid.load(media_run).steps, play(session, footage, end=1)[-1]
    avreid.forget(media_run, "synthetic-3")
    session.enrol("ann", min(update.faces, key=lambda face: face.box.x).track)
    assert in_view(play(session, footage, start=1, end=2)[-1]) == ["ann", "synthetic-2"]
    session.save()
    model = avreid.load(media_run)
    assert (model.people, model.steps) == (["ann", "synthetic-1", "synthetic-2"], steps) and steps

    # A state that another process has saved meanwhile is not saved over.
    model.step(*footage[:1], sample_rate=RATE)
    model.save()
    other.enrol("bob", max(play(other, footage, end=1)[-1].faces, key=lambda f: f.box.x).track)
    with pytest.raises(RunError, match="Another process"):
        other.save()


def test_memory_does_not_grow(footage, monkeypatch):
    """Faces that keep coming and going, so that tracks pile up unless they are let go."""
    monkeypatch.setattr(scene, "_AWAY_SECONDS", 0)
    monkeypatch.setattr("avreid.conversation.session._LIVE_LOOK_AHEAD", (2, 2))
    monkeypatch.setattr("avreid.conversation.participants._KEPT", 3)
    monkeypatch.setattr("avreid.conversation.live._SOUND_LATE", 2)
    session, image, held = nobody_enrolled(), footage[1][0][0], []
    for step in range(72):
        session.push_frame(image * (step % 3 < 2), step * 0.25)
        if step % 24 == 23:
            gc.collect()
            held.append(sum(type(thing) is Track for thing in gc.get_objects()))
    assert next(session._track_numbers) > 40 and held[2] <= held[0]


@pytest.mark.parametrize(
    ("image", "time", "message"),
    [
        (np.zeros((8, 8), np.uint8), 2, "RGB uint8"),
        (np.zeros((8, 8, 3), np.uint8), 0.5, "in order"),
        (np.zeros((8, 8, 3), np.uint8), 1.8e9, "Subtract the start"),
        (np.zeros((8, 8, 3), np.uint8), float("nan"), "seconds from"),
    ],
)
def test_a_bad_frame_is_refused_and_the_session_goes_on(image, time, message):
    session = nobody_enrolled()
    session.push_frame(np.zeros((90, 90, 3), np.uint8), 1)
    with pytest.raises(DataError, match=message):
        session.push_frame(image, time)
    assert session.push_frame(np.zeros((120, 90, 3), np.uint8), 2)[0].faces == []
    assert session.close() is None


def test_a_session_that_was_given_nothing_writes_an_empty_output(tmp_path):
    assert nobody_enrolled(tmp_path / "out").close().people.empty


def test_a_voice_keeps_its_label_when_its_speech_is_regrouped():
    class Scene:
        draft = Draft()
        participants = [Participant()]  # noqa: RUF012
        pending = [  # noqa: RUF012
            Speech(Subsegment(0, 3, -1, 3, np.ones((1, 2), "f")), {}, participants[0])
        ]

    labels = Labels()
    labels.follow(Scene)
    Scene.participants = [face := Participant([Track(0, 1)]), voice := Participant()]
    Scene.pending[0].speaker = voice
    labels.follow(Scene)
    assert [labels.of(p)[1] for p in (voice, face)] == ["stranger-1", "stranger-2"]
    # The face leaves, and comes back after it has gone into the gallery.
    face.candidate, face.accepted, Scene.participants = Identity(), True, [voice]
    labels.follow(Scene)
    Scene.participants.append(back := Participant([Track(9, 10)], candidate=face.candidate))
    labels.follow(Scene)
    back.accepted = True
    labels.follow(Scene)
    assert labels.of(back) == (None, "stranger-2")


def converted(pieces, rate):
    sound = SoundInput()
    return np.concatenate([*(sound.push(piece, rate) for piece in pieces), sound.flush()])


@given(
    st.sampled_from([8000, 16_000, 44_100, 48_000]),
    st.integers(1, 3),
    st.lists(st.integers(40, 6000), max_size=12),
    st.booleans(),
)
def test_sound_is_the_same_wherever_it_is_cut(rate, channels, cuts, channels_first):
    whole = np.random.default_rng(0).integers(-9000, 9000, (6000, channels), np.int16)
    pieces = [piece.T if channels_first else piece for piece in np.split(whole, sorted(cuts))]
    assert np.array_equal(converted(pieces, rate), converted([whole], rate))


def test_sound_has_no_seams():
    seconds = np.arange(3 * 44_100) / 44_100
    tone = np.sin(2 * np.pi * 440 * seconds).astype("f")
    assert converted(np.array_split(tone, 77), 44_100) == pytest.approx(resample(tone, 44_100))
    # The channels are in opposite phase, and take turns to be the livelier.
    swell = 0.6 + 0.3 * np.sin(2 * seconds)
    mixed = converted(np.array_split(np.stack([swell * tone, (swell - 1.2) * tone], 1), 77), 44_100)
    level = (mixed * resample(tone, 44_100))[: 2 * RATE].reshape(-1, 400).mean(1)
    assert (
        len(mixed) == 3 * RATE and np.abs(level).min() > 0.2 and np.abs(np.diff(level)).max() < 0.05
    )
