"""Which URLs belong to a site, for a map or a crawl that a server's caller asks for. No I/O."""

from collections.abc import Callable

import attrs

from trawl._content import urls


@attrs.frozen(kw_only=True)
class SiteScope:
    """What is under the seed's path on its host, and as much more as the fields say."""

    whole_host: bool = False
    subdomains: bool = False
    external_links: bool = False  # pages of other hosts, but not their own links
    wants: Callable[[str], bool] = lambda url: True

    def contains(self, seed: str, page: str, url: str) -> bool:
        if self._is_on_site(seed, url):
            return self._is_under(seed, url)
        return self.external_links and self._is_on_site(seed, page)

    def has_moved(self, seed: str, final_url: str) -> bool:
        return not (self._is_on_site(seed, final_url) and self._is_under(seed, final_url))

    def _is_on_site(self, seed: str, url: str) -> bool:
        is_below = urls.host_of(url).endswith("." + urls.host_of(seed).removeprefix("www."))
        if self.subdomains and is_below:
            return urls.is_in_scope(urls.Follow.SITE, seed, url)  # not all of a public suffix
        return urls.is_in_scope(urls.Follow.HOST, seed, url)

    def _is_under(self, seed: str, url: str) -> bool:
        on_seeds_host = f"{urls.origin_of(seed)}/{url.split('/', 3)[3]}"
        return self.whole_host or urls.is_in_scope(urls.Follow.PREFIX, seed, on_seeds_host)
