"""Benchmarks trawl against other crawlers: `python -m tests.benchmarks --help`. Linux only.

A new crawler is a row in drivers.py and a script in peers/. New work is a row in scenarios.py.
"""
