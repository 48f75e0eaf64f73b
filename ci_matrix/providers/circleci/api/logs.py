"""What a job's failed steps printed. API v2 does not say: we ask v1.1, and failing that v3."""

from collections.abc import Iterator
from dataclasses import replace

from ci_matrix.providers.circleci.api import shapes
from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.http import Http
from ci_matrix.remote.service import RemoteJob


def failed_output(http: Http, slug: str, job: RemoteJob) -> Iterator[bytes]:
    if not (urls := _output_urls(http, slug, job)):
        yield from _from_v3(replace(http, token_header=("Authorization", "Bearer ")), job)
    for url in urls:
        yield from (output.message.encode() for output in http.get(url, list[shapes.Output]))


def _output_urls(http: Http, slug: str, job: RemoteJob) -> list[str]:
    try:
        steps = http.get(f"/v1.1/project/{slug}/{job.number}", shapes.OldJob).steps
    except ServiceError as error:
        if error.status not in (404, 410):
            raise
        return []
    actions = (action for step in steps for action in step.actions)
    return [a.output_url for a in actions if (a.failed or a.timedout) and a.output_url]


def _from_v3(http: Http, job: RemoteJob) -> Iterator[bytes]:
    path = f"/v3/jobs/{job.id}"
    executions = http.get(path, shapes.NewJob).data.attributes.parallel_executions
    for index, execution in enumerate(executions):
        for step in execution.steps:
            if step.exit_code or step.outcome in ("failed", "timedout"):
                query = {"filter[execution]": index, "filter[step_num]": step.num}
                yield from http.download(f"{path}/stdout", query)
                yield from http.download(f"{path}/stderr", query)
