"""`memory` and the `agreement` plugins, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.parts import FusionPart, RhoPart
from avreid.adaptation.protocols import NOBODY, Prediction
from avreid.adaptation.reliability.buffer import ClassBalancedBuffer
from avreid.adaptation.reliability.estimator import Reliability
from avreid.config import override
from avreid.errors import SettingsError
from avreid.modality import Pair
from tests.helpers import observe
from tests.world import PEOPLE, World, same_state

YES, NO = torch.tensor([True]), torch.tensor([False])
SHUFFLED = np.random.default_rng(0).permutation(np.repeat(range(PEOPLE), 12))
BURSTS = np.sort(SHUFFLED)


@pytest.fixture
def world():
    return World()


def right(adapter, segments, people):
    """Whether audio, video and fused name each segment's person: (3, steps)."""
    steps = [adapter.step(observe(adapter.setup, rows)).prediction for rows in segments]
    answers = [[int(p.argmax()) for p in (s.audio, s.video, s.fused)] for s in steps]
    return np.transpose(answers) == people


def accuracy(method, world, segments, people, **options):
    return right(Adapter.build(method, world.setup, 1, options), segments, people).mean(1)


def taught(world, steps=20, **options):
    adapter = Adapter.build("memory", world.setup, 1, options)
    for person in SHUFFLED[:steps]:
        adapter.step(observe(world.setup, world.segment(person, video="scrambled")))
    return adapter


@pytest.mark.parametrize("people", [SHUFFLED, BURSTS], ids=["shuffled", "bursts"])
def test_the_voice_teaches_a_picture_that_enrolment_no_longer_describes(world, people):
    segments = [world.segment(person, video="scrambled") for person in people]
    assert accuracy("base", world, segments, people)[1] < 0.4
    assert accuracy("memory", world, segments, people, recall=False)[1] < 0.4
    _, video, fused = accuracy("memory", world, segments, people)
    assert video > 0.85
    assert fused > 0.95


def test_a_shift_of_both_modalities_is_removed_without_recall(world):
    segments = [world.segment(person, "shifted", "shifted") for person in SHUFFLED]
    without = accuracy("memory", world, segments, SHUFFLED, recall=False, unshift=False)
    assert np.all(accuracy("memory", world, segments, SHUFFLED, recall=False) > without + 0.25)


def test_weighing_keeps_a_broken_modality_from_outvoting_the_other(world):
    segments = [world.segment(person, video="scrambled") for person in SHUFFLED]
    weighed = accuracy("memory", world, segments, SHUFFLED, adapt=False)
    unweighed = accuracy("memory", world, segments, SHUFFLED, adapt=False, weigh=False)
    assert weighed[2] >= weighed[0] - 0.02
    assert np.all(weighed[:2] == unweighed[:2])
    observation = observe(world.setup, segments[0])
    flat, sharp = (
        Adapter.build("memory", world.setup, 1, {"weigh": weigh}).predict(observation).video.max()
        for weigh in (True, False)
    )
    assert flat < sharp - 0.2


def test_a_burst_is_not_mistaken_for_a_shift(world):
    people = np.repeat(range(PEOPLE), 25)
    segments = [world.segment(person) for person in people]
    assert accuracy("memory", world, segments, people).min() > 0.98


def test_the_gain_outlasts_the_teacher_and_a_long_burst(world):
    adapter = taught(world, len(SHUFFLED), capacity=32)
    right(adapter, [world.segment(0, video="scrambled") for _ in range(60)], 0)
    silent = [world.segment(person, None, "scrambled") for person in SHUFFLED]
    assert right(adapter, silent, SHUFFLED)[1].mean() > 0.9


def test_the_enrolment_condition_is_not_forgotten(world):
    adapter = taught(world, len(SHUFFLED))
    home = observe(world.setup, *(world.segment(person) for person in SHUFFLED))
    answers = [
        int(adapter.predict(Pair(*(view.take([i]) for view in home))).video.argmax())
        for i in range(len(SHUFFLED))
    ]
    assert np.mean(answers == SHUFFLED) > 0.95


def test_wrong_voices_neither_teach_nor_outvote_the_face(world):
    voices = np.where(np.arange(len(SHUFFLED)) % 5, SHUFFLED, (SHUFFLED + 1) % PEOPLE)
    segments = [
        Pair(world.segment(voice).audio, world.segment(face).video)
        for voice, face in zip(voices, SHUFFLED, strict=True)
    ]
    truth = np.stack([voices, SHUFFLED, SHUFFLED])
    assert accuracy("memory", world, segments, truth).min() > 0.97


def test_look_alikes_who_all_changed_are_still_told_apart():
    """Three faces are now close together, and far from where enrolment would put them."""
    world = World(frames=4)

    def segment(person):
        audio, video = world.segment(person, video="scrambled")
        twin = world.segment(0, video="scrambled").video
        return Pair(audio, 0.3 * video + 0.7 * twin if person < 3 else video)

    adapter = Adapter.build("memory", world.setup, 1)
    assert right(adapter, map(segment, SHUFFLED), SHUFFLED)[1, 24:].mean() > 0.9


def test_a_second_condition_is_learned_apart_from_the_first(world):
    """In the second, the picture is elsewhere and everyone has somebody else's earlier looks."""
    adapter = taught(world, len(SHUFFLED))
    segments = [
        Pair(world.segment(p).audio, world.segment((p + 1) % PEOPLE, video="scrambled").video + 3)
        for p in SHUFFLED
    ]
    assert right(adapter, segments, SHUFFLED)[1, 24:].mean() > 0.95
    first = [world.segment(person, None, "scrambled") for person in SHUFFLED[:18]]
    assert right(adapter, first, SHUFFLED[:18])[1].all()


def test_faces_teach_the_voices_of_a_conversation_in_a_large_run():
    """Three of twelve people talk. One is never seen, and some of the linked faces are wrong."""
    world, turns = World(people=12), np.tile([0, 1, 2], 20)
    faces = np.where(np.arange(len(turns)) % 7 == 6, 3 - turns, turns)
    segments = [
        Pair(
            world.segment(voice, "scrambled" if voice else "far").audio,
            world.segment(face, video="home" if voice else None).video,
        )
        for voice, face in zip(turns, faces, strict=True)
    ]
    assert accuracy("memory", world, segments, turns, adapt=False)[0] < 0.7
    assert right(Adapter.build("memory", world.setup, 1), segments, turns)[0, 30:].mean() > 0.95


@pytest.mark.parametrize("size", [0, 1e3, 1e8])
def test_a_wild_segment_does_no_lasting_harm(size):
    world = World(frames=3)
    adapter = taught(world, 12)
    adapter.step(observe(world.setup, Pair(*(size * rows for rows in world.segment(0)))))
    segments = [world.segment(person) for person in SHUFFLED[:12]]
    assert right(adapter, segments, SHUFFLED[:12]).all()


def test_the_work_of_a_step_grows_in_proportion_to_the_memory(world):
    def operations(capacity):
        adapter = taught(world, capacity, capacity=capacity)
        with FlopCounterMode(display=False) as counter:
            adapter.step(observe(world.setup, world.segment(0, video="scrambled")))
        return counter.get_total_flops()

    assert 1 < operations(64) / operations(16) <= 4


def test_agreement_restores_trust_that_distance_took_away(world):
    def trust(voice_of):
        reliability = Reliability(world.setup)
        reliability.reset(1)
        for person in SHUFFLED[:40]:
            rows = Pair(
                world.segment(voice_of(person)).audio, world.segment(person, video="far").video
            )
            estimates = reliability.estimate(observe(world.setup, rows))
            reliability.remember(estimates, Pair(YES, YES), torch.tensor([person]))
        return float(estimates.video.prior), float(estimates.video.trust)

    prior, agreeing = trust(lambda person: person)
    _, disagreeing = trust(lambda person: (person + 1) % PEOPLE)
    assert disagreeing < 0.5 < prior < 0.9 < agreeing


def test_each_column_ignores_the_other_modality_of_the_segment(world):
    adapter, one, other = taught(world), world.segment(0), world.segment(1)
    both, new_face, new_voice = (
        adapter.predict(observe(world.setup, rows))
        for rows in (one, Pair(one.audio, other.video), Pair(other.audio, one.video))
    )
    assert torch.equal(both.audio, new_face.audio)
    assert torch.equal(both.video, new_voice.video)
    assert not torch.equal(both.fused, new_face.fused)


@pytest.mark.parametrize(
    ("method", "changes"),
    [("memory", {}), ("kld", {"adapt.rho": "agreement", "adapt.fusion": "agreement"})],
)
def test_resuming_and_predicting_change_nothing(world, method, changes):
    setup = replace(world.setup, settings=override(world.setup.settings, changes))
    options = {"capacity": 8} if method == "memory" else {}
    first, second = (Adapter.build(method, setup, 1, options) for _ in range(2))
    observations = [observe(setup, world.segment(p, video="shifted")) for p in SHUFFLED[:24]]
    for observation in observations[:12]:
        first.step(observation)
    state = first.state_dict()
    first.predict(observations[12])
    assert same_state(state, first.state_dict())
    second.load_state_dict(state)
    for observation in observations[12:]:
        expected = first.step(observation).prediction.fused
        assert torch.equal(expected, second.step(observation).prediction.fused)


def test_streams_are_independent_and_may_learn_is_honoured(world):
    together, alone = (Adapter.build("memory", world.setup, n, {"capacity": 8}) for n in (3, 1))
    untouched = together.state_dict()
    for step, person in enumerate(SHUFFLED[:20]):
        rows = [world.segment(person, video="shifted"), world.segment(0), world.segment(1)]
        may = torch.tensor([step % 3 > 0, True, False])
        expected = alone.step(observe(world.setup, rows[0]), Pair(may[:1], may[:1])).prediction
        got = together.step(observe(world.setup, *rows), Pair(may, may)).prediction
        torch.testing.assert_close(got.fused[:1], expected.fused, atol=1e-4, rtol=0)
    after = together.state_dict()
    assert all(torch.equal(after[name][2], untouched[name][2]) for name in after)
    assert all(after[name].shape == untouched[name].shape for name in after)


def test_a_modality_that_may_not_learn_still_teaches(world):
    adapter = Adapter.build("memory", world.setup, 1)
    probe = observe(world.setup, world.segment(0, "shifted", "scrambled"))
    before = adapter.predict(probe)
    for person in SHUFFLED[:30]:
        rows = world.segment(person, video="scrambled")
        audio, video = adapter.step(observe(world.setup, rows), Pair(NO, YES)).pseudo_labels
        assert audio.label == NOBODY
        assert (video.label, video.teacher) == (person, "audio")
        assert 0 < video.strength <= 1
    after = adapter.predict(probe)
    torch.testing.assert_close(after.audio, before.audio)
    assert after.video[0, 0] > 0.9 > before.video[0, 0]


def test_a_lone_modality_is_its_own_teacher_and_an_absent_one_does_not_vote(world):
    adapter = taught(world)
    step = adapter.step(observe(world.setup, world.segment(2, video=None)))
    assert not step.prediction.video.any()
    assert torch.equal(step.prediction.fused, step.prediction.audio)
    audio, video = step.pseudo_labels
    assert (audio.label, audio.teacher, video.label) == (2, "audio", NOBODY)
    state = adapter.state_dict()
    nobody = observe(world.setup, world.segment(2, None, None))
    assert not adapter.step(nobody).prediction.fused.any()
    assert same_state(state, adapter.state_dict())


@pytest.mark.parametrize(
    "shape",
    [
        {"people": 2},
        {"segments": 1},
        {"people": 2, "segments": 1},
        {"faceless": (0,)},
        {"faceless": tuple(range(PEOPLE))},
        {"dims": (2048, 8)},
        {"dtype": torch.float64},
        {"people": 60},
        {"frames": 3, "faceless": tuple(range(1, PEOPLE))},
        {"frames": 3, "dims": (96, 2048)},
    ],
    ids=str,
)
def test_unusual_enrolments(shape):
    world = World(**shape)
    people = np.random.default_rng(0).integers(world.setup.people, size=40)
    segments = [world.segment(person) for person in people]
    assert accuracy("memory", world, segments, people)[[0, 2]].min() > 0.9


def test_the_oldest_of_the_largest_group_gives_way():
    buffer = ClassBalancedBuffer(1, 4, torch.device("cpu"))
    claimed = [int(buffer.claim(torch.tensor([0]), torch.tensor([p]))) for p in (0, 1, 1, 2, 3, 3)]
    assert claimed == [0, 1, 2, 3, 1, 1]


def test_capacity_is_checked(world):
    with pytest.raises(SettingsError, match="capacity"):
        Adapter.build("memory", world.setup, 1, {"capacity": 0})


def test_agreement_rho_follows_the_sound_teacher_and_ignores_the_broken_one(world):
    rho = RhoPart(world.setup, "agreement")
    rho.reset(len(SHUFFLED))
    observation = observe(world.setup, *(world.segment(p, video="scrambled") for p in SHUFFLED))
    audio, video = (view.frozen for view in observation)
    prediction = Prediction(audio, video, audio)
    misled = video.argmax(1) != torch.from_numpy(SHUFFLED)
    assert rho("video", observation, prediction).mean() < 0.1
    assert rho("audio", observation, prediction)[misled].mean() > 0.9


def test_agreement_fusion_follows_the_sound_modality(world):
    sure, unsure = (torch.eye(PEOPLE)[[p]].mul(n).softmax(1) for p, n in ((0, 9), (1, 2)))

    def fused(video):
        fusion = FusionPart(world.setup, "agreement")
        fusion.reset(1)
        observation = observe(world.setup, world.segment(1, video=video))
        return fusion(observation, Pair(unsure, sure)).fused.argmax()

    assert (fused("home"), fused("scrambled")) == (0, 1)
