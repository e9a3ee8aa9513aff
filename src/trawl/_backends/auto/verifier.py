"""Whether a cheaper method gives the same page as a full load. No I/O.

A site's URLs are grouped into patterns, by their shape. `UrlPatternStats` says whether a method is
worth trying. A site's pages with the same scripts share a `Template`, which says whether a page
resembles the samples that agreed. Those of one pattern are a `PageGroup`, which says when they are
trusted, and when one of them is sampled.

A job stores the fields that are marked as kept, in their order, for its later runs.
"""

import math
import re
import weakref
from typing import Any, Generic, TypeVar

import attrs
import msgspec
from cachetools import LRUCache

from trawl._backends.auto.comparison import PageFingerprint, Trait, digest, use_of
from trawl._backends.auto.sampling import RunningSamples, SampleBatch
from trawl._content import traps
from trawl._content.urls import host_of
from trawl._model.page import Page
from trawl._model.request import Request

SAMPLES = 3  # that must match in a row, before a group is trusted
MOST_SAMPLES = 96
FIRST_GAP, LONGEST_GAP = 10, 50  # pages between two checks
# A page with no scripts differs only if its server treats browsers differently.
LONGEST_GAP_WITHOUT_SCRIPTS = 500
STALE_AFTER = 600.0
MOST_TRAITS = 2000
# Once this many samples have each had a new name in a family, its names are the pages' own.
VARIED_AFTER = 4
NAMED_FOLDERS = 8  # at one depth of a site; further folder names count as `*`
MISSES = 3  # in a row, before a pattern skips a method
BLOCKS = 3  # in a row, before a site goes straight to the managed API
FIRST_PROBE, LONGEST_PROBE = 60.0, 900.0  # seconds between tries of a site that blocks
SITES_KEPT, PATTERNS_KEPT, GROUPS_KEPT, TEMPLATES_KEPT = 2_000, 10_000, 10_000, 2_000
RUNS_KEPT = 5  # in a row that have no use for an entry, as after a site's scripts are renamed

_MOST_FOLDER_LEVELS = 6
_TYPED_SEGMENT = re.compile(r"\{(?!slug)\w+\}(?:\.\w+)?")

_T = TypeVar("_T", bound=attrs.AttrsInstance)
_Entries = list[tuple[int, int, list[Any]]]  # a key, the runs since its use, and its kept fields
_KEPT = {"kept": True}


@attrs.define
class Template:
    """What the samples of a site's pages with the same scripts have shown to be harmless."""

    matches: int = attrs.field(default=0, metadata=_KEPT)
    has_differed: bool = attrs.field(
        default=False, metadata=_KEPT
    )  # on a page that resembled the samples
    running: RunningSamples = attrs.Factory(RunningSamples)
    _harmless: set[Trait] = attrs.field(factory=set, metadata=_KEPT)
    _suspect: set[Trait] = attrs.field(factory=set, metadata=_KEPT)
    _new_names: dict[int, int] = attrs.field(factory=dict, metadata=_KEPT)  # samples, by family
    _shortest: int = attrs.field(default=2**62, metadata=_KEPT)
    _wrong_source: int | None = attrs.field(default=None, metadata=_KEPT)

    def resembles_samples(self, fingerprint: PageFingerprint) -> bool:
        is_full = 4 * fingerprint.length >= self._shortest
        return is_full and not (fingerprint.is_incomplete or self.unknown_traits(fingerprint))

    def is_hopeless(self, fingerprint: PageFingerprint) -> bool:
        """Whether it is known to be wrong, as an app's one document is after its first sample."""
        is_shell = fingerprint.source is not None and fingerprint.source == self._wrong_source
        return is_shell or fingerprint.is_incomplete

    def is_suspect(self, fingerprint: PageFingerprint) -> bool:
        """Whether no further sample can make it resemble them."""
        return fingerprint.is_incomplete or not self._suspect.isdisjoint(fingerprint.traits)

    def record_match(self, fingerprint: PageFingerprint) -> None:
        self.matches += 1
        self._shortest = min(self._shortest, fingerprint.length)
        new = self.unknown_traits(fingerprint) - self._suspect
        if len(self._harmless) + len(new) <= MOST_TRAITS:
            self._harmless |= new
            self._new_names |= {family: self._new_names.get(family, 0) + 1 for family, _ in new}

    def record_odd_page(self, fingerprint: PageFingerprint) -> None:
        """It differed, and whatever sets it apart from the samples may be why."""
        unknown = self.unknown_traits(fingerprint)
        if len(self._suspect) + len(unknown) <= MOST_TRAITS:
            self._suspect |= unknown

    def record_difference(self, fingerprint: PageFingerprint) -> None:
        self.has_differed, self._wrong_source = True, fingerprint.source
        self._harmless -= fingerprint.traits
        self._new_names.clear()

    def unknown_traits(self, fingerprint: PageFingerprint) -> set[Trait]:
        return {
            trait
            for trait in fingerprint.traits - self._harmless
            if self._new_names.get(trait[0], 0) < VARIED_AFTER or trait in self._suspect
        }


@attrs.define
class PageGroup:
    """The samples of one template's pages in one URL pattern.

    If pages are held back until a sample of their own group agrees (`is_held`), the samples of the
    template's other groups count towards its trust.
    """

    template: Template = attrs.Factory(Template)
    longest_gap: int = LONGEST_GAP
    # By running app, since one may have a state that the others lack.
    batches: weakref.WeakValueDictionary[int | None, SampleBatch] = attrs.Factory(
        weakref.WeakValueDictionary
    )
    matches: int = attrs.field(default=0, metadata=_KEPT)  # in a row
    _needed: int = attrs.field(default=SAMPLES, metadata=_KEPT)
    _gap: int = attrs.field(default=FIRST_GAP, metadata=_KEPT)
    _unchecked: int = 0
    _checked_at: float = -math.inf

    @property
    def is_failing(self) -> bool:
        return not self.matches and self._needed > SAMPLES

    def samples_needed(self, *, is_held: bool) -> int:
        is_vouched_for = is_held and not self.template.has_differed
        return max(0, self._needed - (self.template.matches if is_vouched_for else self.matches))

    def should_await_samples(self, fingerprint: PageFingerprint, *, is_held: bool) -> bool:
        """Whether the samples that are running may spare this page a full load."""
        template, needed = self.template, self.samples_needed(is_held=is_held)
        if self.is_failing or template.is_suspect(fingerprint):
            return False
        if not needed and template.resembles_samples(fingerprint):
            return False
        running = template.running
        return running.count >= needed and running.have(template.unknown_traits(fingerprint))

    def trusts(self, fingerprint: PageFingerprint, now: float, *, is_held: bool) -> bool:
        """Whether this page may skip the full load. If so, it brings the next sample closer."""
        if self.samples_needed(is_held=is_held) or self.template.is_suspect(fingerprint):
            return False
        if not self.template.resembles_samples(fingerprint):
            self._unchecked = 0  # it is as good a sample as any
            return False
        if self._unchecked >= self._gap or (not is_held and now - self._checked_at >= STALE_AFTER):
            # Reset here, or every page would be sampled until this sample ends.
            self._unchecked, self._checked_at = 0, now
            self._gap = min(2 * self._gap, self.longest_gap)
            return False
        self._unchecked += 1
        return True

    def record(self, fingerprint: PageFingerprint, *, matched: bool, now: float) -> bool:
        """Returns whether the sample says anything about the group's other pages."""
        template = self.template
        if matched:
            self.matches, self._checked_at = self.matches + 1, now
            template.record_match(fingerprint)
            return True
        has_samples = self.matches or not self.samples_needed(is_held=True)
        if has_samples and not template.resembles_samples(fingerprint):
            template.record_odd_page(fingerprint)
            return False
        if not self.is_failing:  # its pages may only sometimes differ
            self._needed = min(4 * self._needed, MOST_SAMPLES)
        self.matches, self._gap, self._unchecked = 0, FIRST_GAP, 0
        template.record_difference(fingerprint)
        return True


@attrs.define
class UrlPatternStats:
    """How one method has done on one URL pattern. After misses, it is tried ever more rarely."""

    _misses: float = attrs.field(default=0, metadata=_KEPT)
    _to_skip: int = attrs.field(default=0, metadata=_KEPT)

    def should_try(self) -> bool:
        """Whether to try the method on this page. Each call counts as one page."""
        if self._to_skip:
            self._to_skip -= 1
            return False
        self._back_off()
        return True

    def record(self, *, success: bool, weight: float = 1) -> None:
        self._misses, self._to_skip = 0 if success else self._misses + weight, 0
        self._back_off()

    def try_next(self) -> None:
        """The method could not be tried on this page, through no fault of its own."""
        self._to_skip = 0

    def record_timeout(self) -> None:
        """Skip the method for a while: some sites answer only browsers, and let others hang."""
        self._to_skip = FIRST_GAP

    def _back_off(self) -> None:
        if self._misses >= MISSES:
            self._to_skip = min(2 << min(int(self._misses) - MISSES, 8), LONGEST_GAP)


@attrs.define
class SiteStats:
    """One site's folder names, its Retry-After, and whether it keeps blocking us."""

    paused_until: float = -math.inf
    _blocks: int = 0
    _probe_gap: float = FIRST_PROBE
    _probe_at: float = -math.inf
    _folders: dict[int, set[int]] = attrs.field(factory=dict, metadata=_KEPT)  # by depth

    def pattern_of(self, url: str) -> str:
        """The URL's shape, with `*` for the words that would give each page its own pattern."""
        path, _, keys = traps.shape(url).partition("?")
        host, *segments = path.rstrip("/").split("/")
        names = [
            self._folder(depth, name)
            for depth, name in enumerate(segments[:-1][:_MOST_FOLDER_LEVELS])
        ]
        names += [last if _TYPED_SEGMENT.fullmatch(last) else "*" for last in segments[-1:]]
        return f"{'/'.join([host, *names])}?{keys}".removesuffix("?")

    def keeps_blocking(self, now: float) -> bool:
        """Now and then it is false for one page, which finds out whether the block has ended."""
        if self._blocks < BLOCKS:
            return False
        if now < self._probe_at:
            return True
        self._probe_gap = min(2 * self._probe_gap, LONGEST_PROBE)
        self._probe_at = now + self._probe_gap
        return False

    def record(self, *, blocked: bool, now: float) -> None:
        self._blocks = self._blocks + 1 if blocked else 0
        if self._blocks == BLOCKS:
            self._probe_gap, self._probe_at = FIRST_PROBE, now + FIRST_PROBE

    def _folder(self, depth: int, name: str) -> str:
        named, key = self._folders.setdefault(depth, set()), digest(name)
        if len(named) < NAMED_FOLDERS:
            named.add(key)
        return name if key in named else "*"


class Verifier:
    """What is known of each method, kept apart. What was least recently used is forgotten."""

    def __init__(self) -> None:
        # By digest, since a key can be as long as a URL.
        self._sites = _Known(SiteStats, SITES_KEPT)
        self._patterns = _Known(UrlPatternStats, PATTERNS_KEPT)
        self._templates = _Known(Template, TEMPLATES_KEPT)
        self._groups = _Known(PageGroup, GROUPS_KEPT)

    def learned(self) -> list[_Entries]:
        return [known.entries() for known in self._tables]

    def recall(self, learned: list[_Entries]) -> None:
        for known, entries in zip(self._tables, learned, strict=True):
            known.recall(entries)

    def site(self, url: str) -> SiteStats:
        return self._sites.get(digest(host_of(url)))

    def pattern_stats(self, method: str, pattern: str) -> UrlPatternStats:
        return self._patterns.get(digest(method, pattern))

    def group(
        self, method: str, pattern: str, page: Page, fingerprint: PageFingerprint, request: Request
    ) -> PageGroup:
        use, scripts = use_of(request), sorted(fingerprint.scripts)
        asked = (request.wait, request.wait_for, use.is_whole, sorted(use.keys), use.select)
        extracted = use.extraction and use.extraction.selectors
        key = digest(method, host_of(page.final_url), page.status, scripts, asked, extracted)
        template = self._templates.get(key)
        # With no script, only the server can treat a browser differently, and it does so site-wide.
        key = digest(key, pattern if scripts else None)
        gap = LONGEST_GAP if scripts or fingerprint.is_rendered else LONGEST_GAP_WITHOUT_SCRIPTS
        group = self._groups.get(key, template=template, longest_gap=gap)
        if group.template is not template:
            group = self._groups.live[key] = PageGroup(template, gap)
        return group

    @property
    def _tables(self) -> "tuple[_Known[Any], ...]":
        return self._sites, self._patterns, self._templates, self._groups


class _Known(Generic[_T]):
    """Objects of one class, by key. One that an earlier run left gets its kept fields back."""

    def __init__(self, cls: type[_T], most: int) -> None:
        self.live = LRUCache[int, _T](most)
        self._cls = cls
        self._kept = [field for field in attrs.fields(cls) if field.metadata.get("kept")]
        self._recalled: dict[int, tuple[int, list[Any]]] = {}

    def get(self, key: int, **given: object) -> _T:
        if (known := self.live.get(key)) is None:
            known = self.live[key] = self._cls(**given)
            _, values = self._recalled.pop(key, (0, []))
            for field, value in zip(self._kept, values, strict=False):
                setattr(known, field.name, msgspec.convert(value, field.type, str_keys=True))
        return known

    def recall(self, entries: _Entries) -> None:
        self._recalled = {key: (age + 1, values) for key, age, values in entries if age < RUNS_KEPT}

    def entries(self) -> _Entries:
        entries = [
            (key, 0, [getattr(known, field.name) for field in self._kept])
            for key, known in self.live.items()
        ]
        entries += ((key, *entry) for key, entry in self._recalled.items() if key not in self.live)
        return entries[: int(self.live.maxsize)]
