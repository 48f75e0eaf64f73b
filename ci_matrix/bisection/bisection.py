"""One search for a culprit: it runs the job at each commit, and saves each result at once."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copyfile

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ci_matrix import git
from ci_matrix.bisection.checkout import Checkout
from ci_matrix.bisection.commits import UNSHALLOW, Commits, is_shallow
from ci_matrix.bisection.search import Conclusion, Result, Search, Step
from ci_matrix.bisection.symptom import Symptom
from ci_matrix.cancellation import Stop, StoppedError
from ci_matrix.errors import CiMatrixError, MachineError, UsageError
from ci_matrix.files import Folder, state_folder, write_atomically
from ci_matrix.machines.locks import try_lock
from ci_matrix.machines.pool import MachineOptions
from ci_matrix.matrix.choosing_tests import with_test_choices
from ci_matrix.matrix.decide import Situation
from ci_matrix.matrix.job import TestChoice
from ci_matrix.matrix.load import MATRIX_FILES, resolve
from ci_matrix.matrix.plan import Plan
from ci_matrix.matrix.selection import Selection
from ci_matrix.records import history
from ci_matrix.records.history import DamagedRun
from ci_matrix.records.log import Observer
from ci_matrix.records.run import JobRecord, RunRecord, Status
from ci_matrix.report.causes import load_rules
from ci_matrix.runner.cleaning import bisect_folder, bisect_project
from ci_matrix.runner.context import Borrowing, RunRequest, Settings
from ci_matrix.runner.environment import local_origin
from ci_matrix.runner.run import run_jobs
from ci_matrix.runner.selected_jobs import SelectedJobs, select_jobs
from ci_matrix.workspace import disk
from ci_matrix.workspace.manifest import SourceTree, commit_tree, working_tree


class Question(Struct, frozen=True, kw_only=True):
    """What the user asked. A stopped search is resumed only for the same question."""

    job: str
    bad: str  # a full hash
    good: str  # a full hash, or empty if it was not given
    repeat: int
    host: bool
    pipeline: str
    branch: str


class RecordedPass(Struct, frozen=True):
    """A pass of the job in the project's own run records."""

    commit: str
    run_id: str
    image: str


class Trial(Struct, frozen=True, kw_only=True):
    """One run of the job at one commit."""

    commit: str
    result: Result
    reason: str = ""
    cached: bool = False
    machine_error: bool = False
    seconds: float = 0
    image: str = ""
    log: str = ""


class Progress(Struct, kw_only=True):
    """All that is stored of a search."""

    question: Question
    recorded_pass: RecordedPass | None = None
    symptom: Symptom | None = None  # of the bad commit
    failing_job: str = ""  # the one with that symptom, which may be a need
    trials: list[Trial] = []

    @property
    def good(self) -> str:
        if self.recorded_pass and not self.question.good:
            return self.recorded_pass.commit
        return self.question.good


def named_commit(root: Path, revision: str) -> str:
    if is_shallow(root) and not git.commit(root, revision):
        raise UsageError(f"git knows no commit {revision!r} here, and {UNSHALLOW}")
    return git.known_commit(root, revision)


@contextmanager
def open_bisection(
    plan: Plan, question: Question, machines: MachineOptions, restart: bool
) -> Iterator["Bisection"]:
    """Resume the project's stopped search if it asked the same question, or else start one."""
    lock = try_lock(str(bisect_folder(plan.root)))
    if not lock:
        raise UsageError("another `ci-matrix bisect` is at work in this project; wait, or stop it")
    try:
        yield Bisection(plan, question, machines, restart)
    finally:
        lock.release()


class Bisection:
    def __init__(
        self, plan: Plan, question: Question, machines: MachineOptions, restart: bool
    ) -> None:
        self._plan = plan
        self._machines = machines
        self._choices: dict[str, TestChoice | None] | None = None
        self._rules = load_rules(plan.root, plan.rules)
        self._folder = bisect_folder(plan.root)
        self._file = self._folder / "progress.json"
        stopped = None if restart else self._load(question)
        self.progress = stopped or Progress(
            question=question, recorded_pass=_recorded_pass(plan.root, question)
        )
        if self.progress.recorded_pass and self.progress.good == question.bad:
            self._commits = Commits({question.bad: ()}, good=question.bad)
        else:
            self._commits = Commits.read(plan.root, question.bad, self.progress.good)
        state_folder(plan.root)
        if not stopped:
            # An earlier search's passes must not be reused: the world may have changed since.
            disk.remove(self._folder)
        self._checkout = Checkout(bisect_project(plan.root), plan.root)

    def next_step(self) -> Step | Conclusion:
        progress = self.progress
        runs = [(trial.commit, trial.result) for trial in progress.trials]
        then = progress.recorded_pass
        has_new_image = bool(then and runs and then.image != progress.trials[0].image)
        step = Search(self._commits, runs, progress.question.repeat, has_new_image).next_step()
        if isinstance(step, Conclusion):
            self._file.unlink(missing_ok=True)  # there is nothing left to resume
        return step

    def run(self, commit: str, observer: Observer, stop: Stop) -> Trial:
        """Run the job and its needs at a commit. Raises StoppedError if the user interrupts it."""
        question = self.progress.question
        tree = commit_tree(self._plan.root, commit)
        choices = self._test_choices(stop)
        plan, selected = self._jobs_at(tree, stop)
        jobs = {
            name: replace(job, test_choice=choices.get(name) or job.test_choice)
            for name, job in selected.jobs.items()
        }
        selected = replace(selected, jobs=jobs)
        pipeline = self._plan.pipelines.get(question.pipeline)
        origin = local_origin(self._plan, Situation(pipeline=pipeline, branch=question.branch), {})
        root = self._plan.root.absolute()
        machines = replace(self._machines, host_project=root)
        # If the failure is in a need, that need is what is being tested.
        borrowing = Borrowing(root, excluded=frozenset([self.progress.failing_job]))
        request = RunRequest(
            plan=plan,
            source_tree=lambda: tree,
            origin=replace(origin, sha=commit, tag=""),
            # A repeat must really run, since it looks for a result that differs.
            settings=Settings(machines=machines, cached=question.repeat == 1, borrowing=borrowing),
            observer=observer,
            stop=stop,
        )
        run = run_jobs(request, selected)
        if run.interrupted:
            raise StoppedError(stop.reason)
        trial = self._judge(run)
        self.progress.trials.append(trial)
        write_atomically(self._file, msgspec.json.encode(self.progress))
        return trial

    def _load(self, question: Question) -> Progress | None:
        try:
            progress = msgspec.json.decode(self._file.read_bytes(), type=Progress)
        except (OSError, msgspec.DecodeError):
            return None
        if progress.question != question:
            return None
        # A fault of the machine may be why the user stopped, so those commits are tried again.
        progress.trials = [
            trial
            for trial in progress.trials
            if not (trial.machine_error and trial.result is Result.SKIPPED)
        ]
        return progress

    def _test_choices(self, stop: Stop) -> dict[str, TestChoice | None]:
        """The bad commit's disabled tests and times, which every commit runs with.

        With its own, a commit could pass only because the failing test was in another shard.
        """
        if self._choices is None:
            question = self.progress.question
            plan, selected = self._jobs_at(commit_tree(self._plan.root, question.bad), stop)
            jobs = with_test_choices(plan, selected.jobs, Situation(branch=question.branch))
            self._choices = {name: job.test_choice for name, job in jobs.items()}
        return self._choices

    def _jobs_at(self, tree: SourceTree, stop: Stop) -> tuple[Plan, SelectedJobs]:
        """By the commit's own matrix, or by today's if that one cannot run the job."""
        checkout = self._checkout
        situation = Situation(include_disabled=True)
        selection = Selection(patterns=(self.progress.question.job,), situation=situation)
        checkout.switch_to(tree)
        try:
            plan = self._plan_in_checkout()
            plan.job(self.progress.question.job)  # as a pattern, the name might match a config
            selected = select_jobs(plan, selection)
        except CiMatrixError:
            checkout.switch_to(working_tree(self._plan.root, stop))
            plan = replace(self._plan, root=checkout.root)
            selected = select_jobs(plan, selection)
        for job in selected.runnable:
            volumes = [volume.partition(":")[0] for volume in job.docker.volumes]
            relative = [volume for volume in volumes if volume.startswith(".")]
            checkout.borrow([*job.docker.env_file, *relative])
        return plan, selected

    def _plan_in_checkout(self) -> Plan:
        root, name = self._checkout.root, self._plan.file
        if name in MATRIX_FILES:  # it may have had the other ending, .yml or .yaml
            name = next((other for other in MATRIX_FILES if (root / other).exists()), name)
        return resolve(Folder(root), root, name)

    def _judge(self, run: RunRecord) -> Trial:
        progress = self.progress
        job = next(job for job in run.jobs if job.name.lower() == progress.question.job.lower())
        if job.status.succeeded:
            return self._trial(run, job, Result.PASSED, "")
        broken = [
            (other, Symptom.of(other, self._rules)) for other in run.jobs if other.status.broke
        ]
        if not broken:
            first = next(other for other in run.jobs if not other.status.succeeded)
            if progress.symptom is None:
                raise MachineError(f"{first.name} cannot run on this machine: {first.reason}")
            return self._trial(run, first, Result.SKIPPED, first.reason)
        if progress.symptom is None:
            progress.failing_job, progress.symptom = broken[0][0].name, broken[0][1]
        for other, symptom in broken:
            if progress.symptom.is_seen_in(symptom):
                return self._trial(run, other, Result.FAILED, symptom.text)
        other, symptom = broken[0]
        return self._trial(run, other, Result.SKIPPED, symptom.text)

    def _trial(self, run: RunRecord, job: JobRecord, result: Result, reason: str) -> Trial:
        """`job` is the one whose outcome decided it."""
        # Old runs are pruned, and with --repeat a search may make more of them than are kept.
        log = self._folder / "logs" / f"{run.commit[:12]}-{run.id}.log"
        log.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            copyfile(job.log, log)
        if reason and job.name.lower() != self.progress.question.job.lower():
            reason = f"{job.name}: {reason}"
        return Trial(
            commit=run.commit,
            result=result,
            reason=reason,
            cached=job.status is Status.CACHED,
            machine_error=job.status is Status.ERROR,
            seconds=run.seconds,
            image=job.image,
            log=str(log),
        )


def _recorded_pass(root: Path, question: Question) -> RecordedPass | None:
    """The pass of the given good commit, or else that of the nearest ancestor of the bad one."""
    if question.repeat > 1:  # one pass says little about a failure that comes and goes
        return None
    passes: dict[str, RecordedPass] = {}
    for run in history.runs(root):
        if isinstance(run, DamagedRun):  # it may have held a later failure of any of them
            break
        if run.dirty or run.warm or run.env or run.keyword:
            continue
        if (run.host, run.pipeline) != (question.host, question.pipeline):
            continue
        for job in run.jobs:
            if job.name == question.job and job.status.succeeded:
                passes.setdefault(run.commit, RecordedPass(run.commit, run.id, job.image))
    if question.good or not passes:
        return passes.get(question.good)
    ancestors = git.line(root, "rev-list", "--date-order", question.bad, "--").split()
    return next((passes[commit] for commit in ancestors if commit in passes), None)
