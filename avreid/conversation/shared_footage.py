"""Enrolling only the person who is meant, from photos and footage that have others in them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from avreid._internal.progress import log
from avreid.conversation.appearance import excerpt_segments, without_strays
from avreid.conversation.company import Company, find_company
from avreid.conversation.extraction import EvidenceStore, Source
from avreid.conversation.subject import SubjectChooser
from avreid.data.recording import Recording
from avreid.data.segments import Segment, restricted
from avreid.errors import DataError, listing
from avreid.features.calibration import Calibration
from avreid.features.probing import raise_faults
from avreid.features.store import FeatureStore
from avreid.modality import Pair
from avreid.models.enrolment import Enrolment

_ADVICE = (
    "Add a photo or clip of them alone, crop or trim this one, or run `avreid diarize` on it and"
    " name them with `avreid enrol --from`. For somebody off screen, use --voice-only."
)


def enrol_subjects(
    segments: Sequence[Segment],
    store: FeatureStore,
    calibrations: Pair[Calibration],
    known: Enrolment,
) -> Enrolment:
    """The segments with their features. Those with others in them give way to excerpts.

    `known` is who is enrolled already. A recording whose subject is unclear is left out, or
    refused if its person has nothing else among `segments`.
    """
    by_recording = defaultdict[Recording, list[Segment]](list)
    for segment in segments:
        by_recording[segment.recording].append(segment)
    companies = dict(_companies(by_recording, store))
    crowded = {r: company for r, company in companies.items() if len(company.candidates) > 1}
    # Music or street noise is nobody's voice.
    speechless = {r for r, company in companies.items() if not (company.speech or r.audio)}
    plain = [
        restricted(s, "video") if s.recording in speechless else s
        for s in segments
        if s.recording not in crowded
    ]
    # A sound file of the person's own holds no one else.
    plain += [restricted(s, "audio") for r in crowded if r.audio for s in by_recording[r]]
    enrolment = Enrolment(plain, store.load(plain))
    if not crowded:
        return enrolment
    subjects = SubjectChooser(known + enrolment, crowded, calibrations).subjects()
    for recording, subject in subjects.items():
        company = crowded[recording]
        cut = excerpt_segments(recording, company.source, subject, company.speech, store.settings)
        enrolment += without_strays(Enrolment(cut, store.load(cut)), calibrations.video)
    taken = {segment.recording for segment in enrolment.segments if segment.excerpt}
    if taken:
        log.info("Left out the other people in %s.", listing(sorted(map(str, taken)), 3))
    _report_unclear({r: c for r, c in crowded.items() if r not in taken}, set(enrolment.people))
    return enrolment


def _companies(
    recordings: Mapping[Recording, Sequence[Segment]], store: FeatureStore
) -> Iterator[tuple[Recording, Company]]:
    """Who is in each recording that can be checked."""
    sources = {
        recording: Source(recording.path, own[0].contents.video, own[-1].end, start=own[0].start)
        for recording, own in recordings.items()
        if own[0].contents.video and not recording.boxes
    }
    if not sources:
        return
    evidence = EvidenceStore(store.settings)
    raise_faults(evidence.fill(list(sources.values())))
    for recording, source in sources.items():
        heard = recordings[recording][0].contents.audio and not recording.audio
        blocks = (b if heard else replace(b, speech=[]) for b in evidence.read(source))
        yield recording, find_company(source, blocks, store)


def _report_unclear(unclear: Mapping[Recording, Company], enrolled: set[str]) -> None:
    def sentence(recording: Recording) -> str:
        count = len(unclear[recording].candidates)
        return f"{recording} is ambiguous: which of its {count} people is {recording.person}?"

    if lacking := [recording for recording in unclear if recording.person not in enrolled]:
        lines = "\n".join(map(sentence, lacking))
        raise DataError(f"{lines}\nNothing was enrolled. {_ADVICE}")
    for recording in unclear:
        log.warning("%s It was left out.", sentence(recording))
