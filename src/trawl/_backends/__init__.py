"""One file a Renderer."""
