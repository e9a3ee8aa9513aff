"""What every peer is told on its command line, and how it reports a page."""

import json
import sys
from pathlib import Path

URLS = Path(sys.argv[1]).read_text().split()
BROWSER, SELECTOR, CONCURRENCY = sys.argv[3], sys.argv[4], int(sys.argv[5])
VARIANT = sys.argv[6:]

_output = Path(sys.argv[2]).open("w", buffering=1)  # noqa: SIM115


def write(url, html):
    print(json.dumps({"url": url, "html": html}), file=_output)
