"""CircleCI's documented rules, enough to compile and run our config. It is no real CircleCI."""

import itertools
import re
import shlex
import shutil
import subprocess
from graphlib import TopologicalSorter

import yaml

from tests.providers.hosted import SECRET, machine_environment

ENTRY_KEYS = {"name", "requires", "filters"}


def substitute(node, values):
    """Fill in << tags >>. An unknown one, or a << that is not escaped, is a compile error."""
    if isinstance(node, dict):
        return {key: substitute(value, values) for key, value in node.items()}
    if isinstance(node, list):
        return [substitute(item, values) for item in node]
    if not isinstance(node, str):
        return node
    if whole := re.fullmatch(r"<< (\S+) >>", node):
        return values[whole[1]]
    text = re.sub(r"(?<!\\)<< (\S+) >>", lambda tag: str(values[tag[1]]), node)
    assert not re.search(r"(?<!\\)<<", text), text
    return text.replace("\\<<", "<<")


def evaluate(expression, values):
    def python(token):
        if token["regex"]:
            return f"bool(re.fullmatch({token['regex']!r}, {values[token['left']]!r}))"
        return repr(values[token[0]]) if token[0].startswith("pipeline.") else token[0]

    tokens = (
        r'(?P<left>pipeline\.\S+) matches /(?P<regex>(?:\\.|[^/\\])+)/|"[^"]*"|pipeline\.[\w.-]+'
    )
    return eval(re.sub(tokens, python, expression), {"re": re, "false": False})


class Config:
    def __init__(self, project, branch="", tag="", **parameters):
        self.project = project
        self.top = yaml.safe_load(project.read(".circleci/config.yml"))
        self.branch, self.tag = branch, tag
        declared = {name: p["default"] for name, p in self.top.get("parameters", {}).items()}
        given = {f"ci-matrix-{name}": value for name, value in parameters.items()}
        assert given.keys() <= declared.keys()
        self.values = {f"pipeline.parameters.{n}": v for n, v in (declared | given).items()} | {
            "pipeline.git.branch": branch,
            "pipeline.git.branch.is_default": branch == "main",
            "pipeline.git.tag": tag,
        }
        assert all(re.fullmatch(r"[a-z][a-z0-9_-]*", key) for key in self.top["jobs"])

    def triggered(self):
        workflows = self.top["workflows"].items()
        return [
            n
            for n, w in workflows
            if "triggers" not in w and evaluate(w.get("when", "1"), self.values)
        ]

    def compile(self, workflow):
        """By name, each job that the filters leave: its definition, and what it requires."""
        jobs, names = {}, []
        for entry in self.top["workflows"][workflow]["jobs"]:
            ((key, settings),) = entry.items() if isinstance(entry, dict) else [(entry, {})]
            names.append(settings.get("name", key))
            definition = self.top["jobs"][key]
            declared = definition.get("parameters", {})
            assert settings.keys() <= ENTRY_KEYS | declared.keys()
            values = dict(self.values)
            for name, parameter in declared.items():
                value = settings[name] if name in settings else parameter["default"]
                assert type(value) is {"string": str, "boolean": bool}[parameter["type"]]
                values[f"parameters.{name}"] = value
            requires = {}
            for item in settings.get("requires", ()):
                requires |= item if isinstance(item, dict) else {item: "success"}
            jobs[names[-1]] = substitute(definition, values), requires, settings.get("filters")
        assert len({name.lower() for name in names}) == len(names)
        assert all(name in jobs for _, requires, _ in jobs.values() for name in requires)
        kept = {name for name, (_, _, filters) in jobs.items() if self._passes(filters)}
        return {
            name: (definition, {n: status for n, status in requires.items() if n in kept})
            for name, (definition, requires, _) in jobs.items()
            if name in kept
        }

    def _passes(self, filters):
        if isinstance(filters, str):
            return evaluate(filters, self.values)
        return not self.tag or bool(
            filters and re.fullmatch(filters["tags"]["only"][1:-1], self.tag)
        )


class Workflow:
    """Runs each job in a fresh folder, in graph order."""

    _numbers = itertools.count()

    def __init__(self, config, name):
        self.config = config
        self.id = str(next(self._numbers))
        self.folder = config.project.root.parent / "circleci" / self.id
        self.caches = self.folder.parent / "caches"
        self.results, self.output, self.ancestors = {}, {}, {}
        jobs = config.compile(name)
        for job in TopologicalSorter({n: needs for n, (_, needs) in jobs.items()}).static_order():
            definition, requires = jobs[job]
            self.ancestors[job] = set(requires).union(*(self.ancestors[n] for n in requires))
            if all(status in ("terminal", self.results[n]) for n, status in requires.items()):
                self.results[job] = self._run(job, definition["steps"])
            else:
                self.results[job] = "not_run"
        print(*self.output.values())

    def place(self, job):
        return self.folder / re.sub(r"\W", "_", job)

    def _run(self, job, steps):
        (self.place(job) / "project").mkdir(parents=True)
        (self.place(job) / "bash_env").touch()
        self.output[job] = ""
        passed = True
        for kind, step in self._flatten(steps):
            if passed or kind.startswith("store_"):
                passed = (
                    getattr(self, kind)(job, self.place(job) / "project", step) is not False
                    and passed
                )
        return "success" if passed else "failed"

    def _flatten(self, steps):
        commands = self.config.top["commands"]
        for step in steps:
            ((kind, body),) = step.items() if isinstance(step, dict) else [(step, {})]
            if kind == "when":
                yield from self._flatten(body["steps"] if body["condition"] else [])
            elif kind in commands:
                yield from self._flatten(substitute(commands[kind]["steps"], self.config.values))
            else:
                yield kind, body

    def checkout(self, job, cwd, step):
        self.config.project.git("clone", "--quiet", ".", cwd)

    def run(self, job, cwd, step):
        step = {"command": step} if isinstance(step, str) else step
        environment = machine_environment() | {
            "CIRCLECI": "true",
            "CIRCLE_BRANCH": self.config.branch,
            "CIRCLE_TAG": self.config.tag,
            "CIRCLE_WORKFLOW_WORKSPACE_ID": self.id,
            "BASH_ENV": str(self.place(job) / "bash_env"),
            "TMPDIR": str(self.place(job)),
            "TOKEN": SECRET,
        }
        done = subprocess.run(
            [*shlex.split(step.get("shell", "bash -eo pipefail")), "-c", step["command"]],
            cwd=cwd,
            env=environment | step.get("environment", {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.output[job] += done.stdout + done.stderr
        return done.returncode == 0

    def persist_to_workspace(self, job, cwd, step):
        for path in step["paths"]:
            _copy(cwd / step["root"] / path, self.place(job) / "layer" / path)

    def attach_workspace(self, job, cwd, step):
        for ancestor in self.ancestors[job]:
            if (self.place(ancestor) / "layer").exists():
                _copy(self.place(ancestor) / "layer", cwd / step["at"])

    def _key(self, key):
        key = key.replace("{{ .Branch }}", self.config.branch).replace("{{ epoch }}", self.id)
        key = key.replace("{{ .Environment.CIRCLE_WORKFLOW_WORKSPACE_ID }}", self.id)
        assert "{{" not in key
        return key.replace("/", "%")

    def save_cache(self, job, cwd, step):
        for path in step["paths"]:
            _copy(cwd / path, self.caches / self._key(step["key"]) / path)

    def restore_cache(self, job, cwd, step):
        for key in step.get("keys") or [step["key"]]:
            if found := sorted(self.caches.glob(self._key(key) + "*")):
                return _copy(found[-1], cwd)
        return None

    def store_test_results(self, job, cwd, step):
        if (cwd / step["path"]).exists():
            _copy(cwd / step["path"], self.place(job) / "tests")

    def store_artifacts(self, job, cwd, step):
        if (cwd / step["path"]).exists():
            _copy(cwd / step["path"], self.place(job) / step["destination"])


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)
