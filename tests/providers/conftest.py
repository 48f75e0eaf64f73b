import pytest

from tests.providers.samples import EVERYTHING


@pytest.fixture(
    params=["", "install: git+https://example.org/c.git@4f2a9c1\n"], ids=["variable", "url"]
)
def everything(project, request):
    project.matrix(request.param + EVERYTHING).disabled("# except-branches: x/*\n3_1-mac\n")
    project.cli("generate").ok()
    project.commit()
    return project
