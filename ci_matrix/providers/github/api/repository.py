"""One repository in GitHub's REST API."""

from collections.abc import Iterator
from typing import TypeVar

from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.http import Http

T = TypeVar("T")

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
MAX_PAGES = 500


class Repository:
    def __init__(self, http: Http, name: str) -> None:
        self.http = http
        self.name = name
        self.path = f"/repos/{name}"

    def get(self, path: str, kind: type[T], **query: object) -> T:
        return self.http.get(self.path + path, kind, query)

    def write(self, method: str, path: str, body: object = None) -> None:
        self.http.write(method, self.path + path, body)

    def pages(self, path: str, kind: type[T], **query: object) -> Iterator[T]:
        response = self.http.send("GET", self.path + path, {**query, "per_page": 100})
        for _ in range(MAX_PAGES):
            yield self.http.parse(response, kind)
            if "next" not in response.links:
                return
            response = self.http.send("GET", response.links["next"]["url"])
        raise ServiceError(f"GitHub's list at {path} has over {MAX_PAGES} pages; try again later")

    def items(self, path: str, kind: type[list[T]], **query: object) -> Iterator[T]:
        for page in self.pages(path, kind, **query):
            yield from page
