"""The DevTools protocol: transports, calls and events."""
