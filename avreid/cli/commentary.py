"""The lines that `live` prints."""

from typing import TYPE_CHECKING

from avreid.cli import terminal

if TYPE_CHECKING:
    from avreid.conversation.live_updates import Update

_UNSURE = "someone"


class Commentary:
    """Prints a line whenever those in view, or those who speak, have changed."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, update: Update) -> None:
        seen = sorted(face.label or _UNSURE for face in update.faces)
        heard = sorted({turn.label for turn in update.speaking if turn.label})
        speaking = ", ".join(heard) or (_UNSURE if update.speaking else "nobody")
        line = f"in view: {', '.join(seen) or 'nobody'} | speaking: {speaking}"
        if line != self._last:
            self._last, (minutes, seconds) = line, divmod(round(update.time, 1), 60)
            terminal.say(f"{minutes:3.0f}:{seconds:04.1f}  {line}")
