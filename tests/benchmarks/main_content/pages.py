"""The labelled pages, and how an extraction is scored against them."""

import collections
import hashlib
import io
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import attrs
import zstandard
from publicsuffixlist import PublicSuffixList

import trawl

SUITE = Path(__file__).parents[4] / "shared" / "suites" / "main-content.jsonl.zst"
CREDIT = (
    "Trained on 1,171 pages of the development set of WCXB, the Web Content Extraction Benchmark, "
    "by Murrough Foley (github.com/Murrough-Foley/web-content-extraction-benchmark, c039d5e), "
    "licensed under CC BY 4.0 (creativecommons.org/licenses/by/4.0)."
)


@attrs.frozen
class Sample:
    url: str
    type: str
    site: str
    body: bytes
    expected: str

    def page(self):
        headers = {"content-type": "text/html; charset=utf-8"}
        return trawl.Page(url=self.url, headers=headers, body=self.body)

    def fold(self, folds, salt=""):
        """All the pages of a site are in one fold."""
        return int(hashlib.sha256(f"{salt}{self.site}".encode()).hexdigest(), 16) % folds


def read_samples(path=SUITE):
    suffixes = PublicSuffixList()
    with io.TextIOWrapper(zstandard.open(path), encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            host = urlsplit(row["url"]).hostname or ""
            site = suffixes.privatesuffix(host) or host
            body = row["html"].encode(errors="replace")
            yield Sample(row["url"], row["type"], site, body, row["main_content"])


def words_of(text):
    return re.findall(r"\w+", text.lower())


def f1(found, expected, run=1):
    """Of the two bags of words, or of runs of several words."""
    ours, theirs = (
        collections.Counter(zip(*(words[n:] for n in range(run)), strict=False))
        for words in (words_of(found), words_of(expected))
    )
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total() or 1)
