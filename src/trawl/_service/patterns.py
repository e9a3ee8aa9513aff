"""A caller's regular expressions. RE2 takes time in proportion to their size and the URL's."""

import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

import re2

from trawl._model.errors import ConfigError
from trawl._service.errors import bad_request, over_limit
from trawl._service.schema import CrawlRequest
from trawl._service.settings import MAX_PATTERN_LENGTH, MAX_PATTERNS

MAX_INSTRUCTIONS = 10_000  # of one list, compiled
# A long URL can still be slow. Seconds of CPU that a crawl may save up, and earns with each URL:
_MOST_CREDIT, _CREDIT_PER_URL = 0.5, 0.002
_MAX_MEMORY = 2**18  # of one pattern


def url_filter(crawl: CrawlRequest) -> Callable[[str], bool]:
    """Whether a normalised URL passes `includePaths` and `excludePaths`.

    The filter raises ConfigError, which ends its crawl, if it keeps holding up the service.
    """
    included = _compile_all(crawl.include_paths, "includePaths")
    excluded = _compile_all(crawl.exclude_paths, "excludePaths")

    credit = _MOST_CREDIT

    def wants(url: str) -> bool:
        nonlocal credit
        began, is_wanted = time.thread_time(), passes(url)
        credit = min(_MOST_CREDIT, credit + _CREDIT_PER_URL) - (time.thread_time() - began)
        if credit < 0:
            raise ConfigError("includePaths and excludePaths take too long here. Simplify them.")
        return is_wanted

    def passes(url: str) -> bool:
        path = "/" + url.split("/", 3)[3].partition("?")[0]
        text = url if crawl.regex_on_full_url else path
        spellings = {text.encode(), unquote_to_bytes(text)}  # /caf%C3%A9 and /café

        def matches(patterns: Sequence[Any]) -> bool:
            return any(pattern.search(each) for pattern in patterns for each in spellings)

        return (not included or matches(included)) and not matches(excluded)

    return wants


def check_sizes(patterns: Sequence[str], name: str) -> None:
    if len(patterns) > MAX_PATTERNS:
        raise over_limit(name, MAX_PATTERNS, "entries")
    if any(len(pattern) > MAX_PATTERN_LENGTH for pattern in patterns):
        raise over_limit(f"An entry of {name}", MAX_PATTERN_LENGTH, "characters")


def _compile_all(patterns: Sequence[str], name: str) -> list[Any]:
    check_sizes(patterns, name)
    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, _MAX_MEMORY
    options.encoding = re2.Options.Encoding.LATIN1  # byte by byte, which compiles smaller
    too_large = over_limit(name, MAX_INSTRUCTIONS, "instructions, once compiled")
    compiled, size = [], 0
    for index, pattern in enumerate(patterns):
        try:
            compiled.append(re2.compile(pattern.encode(), options))
        except re2.error as error:
            why = error.args[0].decode(errors="replace")
            if "too large" in why:
                raise too_large from None
            raise bad_request(
                f"{name}[{index}] is not a regular expression that trawl takes: {why}. "
                "Write it in RE2's syntax, which has no lookaround and no backreferences."
            ) from None
        if (size := size + compiled[-1].programsize) > MAX_INSTRUCTIONS:
            raise too_large
    return compiled
