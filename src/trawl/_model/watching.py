"""The settings by which an operator watches a run. A job does not store them."""

import attrs


@attrs.frozen(kw_only=True)
class WatchSettings:
    pass
