"""A static site that a test edits between crawls. It answers conditional requests."""

import zlib
from contextlib import asynccontextmanager

import attrs

from trawl.testing._server import Reply, serve


@attrs.define
class ChangingSite:
    pages: dict = attrs.Factory(dict)  # by path: HTML, a status, or a Reply
    base: str = ""
    answers: list = attrs.Factory(list)  # each page's path and status
    before_answer: object = None

    def put(self, path, text="Text", *links, aside="Menu"):
        anchors = "".join(f'<a href="{link}">link</a>' for link in links)
        self.pages[path] = (
            f"<title>Page</title><nav>{aside}{anchors}</nav><article><p>{text}</p></article>"
        )

    def take_answers(self):
        answers, self.answers = self.answers, []
        return sorted(answers)

    async def answer(self, incoming):
        if self.before_answer:
            await self.before_answer(incoming)
        page = self.pages.get(incoming.path, 404)
        if isinstance(page, str):
            tag = f'"{zlib.crc32(page.encode())}"'
            is_current = incoming.headers.get("if-none-match") == tag
            page = Reply(
                "" if is_current else page, 304 if is_current else 200, headers={"etag": tag}
            )
        elif isinstance(page, int):
            page = Reply("<title>Sorry</title>", page)
        if incoming.path != "/robots.txt":
            self.answers.append((incoming.path, page.status))
        return page


@asynccontextmanager
async def open_changing_site():
    site = ChangingSite()
    async with serve(site.answer) as site.base:
        yield site
