"""The `live_session` verb."""

from pathlib import Path

from avreid._internal.progress import log
from avreid._internal.storage import user_path
from avreid.commands.enrol import add_enrolment, opened_run
from avreid.commands.identify import write_output
from avreid.config import Config, Overrides, load_settings
from avreid.conversation.extraction import Source
from avreid.conversation.live import LiveStream
from avreid.conversation.live_enrolment import live_enrolment
from avreid.conversation.tables import Tables
from avreid.data.recording import clean_name
from avreid.errors import DataError, RunError
from avreid.features.store import FeatureStore
from avreid.reports.timeline_files import Identified
from avreid.reports.timeline_page import ReportOptions
from avreid.runs.feature_space import space_change
from avreid.runs.people import check_new_names
from avreid.runs.recogniser import Recogniser
from avreid.runs.run import Run, open_run
from avreid.runtime.outputs import TIMELINE_FOLDER, StrPath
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
) -> LiveSession:
    """Start following people in sound and frames that you push.

    Without a `run` nobody is enrolled, and the default preset is `deep`. With an `output`, the
    session keeps a record, and `close` writes there what `identify` would.
    """
    return LiveSession(run, output, method, fresh, config, overrides, overwrite)


class LiveSession(LiveStream):
    """A live stream that can also enrol people, and write its run and its output."""

    def __init__(
        self,
        run: StrPath | None,
        output: StrPath | None,
        method: str | None,
        fresh: bool,
        config: Config,
        overrides: Overrides,
        overwrite: bool,
    ) -> None:
        self._folder = None if output is None else TIMELINE_FOLDER.choose(output, overwrite)
        self.run = None if run is None else open_run(run, config, overrides, whole_files=True)
        recogniser = Recogniser(self.run, method, fresh=fresh) if self.run and self.people else None
        if self.run:
            self.settings = self.run.settings
            self.store = recogniser.store if recogniser else self.run.feature_store()
        else:
            self.settings = load_settings(config, overrides, load_settings("deep"))
            check_names(self.settings, [method] if method else ())
            self.store = FeatureStore(self.settings)
        super().__init__(self.store, recogniser, record=self._folder is not None)
        self.source, self._fresh = Source(Path("live")), fresh
        self._method, self._given, self._overwrite = method, (config, overrides), overwrite
        self._tables: Tables | None = None
        self._written: Identified | None = None

    @property
    def people(self) -> list[str]:
        return self.run.people if self.run else []

    @without_spinning()
    def enrol(self, person: str, who: int | str, *, run: StrPath | None = None) -> Run:
        """Add `person` to the run at once, from what has been seen and heard of `who`: a track's
        number, or a label. A session that has no run needs a `run`, which is made if need be."""
        if not (folder := self.run or run):
            raise RunError("This session has no run to keep anyone in. Name one with run=FOLDER.")
        if self.run and run and user_path(run).resolve() != self.run.folder:
            raise RunError(f"This session enrols into {self.run.folder}, so leave out run=.")
        name, participant = clean_name(str(person)), self.find(who)
        with opened_run(folder, *self._given) as (stored, store):
            if change := space_change(store.descriptions, self.store.descriptions):
                raise RunError(f"{stored.folder} has other features than this session. {change}")
            check_new_names([name], stored.people)
            added = live_enrolment(participant, self.session.scene.pending, name, stored.condition)
            if not added.segments:
                raise DataError(f"Too little is known of {who} yet. Try again in a moment.")
            self.run = add_enrolment(stored, store, added, {})
        recogniser = Recogniser(self.run, self._method, fresh=self._fresh)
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
