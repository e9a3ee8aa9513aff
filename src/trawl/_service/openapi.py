"""The OpenAPI document. The schemas of requests come from the types that parse them."""

import functools
from typing import Any

import msgspec

from trawl._model.version import VERSION
from trawl._service import schema
from trawl._service.answers import JobStatus

_Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_TEXT, _NUMBER, _OBJECT = {"type": "string"}, {"type": "integer"}, {"type": "object"}
_TEXTS = {"type": "array", "items": _TEXT}


def _named(name: str) -> _Json:
    return {"$ref": _REFERENCE.format(name=name)}


def _object(**properties: object) -> _Json:
    return {"type": "object", "properties": properties}


def _reply(**properties: object) -> _Json:
    return _object(success={"type": "boolean"}, **properties)


def _list(items: _Json) -> _Json:
    return {"type": "array", "items": items}


_REPLIES = {
    "Document": _object(
        **dict.fromkeys(("markdown", "html", "rawHtml", "screenshot", "warning"), _TEXT),
        links=_TEXTS,
        images=_TEXTS,
        actions=_OBJECT,
        metadata=_object(sourceURL=_TEXT, url=_TEXT, statusCode=_NUMBER, title=_TEXT),
    ),
    "Error": _reply(code=_TEXT, error=_TEXT, details=_OBJECT),
    "Scraped": _reply(data=_named("Document")),
    "Mapped": _reply(
        links=_list(_object(url=_TEXT, title=_TEXT, description=_TEXT)), warning=_TEXT
    ),
    "Started": _reply(id=_TEXT, url=_TEXT, invalidURLs=_TEXTS),
    "Cancelled": _reply(status={"const": JobStatus.CANCELLED}),
    "Status": _reply(
        status={"enum": list(JobStatus)},
        **dict.fromkeys(("total", "completed", "creditsUsed"), _NUMBER),
        **dict.fromkeys(("expiresAt", "error", "warning"), _TEXT),
        next={"type": ["string", "null"]},
        data=_list(_named("Document")),
    ),
    "Errors": _reply(
        errors=_list(_object(**dict.fromkeys(("id", "timestamp", "url", "code", "error"), _TEXT))),
        robotsBlocked=_TEXTS,
    ),
    "Active": _reply(crawls=_list(_object(id=_TEXT, teamId=_TEXT, url=_TEXT))),
}
_POSTS = {
    "/v2/scrape": ("Scrape one URL", schema.ScrapeRequest, "Scraped"),
    "/v2/batch/scrape": ("Start scraping a list of URLs", schema.BatchRequest, "Started"),
    "/v2/crawl": ("Start a crawl", schema.CrawlRequest, "Started"),
    "/v2/map": ("List a site's URLs", schema.MapRequest, "Mapped"),
}


@functools.cache
def openapi_document() -> _Json:
    bodies = [body for _, body, _ in _POSTS.values()]
    _, requests = msgspec.json.schema_components(bodies, ref_template=_REFERENCE)
    paths: _Json = {}
    for path, (summary, body, reply) in _POSTS.items():
        request = {"required": True, "content": _json(body.__name__)}
        paths[path] = {"post": _operation(summary, reply) | {"requestBody": request}}
    id = [{"name": "id", "in": "path", "required": True, "schema": _TEXT}]
    paging = [{"name": n, "in": "query", "schema": _NUMBER} for n in ("after", "skip", "limit")]
    for job in ("/v2/crawl/{id}", "/v2/batch/scrape/{id}"):
        status = _operation("A job's status and a page of documents", "Status")
        cancel = _operation("Cancel a job", "Cancelled")
        paths[job] = {"parameters": id, "get": status | {"parameters": paging}, "delete": cancel}
        errors = _operation("The URLs that gave no document", "Errors")
        paths[f"{job}/errors"] = {"parameters": id, "get": errors}
    paths["/v2/crawl/active"] = {"get": _operation("The unfinished crawls", "Active")}
    for path, summary in ("/healthz", "Whether it responds"), ("/metrics", "Prometheus metrics"):
        text = {"description": summary, "content": {"text/plain": {"schema": _TEXT}}}
        paths[path] = {"get": {"summary": summary, "responses": {"200": text}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "trawl", "version": VERSION},
        "paths": paths,
        "security": [{"key": []}, {}],
        "components": {
            "schemas": requests | _REPLIES,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json(name: str) -> _Json:
    return {"application/json": {"schema": _named(name)}}


def _operation(summary: str, reply: str) -> _Json:
    responses = {
        "200": {"description": "Success", "content": _json(reply)},
        "default": {"description": "An error, with cause and remedy", "content": _json("Error")},
    }
    return {"summary": summary, "responses": responses}
