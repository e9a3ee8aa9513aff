"""URL patterns. `*` stands for anything, slashes too; every other character is itself."""


def matches(pattern: str, url: str) -> bool:
    """Match a normalised URL: as a whole if the pattern has a scheme, else by its path.

    The query counts only if the pattern has a `?`, or would not match without it.
    """
    target = url if "://" in pattern else "/" + url.split("/", 3)[3]
    return _fits(pattern, target) or _fits(pattern, target.partition("?")[0])


def _fits(pattern: str, text: str) -> bool:
    # No regular expression: on a site's long URL, one with several stars takes too long.
    first, *middle = pattern.split("*")
    if not middle:
        return text == first
    last, position = middle.pop(), len(first)
    for part in middle:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text.startswith(first) and text.endswith(last) and position <= len(text) - len(last)
