"""The `live` verb."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from avreid._internal.progress import log
from avreid._internal.storage import user_path
from avreid.commands.live_session import LiveSession, live_session
from avreid.config import Config, Overrides
from avreid.conversation.extraction import Source
from avreid.conversation.live_updates import Update
from avreid.errors import MediaError, SettingsError
from avreid.media.capture import DEFAULT, capture, choose_devices
from avreid.media.feed import LATE, Feed, Reader, Sound, paced, replay
from avreid.media.photos import is_photo
from avreid.reports.timeline_files import Identified
from avreid.runtime.outputs import TIMELINE_FOLDER, StrPath


def live(
    run: StrPath | None,
    source: StrPath | None = None,
    output: StrPath | None = None,
    *,
    camera: str = DEFAULT,
    microphone: str = DEFAULT,
    on_update: Callable[[Update], object] | None = None,
    method: str | None = None,
    save: bool = False,
    fresh: bool = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Identified:
    """Follow the people before a camera and microphone, or in the file `source` at its own pace.

    At Ctrl-C, or the file's end, it writes what `identify` would. So it does if a device fails,
    before it raises MediaError.
    """
    if source is None:
        devices = choose_devices(camera, microphone)
    elif (camera, microphone) != (DEFAULT, DEFAULT):
        raise SettingsError("Give a SOURCE to replay, or --camera and --microphone, but not both.")
    elif not user_path(source).is_file() or is_photo(user_path(source)):
        raise MediaError(
            f"{source} is not a recording. Only local files are replayed; --camera names a camera."
        )
    folder, stop = TIMELINE_FOLDER.choose(output, overwrite), threading.Event()
    session = live_session(
        run,
        folder,
        method=method,
        fresh=fresh,
        config=config,
        overrides=overrides,
        overwrite=overwrite,
    )
    session.warm_up()
    if source is None:
        rotate = session.settings.video.rotate
        session.source.rotation = 0 if rotate == "auto" else int(rotate)
        readers = capture(devices, session.stages.linker.fps, session.source.rotation)
    else:
        readers = [paced(replay_into(session, user_path(source).absolute()), stop)]
    log.info("Following people. Ctrl-C stops, and writes the output.")
    feed = Feed(readers, stop)
    with _stopped_by_signals(stop):
        try:
            _follow(feed, session, on_update or (lambda update: None))
        finally:
            found = session.close()
            if save and session.people:
                session.save()
    if feed.dropped:
        log.warning("To keep up, %d of %d frames were dropped.", feed.dropped, feed.frames)
    assert found
    return found


def replay_into(session: LiveSession, path: Path) -> Reader:
    """The file's sound and frames, unpaced. The session's output will name it as the recording."""
    if session.run:
        session.run.note_shown([path])
    cache = session.store.cache
    session.source = source = Source(path, cache.digest(path))
    seconds = cache.duration(path, source.digest, source.damage)
    source.rotation = session.stages.video.rotation(path)
    return replay(path, seconds, session.stages.linker.fps, source.rotation, source.damage)


def _follow(feed: Feed, session: LiveSession, announce: Callable[[Update], object]) -> None:
    for piece, behind in feed:
        if isinstance(piece, Sound):
            updates = session.push_sound(piece.channels.T, piece.rate, hurry=behind > 2 * LATE)
        else:
            updates = session.push_frame(piece.image(), piece.time)
        for update in updates:
            announce(update)
    for update in session.flush():
        announce(update)


@contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    """An exception could strike in the middle of a decision, and spoil the output. So the first
    signal only sets `stop`, and a second has its usual effect."""
    names = "SIGINT", "SIGTERM", "SIGHUP"
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    own = numbers if threading.current_thread() is threading.main_thread() else []
    usual = {n: signal.getsignal(n) for n in own if signal.getsignal(n) != signal.SIG_IGN}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def ask_to_stop(*_: object) -> None:
        restore()
        stop.set()

    for number in usual:
        signal.signal(number, ask_to_stop)
    try:
        yield
    finally:
        restore()
