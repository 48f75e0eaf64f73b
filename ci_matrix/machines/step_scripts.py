"""The shell scripts that start a job's steps. They are the same in every kind of sandbox."""

import shlex
from pathlib import PurePath

from ci_matrix.matrix.job import Job, Step

FOLDER = "ci-matrix"  # holds the scripts, beside the workspace
ENV_FILE = "env"  # $CI_MATRIX_ENV, where a step sets variables for later steps
PID_FILE = "pid"  # the running step's process id, so that a timeout can kill it

# These shells refuse to run a file that lacks their suffix.
_SUFFIXES = {"pwsh": ".ps1", "powershell": ".ps1", "cmd": ".cmd"}

# Exports each NAME=VALUE line of its input, without the carriage return that Windows tools add.
_LOAD_ENV = r"""
while IFS= read -r ci_matrix_line || [ -n "$ci_matrix_line" ]; do
  ci_matrix_line=${ci_matrix_line%"$ci_matrix_return"}
  case ${ci_matrix_line%%=*} in
    "$ci_matrix_line" | "" | [0-9]* | *[!A-Za-z0-9_]*)
      [ -z "$ci_matrix_line" ] && continue
      echo "ci-matrix: \$CI_MATRIX_ENV takes lines of NAME=VALUE, not: $ci_matrix_line"
      exit 1 ;;
  esac
  export "$ci_matrix_line"
done"""
_OPEN_SHELL = 'exec "$(command -v bash || echo sh)"\n'


def sandbox_variables(folder: str, cpus: int) -> dict[str, str]:
    """The variables whose values only the sandbox knows."""
    return {"CI_MATRIX_ENV": f"{folder}/{ENV_FILE}", "CI_MATRIX_CPUS": str(cpus)}


def shell_program(job: Job) -> str:
    return shlex.split(job.shell)[0]


def start_script(number: int) -> str:
    """The name of the script that runs a step. Steps are counted from 1."""
    return f"start-{number}.sh"


def debug_script(number: int) -> str:
    """The name of the script that opens a shell set up as that step; 0 is before any step."""
    return f"debug-{number}.sh"


def files_for(job: Job, workspace: str, folder: str) -> dict[str, str]:
    """The text of each file in the scripts folder, by name."""
    suffix = _SUFFIXES.get(PurePath(shell_program(job)).stem.lower(), "")
    files = {
        ENV_FILE: "",
        debug_script(0): _set_up(Step(run=""), workspace, folder, strict=False) + _OPEN_SHELL,
    }
    for number, step in enumerate(job.steps, 1):
        name = f"step-{number}{suffix}"
        command = shlex.join([*shlex.split(job.shell), f"{folder}/{name}"])
        files[name] = step.run.removesuffix("\n") + "\n"
        files[start_script(number)] = (
            "exec </dev/null 2>&1\n"
            f"echo $$ >{shlex.quote(f'{folder}/{PID_FILE}')}\n"
            f"{_set_up(step, workspace, folder, strict=True)}"
            f"exec {command}\n"
        )
        files[debug_script(number)] = _set_up(step, workspace, folder, strict=False) + _OPEN_SHELL
    return files


def _set_up(step: Step, workspace: str, folder: str, strict: bool) -> str:
    """Lines that set the step's variables and folder.

    A mistake fails a step (`strict`), but must not keep a debugging shell from opening.
    """
    load_env, on_missing_cwd = _LOAD_ENV, "exit 1"
    if not strict:
        load_env, on_missing_cwd = _LOAD_ENV.replace("exit 1", "continue"), ":"
    lines = [
        f"ci_matrix_return='\r'{load_env} <{shlex.quote(f'{folder}/{ENV_FILE}')}",
        *(f"export {name}={shlex.quote(value)}" for name, value in step.env.items()),
        f"cd {shlex.quote(workspace)} || exit 1",
    ]
    if step.cwd:
        message = shlex.quote(f"ci-matrix: the step's `cwd`, {step.cwd}, is not a folder")
        change_folder = f"CDPATH= cd -- {shlex.quote(step.cwd)} 2>/dev/null"
        lines.append(f"{change_folder} || {{ echo {message}; {on_missing_cwd}; }}")
    return "\n".join(lines) + "\n"
