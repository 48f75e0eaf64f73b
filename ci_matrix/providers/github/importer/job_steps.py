"""Walks a job's steps for one combination, and those of the composite actions that they call.

Each of the workflow's steps takes three positions: for what must be set before it, for the step
itself, and for what reads its results.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from ci_matrix.adopt.model import (
    Position,
    Step,
    TextParts,
    UntranslatableError,
    Variable,
    is_static,
    to_text,
)
from ci_matrix.adopt.naming import identifier, slug, unique_name
from ci_matrix.adopt.nodes import as_list, as_mapping, as_text, error_at
from ci_matrix.matrix.reading.document import Node, Table, Text
from ci_matrix.providers.github.importer import actions, run_time, scripts
from ci_matrix.providers.github.importer.action_use import ActionUse
from ci_matrix.providers.github.importer.context import Context, Pipeline
from ci_matrix.providers.github.importer.draft import (
    ALWAYS,
    JOB_HAS_FAILED,
    Action,
    Condition,
    Draft,
    When,
    assignments,
)
from ci_matrix.providers.github.importer.local_files import LocalFiles, is_local
from ci_matrix.providers.github.importer.run_time import HELPER, RunTime, Value

_BEFORE, _STEP, _AFTER = range(3)


@dataclass(frozen=True)
class _Result:
    """What later steps can read of a step."""

    output: Callable[[str], Value] = lambda name: ""
    outcome: Value = "skipped"
    may_fail: bool = False


@dataclass(frozen=True, kw_only=True)
class _Frame:
    """A list of steps: the job's, or that of one use of an action."""

    context: Context
    entered: When  # whether the job, or the step that calls the action, runs
    defaults: Mapping[str, Node] = field(default_factory=dict)
    actions: tuple[str, ...] = ()  # the folders of the actions that this is inside
    name: str = ""  # of the innermost
    # An action that runs after a failure, or may fail, keeps a status of its own in a variable.
    status: str = ""
    fails: tuple[str, ...] = ()  # the status variables that a step's failure sets
    may_fail: bool = False
    results: dict[str, _Result] = field(default_factory=dict)  # by step id, in lower case

    def read_step(self, keys: list[str], pipeline: Pipeline | None) -> Value:
        result = self.results.get(keys[0], _Result(outcome="")) if keys else _Result()
        match keys:
            case [_, "outputs", name]:
                return result.output(name)
            case [_, "conclusion"] if result.may_fail:
                has_failed = run_time.equals(result.outcome, "failure")
                return run_time.if_else(has_failed, "success", result.outcome)
            case [_, "outcome" | "conclusion"]:
                return result.outcome
        raise UntranslatableError(f"only GitHub knows {'.'.join(['steps', *keys])}")


@dataclass(frozen=True, kw_only=True)
class _Place:
    """One step, in one frame."""

    step: Table
    position: Position
    frame: _Frame
    context: Context
    when: When
    may_fail: bool  # by its own `continue-on-error`
    variable: str  # starts the names of the variables for its results

    @property
    def fails(self) -> tuple[str, ...]:
        return () if self.may_fail else self.frame.fails


class JobSteps:
    def __init__(self, draft: Draft, local: LocalFiles) -> None:
        self._draft = draft
        self._local = local
        self._env = dict(draft.env)
        self._count = 0
        self._uses: Counter[str] = Counter()
        self._provider_ids: set[str] = set()
        self._prefixes: dict[tuple[str, str], str] = {}

    def read(self, defaults: Mapping[str, Node]) -> None:
        """`defaults` is the job's `defaults.run`."""
        draft = self._draft
        entered = When(draft.guard, draft.guard)
        frame = _Frame(context=draft.context, entered=entered, defaults=defaults)
        self._read_frame(draft.source.get("steps"), (), frame)
        draft.context = self._context(frame)

    def _read_frame(self, steps: Node | None, position: Position, frame: _Frame) -> None:
        for index, step in enumerate(as_list(steps)):
            if not isinstance(step, Table):
                raise error_at(step, "a step is a mapping with `run` or `uses`; correct it")
            added = len(self._draft.combination.steps)
            result = self._read_step(step, (*position, index), frame, steps)
            if "id" in step:
                frame.results[as_text(step["id"]).lower()] = result
            new = self._draft.combination.steps[added:]
            for one in new:
                one.shared_as = one.shared_as or frame.name
            self._count += 1
            size = sum(len(to_text(text)) for one in new for text in one.texts)
            self._local.count_step(step, self._count, size)

    def _context(self, frame: _Frame) -> Context:
        """Once a script has run, any variable of `env` may have changed."""
        variables = dict(frame.context.variables)
        for name, value in self._env.items():
            if self._draft.scripts or isinstance(value, RunTime):
                variables[f"env.{name}"] = name
        context = frame.context.with_scopes(steps=frame.read_step)
        return replace(context, env=dict(self._env), variables=variables, prefers_variables=True)

    def _read_step(
        self, step: Table, position: Position, frame: _Frame, siblings: Node | None
    ) -> _Result:
        combination = self._draft.combination
        context = self._context(frame)
        when = frame.entered
        try:
            definition = self._composite(step, frame, context)
            if not (definition or scripts.has_script(step)):
                context = _without_input_variables(context)
            context = self._with_step_env(step, context, frame)
            when = _when(step, context, frame)
            if when.never:
                if not frame.actions:
                    combination.skipped_steps[position] = step
                return _Result()
            place = _Place(
                step=step,
                position=position,
                frame=frame,
                context=replace(context, failed=JOB_HAS_FAILED),
                when=when,
                may_fail=self._may_fail(step, context),
                variable=self._prefix(frame, str(step.get("id", ""))),
            )
            self._note_failure_before(place)
            if definition:
                return self._read_composite(place, *definition, siblings)
            if scripts.has_script(step):
                return self._read_script(place)
            return self._read_action(place)
        except UntranslatableError as error:
            return self._give_up(step, (*position, _STEP), frame, when, str(error))

    def _give_up(
        self, step: Table, position: Position, frame: _Frame, when: When, why: str
    ) -> _Result:
        combination = self._draft.combination
        if _is_ruled_out(step, _without_input_variables(self._context(frame)), frame):
            return _Result()
        if actions.checks_nothing(step):
            combination.omit_step(position, step, f"{actions.describe(step)} is left out: {why}")
        elif when.passed is False:
            combination.omit_step(
                position, step, f"this step for after a failure is left out: {why}"
            )
        else:
            combination.add_failing_step(step, why, position)
        return _Result(outcome="success")

    def _composite(self, step: Table, frame: _Frame, context: Context) -> tuple[str, Table] | None:
        """The folder and definition of the composite action that the step calls, if it does."""
        if "uses" not in step or not is_local(as_text(step["uses"])):
            return None
        own_folder = self._draft.own_folder or ""
        folder, action = self._local.action(as_text(step["uses"]), own_folder, frame.actions)
        using = as_mapping(action.get("runs")).get("using")
        if using is None:
            raise error_at(action, "an action needs `runs.using`; correct it and import again")
        return (folder, action) if as_text(using).lower() == "composite" else None

    def _with_step_env(self, step: Table, context: Context, frame: _Frame) -> Context:
        """An `env` that cannot be translated matters only to a step that runs."""
        try:
            env = scripts.read_env(step.get("env"), context)
        except UntranslatableError:
            if _when(step, context, frame).never:
                return context
            raise
        return replace(context, step_env={**context.step_env, **env})

    def _may_fail(self, step: Table, context: Context) -> bool:
        node = step.get("continue-on-error")
        known = replace(context, prefers_variables=False)
        value = node is not None and known.assuming.value(node)
        if isinstance(value, RunTime):
            message = "a run chose whether this step may fail; now it never may"
            self._draft.combination.add_todo(step.at, message)
            return False
        return bool(run_time.truth(value)) and value != "false"

    def _prefix(self, frame: _Frame, step_id: str) -> str:
        """The same for each use of an action, so that they can share their steps."""
        if (frame.name, step_id) not in self._prefixes:
            name = identifier(f"steps {frame.name} {step_id}")
            self._prefixes[frame.name, step_id] = unique_name(name, self._prefixes.values(), "_")
        return self._prefixes[frame.name, step_id].upper()

    def _note_failure_before(self, place: _Place) -> None:
        """Keeps JOB_STATUS right for a step that runs after a failure, and may read it."""
        if place.when.failed is False:
            return
        status = {"JOB_STATUS": ("failure",)}
        position = (*place.position, _BEFORE, 0)
        add = partial(self._add_setter, place, position, "Note the failure", status)
        self._draft.if_read("JOB_STATUS", partial(add, When(False, True)))

    def _add_setter(
        self,
        place: _Place,
        position: Position,
        name: str,
        values: Mapping[str, TextParts],
        when: When,
    ) -> Step:
        step = self._draft.add_setter(position, name, values, when)
        step.shared_as = place.frame.name
        return step

    def _read_script(self, place: _Place) -> _Result:
        draft, position = self._draft, (*place.position, _STEP)
        script = scripts.script_step(place.step, position, place.frame.defaults, place.context)
        if not to_text(script.run).strip():
            return _Result(outcome="success")
        draft.combination.steps.append(script)
        draft.scripts.append(position)
        outcome = self._apply(place, [script])

        folders = (*place.frame.actions[-1:], to_text(script.cwd) if is_static(script.cwd) else "")
        texts = " ".join(map(to_text, (script.run, *script.env.values())))
        words = self._local.scripts.words(texts, folders)
        draft.words |= words
        if "GITHUB_ACTION_PATH" in words and place.frame.actions:
            path = place.context.known["github.action_path"]
            script.env.setdefault("GITHUB_ACTION_PATH", run_time.parts_of(path))
        if "GITHUB_ENV" in words:  # it may change any variable that it names
            self._env = {name: value for name, value in self._env.items() if name not in words}
        if "GITHUB_PATH" in words:
            when = When(True, place.when.failed is not False)
            draft.add_helper((*place.position, _AFTER, 0), "Extend PATH", "path", when=when)
        return _Result(_ScriptOutputs(draft, place, script).read, outcome, place.may_fail)

    def _read_action(self, place: _Place) -> _Result:
        draft, step = self._draft, place.step
        known = replace(place.context, prefers_variables=False)
        name, _, ref = as_text(step["uses"]).partition("@")
        use = ActionUse(
            name=name.lower(),
            ref=ref,
            source=step,
            position=(*place.position, _STEP),
            system=draft.system,
            project=draft.project,
            inputs={key.lower(): value for key, value in as_mapping(step.get("with")).items()},
            interpolate=known.interpolate,
        )
        step_id = ""
        if "id" in step:
            step_id = re.sub(r"[^\w-]", "_", f"{place.frame.name}-{step['id']}".strip("-"))
            step_id = unique_name(re.sub(r"^(?![A-Za-z_])", "_", step_id), self._provider_ids)
            self._provider_ids.add(step_id.lower())
        action = Action(
            use=use,
            context=known,
            when=place.when,
            allow_failure=place.may_fail or place.frame.may_fail,
            step_id=step_id,
            shared_as=place.frame.name,
        )
        added = len(draft.combination.steps)
        read = actions.translate(action, place.variable, draft)
        draft.actions.append(action)
        if action.kind == "foreign":
            if place.fails:
                message = f"nothing notices if {actions.describe(step)} fails inside this action"
                draft.if_read(place.fails[0], partial(draft.combination.add_todo, step.at, message))
            return _Result(lambda key: read(f"outputs.{key}"), read("outcome"), place.may_fail)
        steps = [one for one in draft.combination.steps[added:] if one.shell]
        return _Result(read, self._apply(place, steps), place.may_fail)

    def _apply(self, place: _Place, steps: list[Step]) -> Value:
        """Gives the steps the keys that any step can have. Returns their outcome."""
        if not steps:
            return run_time.if_else(place.when.condition, "success", "skipped")
        outcome = f"{place.variable}_OUTCOME"
        for step in steps:
            place.when.apply(step)
            step.allow_failure = place.may_fail or place.frame.may_fail
            step.env = scripts.env_texts(place.context.step_env) | step.env
            for status in place.fails:
                self._draft.if_read(status, partial(_record, step, status, f'"${status}"'))
            if "id" in place.step:
                self._draft.if_read(outcome, partial(_record, step, outcome, "success"))
        if "id" in place.step and self._uses[place.frame.name] > 1:
            position, reset = (*place.position, _BEFORE, 1), {outcome: ("",)}
            add = partial(self._add_setter, place, position, "Forget an outcome", reset, ALWAYS)
            self._draft.if_read(outcome, add)
        return _outcome_in(outcome)

    def _read_composite(
        self, place: _Place, folder: str, action: Table, siblings: Node | None
    ) -> _Result:
        draft, outer, when = self._draft, place.frame, place.when
        name = slug(posixpath.basename(folder)).strip(".") or "action"
        self._uses[name] += 1
        status = identifier(f"action {name} {self._uses[name] if self._uses[name] > 1 else ''}")
        status = status.upper()
        position, started = (*place.position, _BEFORE, 2), {status: ("success",)}
        draft.if_read(
            status, partial(self._add_setter, place, position, f"Start {name}", started, when)
        )
        has_started = run_time.variable(Variable(status))
        # The action's steps could change what its condition reads, so that is tested only once.
        is_constant = when.passed is True or when.passed == outer.entered.passed
        passed = when.passed if is_constant else has_started
        step_id = re.escape(str(place.step.get("id", "\0")))
        is_watched = re.search(rf"(?i)steps\.{step_id}\.(outcome|conclusion)", str(siblings))
        frame = _Frame(
            context=self._action_context(place, folder, name, action),
            entered=When(passed, has_started),
            actions=(*outer.actions, folder),
            name=name,
        )
        if when.failed is not False or place.may_fail or outer.status or is_watched:
            if not (is_constant and when.failed == when.passed):
                passed = has_started
            frame = replace(
                frame,
                entered=When(passed, passed),
                status=status,
                fails=(status, *place.fails),
                may_fail=place.may_fail or outer.may_fail,
            )
        self._read_frame(as_mapping(action["runs"]).get("steps"), (*place.position, _STEP), frame)
        outputs = partial(self._composite_output, place, action, self._context(frame), has_started)
        return _Result(cache(outputs), _outcome_in(status), place.may_fail)

    def _action_context(self, place: _Place, folder: str, name: str, action: Table) -> Context:
        """An input that differs between uses is a variable too, so that they share their steps."""
        given = {key.lower(): node for key, node in as_mapping(place.step.get("with")).items()}
        for key, declared in as_mapping(action.get("inputs")).items():
            given.setdefault(key.lower(), as_mapping(declared).get("default") or _blank(declared))
        own = posixpath.normpath(posixpath.join(self._draft.own_folder or "", folder))
        workspace = run_time.variable(Variable("GITHUB_WORKSPACE"), "github.workspace")
        path = run_time.joined([workspace, run_time.Pasted.of((f"/{own}".removesuffix("/."),))])
        outer = place.context.with_known({"github.action_path": path})
        known: dict[str, Value] = {}
        errors: dict[str, UntranslatableError] = {}
        variables = {"github.job": "GITHUB_JOB"}
        values: dict[str, TextParts] = {}

        @cache
        def setter() -> Step:
            position, when = (
                (*place.position, _BEFORE, 3),
                When(True, place.when.failed is not False),
            )
            return self._add_setter(place, position, f"Inputs of {name}", {}, when)

        def set_input(variable: str, value: Value) -> None:
            values[variable] = run_time.parts_of(value)
            setter().run = (f"{HELPER} set", *assignments(values))

        for key, node in given.items():
            try:
                known[key] = replace(outer, prefers_variables=False).text(node)
                live = outer.text(node)
            except UntranslatableError as error:
                errors[key] = error  # it matters only if a step reads it
                continue
            may_change = isinstance(live, RunTime) and re.search(r"\benv\.", live.source)
            if may_change or key in self._local.varying.get(folder, ()):
                variable = variables[f"inputs.{key}"] = identifier(f"inputs {name} {key}").upper()
                self._draft.if_read(variable, partial(set_input, variable, live))
        texts = {key: run_time.source_of(value) for key, value in known.items()}
        self._local.note_use(folder, (self._draft.id, place.position), texts)

        def read_input(keys: list[str], pipeline: Pipeline | None) -> Value:
            if len(keys) != 1:
                raise UntranslatableError("an action's inputs can only be read one by one")
            if keys[0] in errors:
                raise errors[keys[0]]
            return known.get(keys[0], "")

        return replace(outer.with_scopes(inputs=read_input), variables=variables)

    def _composite_output(
        self, place: _Place, action: Table, context: Context, has_started: RunTime, name: str
    ) -> Value:
        declared = {key.lower(): node for key, node in as_mapping(action.get("outputs")).items()}
        node = as_mapping(declared.get(name)).get("value")
        if node is None:
            return ""
        value = _without_input_variables(context).text(node)
        always_runs = place.when.passed == place.frame.entered.passed or place.when.passed is True
        if always_runs and not isinstance(value, RunTime):
            return value
        if isinstance(value, RunTime) and "env." not in value.source and always_runs:
            return value  # it comes from one of GitHub's own steps, or from the event
        # A later use of the action sets the same variables, so this one's value is copied.
        variable = f"{place.variable}_{identifier(name).upper()}"
        if not always_runs:
            value = run_time.if_else(has_started, value, "")
        position = (*place.position, _AFTER, list(declared).index(name))
        values = {variable: run_time.parts_of(value)}
        add = partial(self._add_setter, place, position, f"Read {name}", values, ALWAYS)
        self._draft.if_read(variable, add)
        return run_time.variable(Variable(variable))


class _ScriptOutputs:
    """Gives a script a $GITHUB_OUTPUT of its own and a step that reads it, if that is needed."""

    def __init__(self, draft: Draft, place: _Place, script: Step) -> None:
        self._draft, self._place, self._script = draft, place, script
        self._variables: dict[str, str] = {}
        self._reader: Step | None = None

    def read(self, name: str) -> Value:
        if name not in self._variables:
            preferred = identifier(f"{self._place.variable} {name}")
            taken = [f"{self._place.variable}_outcome", *self._variables.values()]
            variable = unique_name(preferred, list(map(str.lower, taken)), "_").upper()
            self._variables[name] = variable
            self._draft.if_read(variable, partial(self._add, variable, name))
        return run_time.variable(Variable(self._variables[name]))

    def _add(self, variable: str, name: str) -> None:
        place = self._place
        if not self._reader:
            self._script.env["GITHUB_OUTPUT"] = (Variable("GHA"), f".{place.variable}")
            position, title = (
                (*place.position, _AFTER, 1),
                f"Read the outputs of {place.step['id']}",
            )
            command = f"outputs {place.variable}"
            self._reader = self._draft.add_helper(position, title, command, when=ALWAYS)
            self._reader.shared_as = place.frame.name
        self._reader.run += (f" {variable}=", *run_time.word((name,)))


def _when(step: Table, context: Context, frame: _Frame) -> When:
    def own(failed: Condition) -> Condition:
        known = {} if frame.status else {"job.status": "failure" if failed else "success"}
        return replace(context.with_known(known), failed=failed).condition(step.get("if"))

    if not frame.status:
        passed, failed = own(False), own(True)
        entered = frame.entered.failed if passed == failed else frame.entered.passed
        return When(run_time.all_of(entered, passed), run_time.all_of(frame.entered.failed, failed))
    status = run_time.variable(Variable(frame.status), kind="word")
    runs = run_time.all_of(frame.entered.passed, own(run_time.equals(status, "failure")))
    return When(runs, runs)


def _is_ruled_out(step: Table, context: Context, frame: _Frame) -> bool:
    try:
        return _when(step, context, frame).never
    except UntranslatableError:
        return False


def _without_input_variables(context: Context) -> Context:
    env = {path: name for path, name in context.variables.items() if path.startswith("env.")}
    return replace(context, variables=env)


def _record(step: Step, variable: str, if_passed: str) -> None:
    """Says `failure` first, since a step that runs out of time can say nothing afterwards."""
    step.before += (f"{HELPER} set {variable} failure\n",)
    step.after += (f"{HELPER} set {variable} {if_passed}\n",)


def _outcome_in(variable: str) -> Value:
    value = run_time.variable(Variable(variable), kind="word")
    outcome = run_time.if_else(value, value, "skipped")
    assert isinstance(outcome, RunTime)
    return replace(outcome, kind="word")


def _blank(beside: Node) -> Node:
    return Text.of("", beside.at)
