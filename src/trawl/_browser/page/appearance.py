"""What a loading page shows, and what its scripts are doing."""

import enum

import attrs

from trawl._browser.page.traffic import name_of
from trawl._content.text import printable

THIN = 80  # letters of content: about a sentence


def _as_text(text: str | None) -> str | None:
    return text and printable(text)


class Stage(enum.IntEnum):
    """How far a page looks to have come."""

    EMPTY = 0  # nothing, or little more than a placeholder
    PLACEHOLDER = 1  # content, and "Loading…" or a spinner beside it
    GAP = 2  # content, and an empty list or container
    FINISHED = 3


@attrs.frozen
class Look:
    """What a page shows, with its visible frames. See look.js."""

    letters: int = 0  # of content, without navigation or headings; counted up to about 400
    size: int = 0  # characters of any text, to tell when the page grows
    is_blank: bool = True
    has_media: bool = False
    has_gap: bool = False
    has_scripts: bool = False
    has_scripted_frames: bool = False
    placeholder: str | None = attrs.field(default=None, converter=_as_text)
    # A placeholder below a long list, which stays until the reader scrolls there.
    list_end: str | None = attrs.field(default=None, converter=_as_text)
    # Such as "Something went wrong".
    apology: str | None = attrs.field(default=None, converter=_as_text)

    def with_frame(self, frame: "Look") -> "Look":
        return Look(
            self.letters + frame.letters,
            self.size + frame.size,
            self.is_blank and frame.is_blank,
            self.has_media or frame.has_media,
            self.has_gap or frame.has_gap or frame.is_blank,
            self.has_scripts,
            self.has_scripted_frames or frame.has_scripts,
            self.placeholder or frame.placeholder,
            self.list_end or frame.list_end,
            self.apology or frame.apology,
        )

    @property
    def stage(self) -> Stage:
        if self.placeholder:
            return Stage.EMPTY if self.letters < THIN else Stage.PLACEHOLDER
        if self.is_blank or (self.has_gap and not self.letters and not self.has_media):
            return Stage.EMPTY
        return Stage.GAP if self.has_gap or self.list_end else Stage.FINISHED

    @property
    def is_still_loading(self) -> bool:
        """Without a script, "Loading…" is all that the page has to say."""
        is_unfilled = self.placeholder or self.list_end or self.is_blank
        return bool(is_unfilled) and (self.has_scripts or self.has_scripted_frames)

    @property
    def summary(self) -> str:
        match self.stage:
            case Stage.EMPTY:
                return f"little but {self.placeholder}" if self.placeholder else "no content"
            case Stage.PLACEHOLDER:
                return f"content, and {self.placeholder}"
            case Stage.GAP:
                return "content, and an empty list or container"
        return "content"


@attrs.frozen
class Channel:
    """A WebSocket or a worker."""

    kind: str
    url: str
    silence: float | None  # seconds since it was opened or sent to, until it answers
    has_failed: bool = False
    has_brought_text: bool = False  # the page has grown since its first message

    @property
    def name(self) -> str:
        return f"{self.kind} {name_of(self.url)}"


@attrs.frozen
class ScriptError:
    message: str
    url: str
    was_handled: bool = False  # logged, or left to a promise that may catch it


@attrs.frozen
class Activity:
    """What a page's scripts are doing. See quiet.js."""

    is_quiet: bool = True
    has_timers: bool = False
    has_frames: bool = False  # hidden ones too
    needs_drawing: bool = False  # see undrawn.js
    channels: tuple[Channel, ...] = ()
    errors: tuple[ScriptError, ...] = ()
