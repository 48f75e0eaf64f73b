"""The opt-in workflows that write to pull requests. They run only the default branch's code."""

from collections.abc import Mapping

from ci_matrix.errors import BadFileError, Problem
from ci_matrix.matrix.plan import Plan, Trigger
from ci_matrix.matrix.reading.grammar import GITHUB_DEFAULT_LABEL
from ci_matrix.providers.templating import Templates


def workflows(plan: Plan, templates: Templates, actions: Mapping[str, str]) -> dict[str, str]:
    options = plan.providers["github"]
    wanted = [name for name, on in (("comment", options.comment), ("bot", options.bot)) if on]
    pipelines = [p.name for p in plan.pipelines.values() if p.on is Trigger.PULL_REQUEST]
    if wanted and not pipelines:
        message = f"`{wanted[0]}` needs a pipeline with `on: pull_request`; add one"
        raise BadFileError([Problem(options.at, message)])
    # With a dot for the hyphen, no pipeline's file can have the same name.
    return {
        f".github/workflows/ci-matrix.{name}.yml": templates.render(
            f"github/{name}.yml.j2",
            actions=actions,
            watched=[f"ci-matrix {pipeline}" for pipeline in pipelines],
            bot=options.bot,
            runs_on=GITHUB_DEFAULT_LABEL,
        )
        for name in wanted
    }
