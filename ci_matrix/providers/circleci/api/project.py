"""One CircleCI project, as a service."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from ci_matrix.errors import UsageError
from ci_matrix.matrix.plan import Pipeline, Trigger
from ci_matrix.providers.circleci.api import shapes
from ci_matrix.providers.circleci.api.logs import failed_output
from ci_matrix.providers.circleci.api.shapes import Page
from ci_matrix.providers.circleci.api.workflows import refused_run, run_of
from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.http import Http
from ci_matrix.remote.service import Batch, Commit, Reader, RemoteJob, RemoteRun, failed_jobs

T = TypeVar("T")

CLOUD = "https://circleci.com/api"
MAX_PAGES = 500
SEARCHED_PIPELINES = 300  # there is no search by commit
MAX_PARAMETER = 512


class Project:
    name = "circleci"
    tests_merge = False

    def __init__(
        self, http: Http, slug: str, pipelines: Mapping[str, Pipeline], definition: str
    ) -> None:
        self._http = http
        self._slug = slug
        self._path = f"/v2/project/{slug}"
        self._site = f"https://app.circleci.com/pipelines/{slug}" if http.base == CLOUD else ""
        self._ours = pipelines
        self._definition = definition
        self._recent: dict[str, list[shapes.Pipeline]] = {}
        self.address = http.base + self._path

    def runs(self, commit: Commit) -> list[RemoteRun]:
        recent = self._pipelines(commit.branch)
        pipelines = [p for p in recent if p.vcs and p.vcs.revision == commit.sha]
        found = [run for pipeline in pipelines for run in self._runs_of(pipeline)]
        found.sort(key=lambda run: run.started, reverse=True)
        return [*(refused_run(newest) for newest in pipelines[:1] if newest.errors), *found]

    def results(self, job: RemoteJob, scratch: Path) -> Reader | None:
        path = f"{self._path}/{job.number}/artifacts"
        listed = self._items(path, Page[shapes.Artifact]) if job.number else ()
        urls = {unquote(item.path): item.url for item in listed if item.path.startswith("results/")}

        def read(name: str) -> Iterator[bytes]:
            if f"results/{name}" not in urls:
                raise ServiceError(f"they lack {name}")
            return self._http.download(urls[f"results/{name}"])

        return read if urls else None

    def log(self, job: RemoteJob) -> Iterator[bytes]:
        return failed_output(self._http, self._slug, job)

    def rerun(self, run: RemoteRun, jobs: Sequence[RemoteJob]) -> Sequence[RemoteJob]:
        some = len(jobs) < len(failed_jobs(run))
        body = {"jobs": [job.id for job in jobs]} if some else {"from_failed": True}
        self._http.write("POST", f"/v2/workflow/{run.id}/rerun", body)
        return jobs

    def start(self, batch: Batch) -> None:
        if self._slug.startswith("circleci/") and not self._definition:
            raise UsageError(
                "set CIRCLECI_DEFINITION_ID to the id shown under Project Settings, Project Setup"
            )
        where = {"branch": batch.branch}
        path, body = "/pipeline", dict[str, object](where)
        if self._definition:
            path = "/pipeline/run"
            body = {"definition_id": self._definition, "config": where, "checkout": where}
        for jobs in [""] if batch.is_whole_pipeline else _parameters(batch):
            body["parameters"] = {"ci-matrix-pipeline": batch.pipeline, "ci-matrix-jobs": jobs}
            self._http.write("POST", self._path + path, body)

    def _pipelines(self, branch: str) -> list[shapes.Pipeline]:
        if branch not in self._recent:
            query = {"branch": branch} if branch else {}
            listed = self._items(f"{self._path}/pipeline", Page[shapes.Pipeline], query)
            self._recent[branch] = list(islice(listed, SEARCHED_PIPELINES))
        return self._recent[branch]

    def _runs_of(self, pipeline: shapes.Pipeline) -> Iterator[RemoteRun]:
        for workflow in self._items(f"/v2/pipeline/{pipeline.id}/workflow", Page[shapes.Workflow]):
            known = self._ours.get(workflow.name)
            jobs = self._items(f"/v2/workflow/{workflow.id}/job", Page[shapes.Job])
            for_pull_request = not known or known.on is Trigger.PULL_REQUEST
            run = run_of(pipeline, workflow, jobs, for_pull_request, self._site)
            if known or any(job.is_scaffold for job in run.jobs):  # the commit may add a pipeline
                yield run

    def _items(
        self, path: str, kind: type[Page[T]], query: Mapping[str, str] | None = None
    ) -> Iterator[T]:
        query = dict(query or {})
        for _ in range(MAX_PAGES):
            page = self._http.get(path, kind, query)
            yield from page.items
            if not page.next_page_token:
                return
            query["page-token"] = page.next_page_token
        raise ServiceError(f"CircleCI's list at {path} has over {MAX_PAGES} pages; try again later")


def _parameters(batch: Batch) -> list[str]:
    """Lists of jobs that each fit in a parameter, and hold all that their jobs need."""
    lists: list[dict[str, None]] = []
    for name, needed in sorted(batch.jobs.items(), key=lambda item: -len(item[1])):
        names = dict.fromkeys(needed)
        if len(" ".join(names)) > MAX_PARAMETER:
            raise UsageError(
                f"the names of {name} and its needs are over CircleCI's {MAX_PARAMETER} "
                "characters for a parameter; submit the whole pipeline with '*'"
            )
        roomy = [held for held in lists if len(" ".join(held | names)) <= MAX_PARAMETER]
        if roomy:
            min(roomy, key=lambda held: len(names.keys() - held)).update(names)
        else:
            lists.append(names)
    return [" ".join(names) for names in lists]
