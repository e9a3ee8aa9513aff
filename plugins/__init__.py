"""The plugins that come with trawl. They use its public API only."""
