"""The settings that a server takes. The command line reads them without importing the engine."""

from trawl._config.option import options_of
from trawl._config.settings import CrawlSettings, RendererSettings

# The rest is each caller's to say, or would be shared among them.
SCRAPER_OPTIONS = frozenset(
    {"backend", "concurrency", "timeout", "locale", "timezone", "block", "user_agent", "insecure"}
    | {"proxy", "deny_net", "browser", "max_memory", "max_body_size", "max_redirects"}
    | {"per_host", "delay", "ignore_robots", "retries"}
)
NOT_SCRAPER_OPTIONS = options_of(RendererSettings, CrawlSettings).keys() - SCRAPER_OPTIONS
# A server has no managed backend, of which the usual texts speak.
SCRAPER_HELPS = {
    "backend": "local (your own Chromium, the default), http (no scripts) or auto (the cheapest "
    "that gets each page right).",
    "concurrency": "Pages at once. Default: fitted to the machine.",
    "timeout": "The deadline for one fetch. Default: 30.",
}
