"""Plain HTTP, proxies and the address guard."""
