"""The variables that a job's steps see."""

import os

from msgspec import Struct

from ci_matrix import git
from ci_matrix.matrix.decide import Situation
from ci_matrix.matrix.job import Job
from ci_matrix.matrix.plan import Plan


class Origin(Struct, frozen=True, kw_only=True):
    """The pipeline and the commit that a run is for."""

    pipeline: str = ""
    branch: str = ""
    tag: str = ""
    sha: str = ""


def local_origin(plan: Plan, situation: Situation) -> Origin:
    """The origin of a run in the user's own checkout."""
    sha = git.commit(plan.root)
    branch = situation.branch or git.branch(plan.root)
    tag = ""
    if sha and not branch:
        tag = git.line(plan.root, "tag", "--points-at", "HEAD").partition("\n")[0]
    pipeline = situation.pipeline.name if situation.pipeline else ""
    return Origin(pipeline=pipeline, branch=branch, tag=tag, sha=sha)


def job_variables(job: Job, origin: Origin) -> dict[str, str]:
    """All of the job's variables except its secrets and those that the sandbox adds."""
    return {
        "CI": "true",
        "CI_MATRIX_JOB": job.name,
        "CI_MATRIX_CONFIG": job.config,
        **{f"CI_MATRIX_AXIS_{axis.upper()}": str(value) for axis, value in job.axes.items()},
        "CI_MATRIX_PIPELINE": origin.pipeline,
        "CI_MATRIX_BRANCH": origin.branch,
        "CI_MATRIX_TAG": origin.tag,
        "CI_MATRIX_SHA": origin.sha,
        **job.env,
    }


def job_secrets(job: Job) -> dict[str, str]:
    """Those of the job's secrets that are set here."""
    return {name: os.environ[name] for name in job.secrets if name in os.environ}


def values_to_mask(plan: Plan) -> tuple[str, ...]:
    """Every job's secrets: a job can print another's, from an artifact or from the host."""
    return tuple({value for job in plan.jobs.values() for value in job_secrets(job).values()})
