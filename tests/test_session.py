"""Naming, linking and learning in a conversation, on made-up evidence."""

import shutil
from dataclasses import replace
from itertools import chain, cycle, pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import avreid
from avreid.conversation import naming
from avreid.conversation.attribution import reported
from avreid.conversation.evidence import Evidence
from avreid.conversation.extraction import Source
from avreid.conversation.participants import Participant, Speech, Track
from avreid.conversation.session import Session
from avreid.modality import Pair
from tests.conversations import embedding, enrolled_run, follow, heard, recording, seen

STRANGER, OTHER_STRANGER, NO_VOICE, NO_FACE = 50, 51, 4, 5


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return enrolled_run(tmp_path_factory.mktemp("session"), 6, [NO_VOICE], [NO_FACE])


@pytest.fixture
def model(run):
    return avreid.load(run)


def taught(tables):
    return {step.answer.person for steps in tables.taught for step in steps}


def test_the_wearer_is_named_by_voice_and_teaches_nothing(model):
    tables = follow(model, recording([0, 1, 2] * 4, in_view=[0, 1]))
    assert heard(tables) == ["p0", "p1", "p2"] * 4
    assert seen(tables) == ["p0", "p1"]
    assert taught(tables) == {"p0", "p1"}


@pytest.mark.parametrize("wearer", [2, NO_FACE])
def test_a_strangers_face_does_not_take_the_wearers_name(model, wearer):
    tables = follow(model, recording([wearer] * 8, in_view=[STRANGER]))
    assert (set(heard(tables)), seen(tables)) == ({f"p{wearer}"}, ["stranger-1"])
    assert not taught(tables)


def test_a_mouth_that_moves_along_does_not_take_anothers_turn(model):
    blocks = recording([0, 1, 2] * 4, in_view=[0, 1], mouthing={0: 1})
    assert heard(follow(model, blocks)) == ["p0", "p1", "p2"] * 4


def test_a_picture_is_nobody(model):
    tables = follow(model, recording([0, 2] * 5, in_view=[0], pictures=[STRANGER]))
    assert (seen(tables), set(heard(tables))) == (["p0"], {"p0", "p2"})


def test_a_stranger_keeps_one_label_for_face_and_voice_across_files(model):
    tables = follow(
        model,
        recording([STRANGER, 0] * 5, in_view=[STRANGER, 0]),
        recording([OTHER_STRANGER, STRANGER] * 5, in_view=[OTHER_STRANGER], seed=1),
        recording([1] * 3, in_view=[1, STRANGER], seed=2),
    )
    assert heard(tables, 0) == ["stranger-1", "p0"] * 5
    assert heard(tables, 1) == ["stranger-2", "stranger-1"] * 5
    assert seen(tables, 2) == ["p1", "stranger-1"]
    assert {entry.people[0] for entry in model.journal} == {"p0", "p1"}


def test_a_stranger_who_comes_back_after_minutes_is_the_same(model):
    visits = (
        recording([STRANGER, 0] * 5, in_view=[STRANGER, 0]),
        recording([0] * 100, in_view=[0], first_block=1),
        recording([STRANGER, 0] * 5, in_view=[STRANGER, 0], first_block=11, seed=1),
    )
    assert set(follow(model, chain(*visits)).people["stranger"]) == {"", "stranger-1"}


def test_two_faces_in_view_together_are_two_people(model):
    [block] = recording([0], in_view=[0])
    [face] = block.faces
    twin = replace(face, track=7, boxes=np.add(face.boxes, (200, 0, 0, 0)))
    assert sorted(seen(follow(model, [replace(block, faces=[face, twin])]))) == ["p0", "stranger-1"]


def test_somebody_enrolled_from_photos_gains_a_voice_that_lasts(run, tmp_path):
    def off_screen():
        return recording([NO_VOICE, 0] * 5, in_view=[0], seed=1)

    def on_screen():
        return recording([NO_VOICE, 0] * 5, in_view=[NO_VOICE, 0])

    folder = shutil.copytree(run.folder, tmp_path / "run")
    assert heard(follow(avreid.load(folder), off_screen()))[0] == "stranger-1"
    frozen = follow(avreid.load(folder, method="base"), on_screen(), off_screen())
    assert heard(frozen, 1)[0] == "stranger-1"
    model = avreid.load(folder)
    assert heard(follow(model, on_screen(), off_screen()), 1) == ["p4", "p0"] * 5
    model.save()
    assert heard(follow(avreid.load(folder), off_screen())) == ["p4", "p0"] * 5


def test_somebody_enrolled_by_voice_gains_a_face(model):
    silent = recording([0] * 5, in_view=[NO_FACE, 0], seed=1)
    tables = follow(model, recording([NO_FACE, 0] * 5, in_view=[NO_FACE, 0]), silent)
    assert seen(tables, 0) == seen(tables, 1) == ["p5", "p0"]


def test_a_rebuilt_state_keeps_turns_too_poor_to_be_named_alone(run, tmp_path):
    folder, rng = shutil.copytree(run.folder, tmp_path / "run"), np.random.default_rng(0)
    probe, *turns = (Pair(*(embedding(0, m, rng, 5)[None] for m in (0, 1))) for _ in range(13))
    model = avreid.load(folder)
    enrolled = model.posterior(probe)
    for turn in turns:
        model.learn(turn, "p0")
    model.save()
    rebuilt = avreid.load(folder, overrides=["adapt.rate=0.002"])
    assert model.posterior(probe) != pytest.approx(enrolled)
    assert rebuilt.posterior(probe) == pytest.approx(model.posterior(probe))


def test_what_is_held_does_not_grow_with_the_recording(model):
    session, held = Session(model.store, model), []
    for block in recording([0, 1, STRANGER, 2] * 100, in_view=[0, 1, STRANGER]):
        session.add(block)
        scene = session.scene
        people = sum(len(own.history) + len(own.tracks) for own in scene.participants)
        held.append(len(scene.pending) + len({*scene.tracks.values()}) + people)
    assert max(held[20:]) <= max(held[:20])


@settings(max_examples=15)
@given(
    speakers=st.lists(st.sampled_from([0, 1, STRANGER]), min_size=1, max_size=25),
    in_view=st.lists(st.sampled_from([0, 1, 2, STRANGER]), unique=True),
    enrolled=st.booleans(),
)
def test_the_tables_agree_with_each_other(run, speakers, in_view, enrolled):
    tables = follow(avreid.load(run), recording(speakers, in_view), enrolled=enrolled)
    timeline, seconds = tables.timeline, tables.timeline["end"] - tables.timeline["start"]
    assert len(heard(tables)) == len(speakers) and len(seen(tables)) == len(in_view)
    assert tables.people["seconds_heard"].sum() == pytest.approx(2 * len(speakers))
    for column, total in (("speaking", "seconds_heard"), ("visible", "seconds_seen")):
        assert (seconds * timeline[column]).sum() == pytest.approx(tables.people[total].sum())
    assert timeline["confidence"].between(0, 1).all()
    assert not (timeline["person"].astype(bool) & timeline["stranger"].astype(bool)).any()


def test_a_participant_is_found_after_thousands_of_merges():
    participants = [Participant() for _ in range(5000)]
    for earlier, later in pairwise(participants):
        later.absorb(earlier)
    assert {participant.current() for participant in participants} == {participants[-1]}


def test_evidence_survives_the_cache():
    [block] = recording([0, 1], in_view=[0], pictures=[1])
    again = Evidence.from_arrays(block.to_arrays())
    assert [vars(s) | {"rows": 0} for s in again.speech] == [
        vars(s) | {"rows": 0} for s in block.speech
    ]
    np.testing.assert_equal([vars(f) for f in again.faces], [vars(f) for f in block.faces])


def test_what_is_learned_lifts_a_score_only_so_far(model):
    gallery, rng = Session(model.store, model).gallery, np.random.default_rng(5)
    faces = [embedding(STRANGER, 1, rng, 0.6) for _ in range(5)]
    before = gallery.scores("video", faces[:1])[0, 0]
    gallery.remember(gallery.identities[0], [], faces[1:])
    assert before < gallery.scores("video", faces[:1])[0, 0] <= before + 2.001


def test_a_limit_on_strangers_keeps_whoever_keeps_coming_back(model):
    session = Session(model.store, model)
    for visit in range(6):
        for block in recording([STRANGER] * 5, in_view=[STRANGER, 100 + visit], seed=visit):
            session.add(block)
        session.flush(Source(Path(f"{visit}.mp4")))
        session.gallery.limit_strangers(3)
    tables = session.tables()
    assert {heard(tables, visit)[0] for visit in range(6)} == {"stranger-1"}


def test_a_poorly_enrolled_voice_does_not_push_its_owners_turns_to_a_stranger(model, monkeypatch):
    session = Session(model.store, model)
    owner, stranger = (
        Participant(candidate=session.gallery.identities[0], accepted=True),
        Participant(),
    )
    [block] = recording([0], in_view=[])
    monkeypatch.setattr(session.gallery, "scores", lambda *_: np.full((1, 6), -5.0))
    for doubt, expected in (0.001, owner), (0.1, stranger):
        turn = Speech(block.speech[0], {}, owner, 1 - doubt, {owner: 1 - doubt, stranger: doubt})
        assert reported(turn, owner, session.gallery).speaker is expected


@pytest.mark.parametrize(("others", "expected"), [(0, None), (5, "p5")])
def test_the_last_free_name_takes_less_than_one_of_six(model, monkeypatch, others, expected):
    faces = [Participant([Track(0, 1)]) for _ in range(others + 1)]
    scores = np.full((len(faces), 6), -5.0)
    scores[range(others), range(others)] = 6
    # One impostor in 70 scores this: too many for six chances at 3%, but not for one.
    scores[-1, 5] = 2.2
    monkeypatch.setattr(naming, "_scores", lambda *_: scores)
    gallery = Session(model.store, model).gallery
    naming.name_participants(faces, {face: [] for face in faces}, gallery)
    assert (faces[-1].identity and faces[-1].identity.name) == expected


@pytest.mark.parametrize("lips", [[2, -0.5], [2, 0.5, -1], [1, 1, 1, -1]], ids=str)
def test_a_known_voice_gains_a_face_whose_lips_show_only_some_of_its_turns(model, lips):
    [block] = recording([NO_FACE] * 9 + [0], in_view=[NO_FACE, 0])
    for turn, ratio in zip(block.speech[:9], cycle(lips)):
        turn.links[NO_FACE] = ratio
    tables = follow(model, [block])
    assert (seen(tables), heard(tables)) == (["p5", "p0"], ["p5"] * 9 + ["p0"])


def test_a_mirror_does_not_hide_the_only_one_enrolled(tmp_path):
    [block] = recording([0], in_view=[0])
    [face] = block.faces
    # In other light than at enrolment, so that neither face is surely theirs by itself.
    face = replace(face, rows=face.rows + 1.2 * embedding(77, 1, np.random.default_rng(0), 0))
    twin = replace(face, track=7, boxes=np.add(face.boxes, (200, 0, 0, 0)))
    tables = follow(avreid.load(enrolled_run(tmp_path, 1)), [Evidence(0, 30, [], [face, twin])])
    assert sorted(seen(tables)) == ["p0", "stranger-1"]
