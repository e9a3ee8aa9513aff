"""What an engine is made of."""

from collections.abc import Mapping
from typing import Any

import attrs

from trawl._engine.intake import Intake
from trawl._model.renderer import Renderer
from trawl._model.settings import CrawlSettings
from trawl._plugin.plugin import Plugin
from trawl._store.job import Job


@attrs.frozen(kw_only=True)
class Parts:
    job: Job
    settings: CrawlSettings
    renderer: Renderer
    files: Renderer  # fetches robots.txt and sitemaps
    plugins: Mapping[Plugin, Any]  # and the states that their lifespans yielded
    earlier: Job | None  # for --changed-since
    intake: Intake
