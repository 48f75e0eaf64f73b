"""Settings of jobs and steps that must work alike on both providers, in one run of each."""

from tests.providers.hosted import seen

MATRIX = """
runners: {default: {image: "debian:12-slim"}}
matrices:
  m:
    job_name: "{{ job }}"
    jobs:
      version:
        exports: [VERSION, NOTES]
        steps:
          - test "$PWD" != /workspace  # the runner's image stands in only locally
          - {run: exit 1, allow_failure: true}
          - {run: exit 1, if: '[ -n "$CI_MATRIX_TAG" ]'}
          - {run: echo seen needless, on_failure: true}
          - |
            echo "VERSION=1.2+$CI_MATRIX_RUN_ID" >> "$CI_MATRIX_ENV"
            printf '%s\\n' 'NOTES<<END' a b END >> "$CI_MATRIX_ENV"
      crash:
        image: debian:12-slim
        needs: version
        services: {db: {image: "debian:12-slim", command: sleep 600, ready: "true"}}
        docker: {ulimits: {nofile: 999}}
        pass_env: ["CLOUD_*"]
        keep: ["core.*"]
        steps:
          - test -n "$CI_MATRIX_RUN_ID" && test "$VERSION" = "1.2+$CI_MATRIX_RUN_ID"
          - getent hosts db && test "$(ulimit -n)" = 999
          - echo seen $NOTES $CI_MATRIX_EVENT $CLOUD_REGION $CLOUD_KEY
          - echo dump > core.7; echo "$CLOUD_KEY" > core.8; exit 1
          - {run: 'echo "seen $(cat core.7)"', on_failure: true}
      idle:
        unstable: true
        steps: [{run: "true", if: "false"}]
      after-idle: {unstable: true, needs: idle, steps: "true"}
"""


def test_conditions_exports_services_and_kept_files(service, engine):
    service.variables |= {"CLOUD_REGION": "north", "CLOUD_KEY": "c2VjcmV0LWtleQ"}
    service.set_up(MATRIX)
    run = service.pull_request()
    assert run.jobs().keys() == {"version", "crash", "idle"}
    assert run.passed["version"] and not run.passed["crash"] and not run.gate_passed()
    assert seen(run.output["version"]) == []
    assert seen(run.output["crash"]) == ["seen a b pull_request north ***", "seen dump"]
    assert [path.name for path in run.uploads["crash"].rglob("core.*")] == ["core.7"]
