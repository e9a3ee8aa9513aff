"""`trawl mcp`: tools for an agent, on the core that servers share."""
