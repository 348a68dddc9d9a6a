"""The `live_session` verb."""

from dataclasses import asdict, replace
from pathlib import Path

from avreid._internal.progress import log
from avreid.commands.enrol import _check_new_name
from avreid.commands.identify import write_output
from avreid.config import Config, Overrides, Settings, load_settings, worth_remembering
from avreid.conversation.extraction import Source
from avreid.conversation.live import LiveStream
from avreid.conversation.live_enrolment import live_enrolment
from avreid.conversation.tables import Tables
from avreid.data.recording import NO_CONDITION, clean_name, refuse_reserved_names
from avreid.errors import DataError, RunError
from avreid.features.store import FeatureStore
from avreid.models.enrolment import Enrolment
from avreid.reports.timeline_files import Identified
from avreid.reports.timeline_page import ReportOptions
from avreid.runs.people import commit_enrolment
from avreid.runs.recogniser import Recogniser
from avreid.runs.record import locked
from avreid.runs.run import Run, open_run
from avreid.runs.states import saved_states
from avreid.runtime.outputs import RUN_FOLDER, TIMELINE_FOLDER, StrPath, write_provenance
from avreid.runtime.parallel import without_spinning
from avreid.runtime.registry import check_names


def live_session(
    run: StrPath | None = None,
    output: StrPath | None = None,
    *,
    method: str | None = None,
    fresh: bool = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> "LiveSession":
    """Start following people in sound and frames that you push.

    Without a `run` nobody is enrolled, and the default preset is `deep`. With an `output`, the
    session keeps a record, and `close` writes there what `identify` would.
    """
    folder = None if output is None else TIMELINE_FOLDER.choose(output, overwrite)
    if run is None:
        settings = load_settings(config, overrides, load_settings("deep"))
        check_names(settings, [method] if method else ())
        return LiveSession(settings, FeatureStore(settings), None, None, method, folder, overwrite)
    opened = open_run(run, config, overrides, whole_files=True)
    recogniser = Recogniser(opened, method, fresh=fresh) if opened.people else None
    store = recogniser.store if recogniser else opened.feature_store()
    return LiveSession(opened.settings, store, opened, recogniser, method, folder, overwrite)


class LiveSession(LiveStream):
    """A live stream that can also enrol people, and write its run and its output."""

    def __init__(
        self,
        settings: Settings,
        store: FeatureStore,
        run: Run | None,
        recogniser: Recogniser | None,
        method: str | None,
        folder: Path | None,
        overwrite: bool,
    ) -> None:
        super().__init__(store, recogniser, record=folder is not None)
        self.settings = settings
        self.store, self.run, self.source = store, run, Source(Path("live"))
        self._method, self._folder, self._overwrite = method, folder, overwrite
        self._tables: Tables | None = None
        self._written: Identified | None = None

    @property
    def people(self) -> list[str]:
        return self.run.people if self.run else []

    @without_spinning()
    def enrol(self, person: str, who: int | str, *, run: StrPath | None = None) -> Run:
        """Add `person` to the run at once, from what has been seen and heard of `who`: a track's
        number, or a label. A session that has no run makes one, in the folder `run`."""
        if (self.run is None) == (run is None):
            raise RunError(
                f"This session enrols into {self.run.folder}, so leave out run=."
                if self.run
                else "This session has no run to keep anyone in. Name a new one with run=FOLDER."
            )
        name, participant = clean_name(str(person)), self.find(who)
        condition = self.run.condition if self.run else NO_CONDITION
        added = live_enrolment(participant, self.session.scene.pending, name, condition)
        if not added.segments:
            raise DataError(f"Too little has been seen or heard of {who} yet. Try again shortly.")
        self.run = self._add_to(self.run, added) if self.run else self._make_run(run, added)
        recogniser = Recogniser(self.run, self._method, fresh=True)
        if earlier := self.session.gallery.recogniser:
            recogniser.take_over(earlier)
        self.session.name(participant, name, recogniser)
        return self.run

    @without_spinning()
    def save(self) -> Path:
        """Store what has been learned in the run, as `identify --save` does."""
        if not (recogniser := self.session.gallery.recogniser):
            raise RunError("Nobody is enrolled, so nothing has been learned that could be saved.")
        return recogniser.save()

    @without_spinning()
    def close(self) -> Identified | None:
        """Flush, settle every decision, and write the output if there is to be one."""
        if self._tables is None:
            self.flush()
            self._tables = self.tables(self.source)
        if self._folder and not self._written:
            try:
                TIMELINE_FOLDER.check(self._folder, self._overwrite)
            except RunError:  # What was seen cannot be seen again.
                taken, self._folder = self._folder, TIMELINE_FOLDER.choose(None, False)
                log.warning("%s is now in use, so the output goes to %s.", taken, self._folder)
            report = ReportOptions(self._folder, self.run.folder if self.run else None)
            recogniser = self.session.gallery.recogniser
            self._written = write_output(
                self._tables, {}, report, self.settings, self.stages, recogniser, self._overwrite
            )
        return self._written

    def _add_to(self, own: Run, added: Enrolment) -> Run:
        with locked(own):
            old = replace(open_run(own.folder), settings=own.settings)
            # Another process may have rebuilt it with other extractors.
            old.feature_store()
            _check_new_name(added.people[0], old)
            changed = replace(old, enrolment=old.enrolment + added)
            return commit_enrolment(changed, saved_states(old))

    def _make_run(self, place: StrPath | None, added: Enrolment) -> Run:
        refuse_reserved_names(added.people)
        folder, settings = RUN_FOLDER.choose(place, False), self.settings
        remembered, extractors = worth_remembering(asdict(settings)), self.store.descriptions
        run = Run(folder, settings, remembered, NO_CONDITION, added, extractors)
        with RUN_FOLDER.staged(folder, False) as stage:
            write_provenance(stage, settings, extractors)
            run.commit(stage)
        return run
