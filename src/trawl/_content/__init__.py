"""URLs, encodings and HTML, as pure functions. No I/O."""
