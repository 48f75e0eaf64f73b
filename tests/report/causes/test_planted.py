import gzip
import re
from pathlib import Path

import pytest
import yaml

from ci_matrix.report.causes import find_causes, load_rules, read_baseline

HERE = Path(__file__).parent
FAULTS = {
    name: fault
    for file in sorted(HERE.glob("faults/*.yaml"))
    for name, fault in yaml.safe_load(file.read_text()).items()
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_first_cause_is_the_planted_fault(name):
    log = HERE / f"logs/{name}.log"
    cause = find_causes(log)[0]
    line = log.read_bytes().decode().split("\n")[cause.line - 1]
    assert re.search(FAULTS[name]["expect"], line), cause


def test_every_log_belongs_to_a_fault():
    assert {log.stem for log in HERE.glob("logs/*")} == FAULTS.keys()


def test_with_a_passing_log_the_faults_in_noisy_jobs_are_found_as_often_as_the_manual_says():
    faults = yaml.safe_load((HERE / "noisy/faults.yaml").read_text())
    missed = set()
    for name, fault in faults.items():
        log = HERE / f"noisy/logs/{name}.log.gz"
        baseline = read_baseline(HERE / f"noisy/logs/{name}.passing.log.gz", load_rules())
        cause = find_causes(log, baseline=baseline)[0]
        line = gzip.decompress(log.read_bytes()).decode().split("\n")[cause.line - 1]
        if not re.search(fault["expect"], line):
            missed.add(name)
    assert len(faults) == 40
    assert missed <= {
        "marker-unregistered",
        "pkg-config-version",
        "quoting-changed",
        "source-renamed",
    }
