"""The examples that need PostgreSQL, which the reader otherwise skips."""

from pathlib import Path

import psycopg

from tests.docs.reader import _BLOCK, PAGES, Block, blocks_of, rows_of
from tests.postgres import PASSWORD


async def test_fleet(reader, shop, postgres, monkeypatch):
    postgres.query("DROP DATABASE IF EXISTS crawls")
    postgres.query("CREATE DATABASE crawls")
    server = f"postgresql://trawl@{postgres.host}:{postgres.port}"
    reader.sites["postgresql://trawl@db.example"] = server
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    skipped = [
        Block(found["language"], found["text"], None, None)
        for found in _BLOCK.finditer(PAGES["fleet"].read_text())
        if found["value"] == "needs PostgreSQL"
    ]
    await reader.follow(skipped + blocks_of("fleet"))
    urls = [row["url"] for row in rows_of("pages.jsonl")]
    assert len(urls) == len(set(urls)) > len(shop.products)
    assert [bool(row["html"]) for row in rows_of("list.jsonl")] == [True] * 3
    assert list(Path("shared/bodies").rglob("*.zst"))
    with psycopg.connect(f"{server}/crawls") as connection:
        assert connection.execute(Path("demand.sql").read_text()).fetchall() == [(0,)]
