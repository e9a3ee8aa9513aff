"""What trawl calls itself."""

VERSION = "0.1.0"
PRODUCT = "trawl"
AGENT = f"{PRODUCT}/{VERSION}"
USER_AGENT = f"Mozilla/5.0 (compatible; {AGENT})"
