"""The stranger and conflict gates, on synthetic features."""

import numpy as np
import pytest
import torch

import avreid
from avreid.adaptation.adapter import Adapter
from avreid.adaptation.open_set.gate import GatedAdapter
from avreid.adaptation.open_set.scorer import Scorer
from avreid.adaptation.protocols import NOBODY
from avreid.errors import SettingsError
from avreid.evaluation.open_set import stranger_draws
from avreid.features.calibration import Calibration
from avreid.media.container import measure_duration
from avreid.modality import Pair
from tests.helpers import (
    EVERYONE,
    PRECOMPUTED,
    observe,
    synthetic_rows,
    write_feature_data,
    write_media,
)
from tests.world import PEOPLE, World, same_state

SHUFFLED = np.random.default_rng(0).permutation(np.repeat(range(PEOPLE), 10))
STRANGER = 100
# The cosines between random directions, in the world's 96 and 64 dimensions.
RANDOM = Pair(Calibration(0, 96**-0.5), Calibration(0, 64**-0.5))


def gated(world, method="memory", streams=1):
    return GatedAdapter(Adapter.build(method, world.setup, streams), Scorer(world.setup, RANDOM))


def named(gate, segments):
    return np.array([int(gate.step(observe(gate.adapter.setup, s))[1].person) for s in segments])


def at_once(world, segments, method="memory"):
    """The decision on each segment, as the first of its own stream."""
    return gated(world, method, len(segments)).predict(observe(world.setup, *segments))[1]


@pytest.mark.parametrize("method", ["memory", "base", "kld"])
def test_a_stranger_is_neither_named_nor_learned_from(method):
    world = World()
    gate = gated(world, method)
    assert np.mean(named(gate, map(world.segment, SHUFFLED[:20])) == SHUFFLED[:20]) > 0.9
    state = gate.state_dict()
    step, decision = gate.step(observe(world.setup, world.segment(STRANGER)))
    assert decision.person == NOBODY != decision.candidate
    assert [int(pseudo_label.label) for pseudo_label in step.pseudo_labels] == [NOBODY, NOBODY]
    assert same_state(state, gate.state_dict())


@pytest.mark.parametrize("conditions", [("home", "home"), ("home", None), (None, "home")], ids=str)
@pytest.mark.parametrize("shape", [{}, {"people": 2}, {"segments": 1}], ids=str)
def test_either_modality_tells_the_enrolled_from_strangers(shape, conditions):
    world = World(**shape)
    people = np.arange(60) % world.setup.people
    enrolled = at_once(world, [world.segment(person, *conditions) for person in people])
    strangers = at_once(world, [world.segment(STRANGER + i, *conditions) for i in range(200)])
    assert np.mean(enrolled.person.numpy() == people) > 0.9
    assert (strangers.person != NOBODY).float().mean() < 0.06
    assert enrolled.confidence.median() > 0.9 > strangers.confidence.median()


def test_the_false_alarm_rate_is_about_the_one_asked_for():
    def rate(false_alarm):
        world = World(people=20, overrides=[f"identify.false_alarm={false_alarm}"])
        decision = at_once(world, [world.segment(STRANGER + i, video=None) for i in range(400)])
        return float((decision.person != NOBODY).float().mean())

    assert 0.1 < rate(0.2) < 0.3
    assert rate(1) == 1


def test_a_stranger_who_slips_through_once_does_not_take_the_name():
    world = World()
    gate = gated(world)
    look_alike = Pair(
        *(0.6 * a + b for a, b in zip(*map(world.segment, (0, STRANGER)), strict=True))
    )
    assert list(named(gate, [look_alike] * 3)) == [0] * 3
    later = [world.segment(STRANGER) for _ in range(60)]
    assert np.array_equal(named(gate, later), at_once(world, later).person)


def test_a_voice_that_is_not_the_faces_names_both_and_teaches_neither():
    world = World()
    gate = gated(world)
    state = gate.state_dict()
    rows = Pair(world.segment(1).audio, world.segment(2).video)
    _, decision = gate.step(observe(world.setup, rows))
    assert decision.conflict
    assert (decision.heard, decision.seen, decision.person) == (1, 2, 2)
    assert same_state(state, gate.state_dict())


def test_a_broken_modality_does_not_stop_the_naming():
    world = World()
    people = named(gated(world), [world.segment(p, video="scrambled") for p in SHUFFLED])
    assert np.mean(people == SHUFFLED) > 0.8


def test_a_shift_of_both_modalities_does_not_stop_the_naming():
    world = World()
    people = named(gated(world), [world.segment(person, "far", "far") for person in SHUFFLED])
    assert np.mean(people == SHUFFLED) > 0.8


def test_the_wearer_is_named_by_voice_and_given_nobodys_face():
    world = World(faceless=(0,))
    voice = world.segment(0).audio
    faces = [world.segment(0, video=None), world.segment(STRANGER), world.segment(3)]
    decision = at_once(world, [Pair(voice, rows.video) for rows in faces])
    assert decision.heard.tolist() == [0, 0, 0]
    assert decision.seen.tolist() == [NOBODY, NOBODY, 3]
    assert decision.person.tolist() == [0, 0, 3]
    assert not decision.may_learn.video.any()


def test_an_empty_segment_names_nobody_even_when_everyone_is_to_be_named():
    world = World(overrides=["identify.false_alarm=1"])
    decision = at_once(world, [world.segment(0, None, None)])
    assert [decision.candidate, decision.person, decision.seen, decision.heard] == [NOBODY] * 4
    assert decision.confidence == 0


def test_a_state_that_holds_an_earlier_gates_tensors_resumes_whole():
    world = World()
    first, second = gated(world), gated(world)
    named(first, map(world.segment, SHUFFLED[:10]))
    assert not same_state(first.state_dict(), second.state_dict())
    second.load_state_dict(first.state_dict() | {"gate.audio.points": torch.ones(3)})
    assert same_state(first.state_dict(), second.state_dict())


def test_nobody_is_left_out_twice_and_three_stay():
    people = [f"p{number}" for number in range(10)]
    draws = stranger_draws(people, 0.3, 0)
    assert [len(draw) for draw in draws] == [3, 3, 3]
    assert len(set.union(*draws)) == 9
    assert stranger_draws(people[:3], 0.3, 0) == []


def test_a_strangers_voice_leaves_the_face_named_and_teaches_nothing():
    world = World()
    rows = [Pair(world.segment(STRANGER + i).audio, world.segment(2).video) for i in range(100)]
    decision = at_once(world, rows)
    assert np.all(decision.person.numpy() == 2)
    assert decision.may_learn.audio.float().mean() < 0.1


def test_a_strangers_face_is_not_learned_as_whoever_speaks():
    world = World()
    rows = [Pair(world.segment(2).audio, world.segment(STRANGER + i).video) for i in range(100)]
    decision = at_once(world, rows)
    assert np.all(decision.heard.numpy() == 2)
    assert decision.may_learn.video.float().mean() < 0.1


def test_where_everyone_is_enrolled_a_conflict_still_goes_to_the_face():
    world = World(overrides=EVERYONE)
    decision = at_once(world, [Pair(world.segment(1).audio, world.segment(2).video)])
    assert (decision.heard, decision.person) == (1, 2)
    assert decision.confidence > 0.5 and not decision.may_learn.audio


@pytest.mark.parametrize("people", [1, 3])
def test_a_run_of_any_size_names_its_people_and_no_stranger(tmp_path, people, caplog):
    rng = np.random.default_rng(0)
    data = write_feature_data(tmp_path / "data", "abc"[:people], conditions=["home"])
    run = avreid.fit(data, tmp_path / "run", overrides=[*PRECOMPUTED, "segments.enrol=all"])
    model = avreid.load(run)
    assert ("Only one person's face is enrolled" in caplog.text) == (people == 1)
    assert [model.step_features(synthetic_rows(0, rng, noise=0.3)).person for _ in range(5)] == [
        "a"
    ] * 5
    strangers = [model.step_features(synthetic_rows(STRANGER + i, rng)) for i in range(50)]
    assert sum(answer.status == "named" for answer in strangers) <= 5


def test_features_with_no_calibration_are_refused_until_told_how_to_go_on(feature_run):
    lacking = ["video.calibration=null"]
    with pytest.raises(SettingsError, match=r"video.features=precomputed.*-c deep.*false_alarm=1"):
        avreid.load(feature_run, overrides=lacking)
    model = avreid.load(feature_run, overrides=[*lacking, *EVERYONE])
    assert model.step_features(synthetic_rows(STRANGER, np.random.default_rng(0))).person


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_telephone_sound_is_flagged(tmp_path, caplog, rate):
    measure_duration(write_media(tmp_path / "call.m4a", sound=np.zeros(rate), rate=rate))
    assert ("call.m4a has 8000 Hz sound" in caplog.text) == (rate == 8000)
