import gzip
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ci_matrix.masking import save_masked_report
from ci_matrix.report.causes import failed_tests
from ci_matrix.report.coverage.diff import compare
from ci_matrix.report.coverage.reading import read_reports

SAMPLES = Path(__file__).parent.parent / "report/coverage/samples"
SECRET = "hunter2&Xy9pass"
JUNIT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="s" tests="1" failures="1" time="0.1">
<testcase classname="c" name="x" time="1.1"><failure message="{0}&#10;&amp;">{1}</failure>
</testcase></testsuite></testsuites>"""


@pytest.fixture
def mask(tmp_path):
    def mask(data, *secrets):
        path = tmp_path / "report"
        data = data.encode() if isinstance(data, str) else data
        save_masked_report([data[:7], data[7:]], path, secrets)
        return path

    return mask


@pytest.mark.parametrize("secret", ["test", "name", "1", "amp", "xml", "UTF-8", "CDATA", "failure"])
def test_a_secret_that_is_also_syntax_is_masked_only_in_values(mask, secret):
    template = JUNIT.format("got {0}", "<![CDATA[<{0}>]]> {0}<!-- {0} -->")
    assert mask(template.format(secret), secret).read_text() == template.format("***")


@pytest.mark.parametrize(
    "written",
    [
        "hunter2&amp;Xy9pass",
        "hunter2&#x26;Xy9pass",
        "<![CDATA[hunter2&Xy9pass]]>",
        "<![CDATA[hunter2]]><![CDATA[&Xy9pass]]>",
        "hun<![CDATA[ter2&Xy9pass]]>",
        "<![CDATA[hunter2&]]>Xy9pass",
        "hunter2&#27;[0m&amp;Xy9pass",
        "hunter2&Xy9pass",
    ],
)
def test_an_escaped_secret_is_masked_and_the_file_still_parses(mask, written):
    root = ElementTree.parse(mask(JUNIT.format("m", written), SECRET))
    assert root.find(".//failure").text == "***"


def test_a_secret_that_was_written_unescaped_is_masked(mask):
    assert mask("<x>a<b>c1 d</x>", "a<b>c1").read_text() == "<x>*** d</x>"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-8-sig"),
    ],
)
def test_it_does_not_matter_how_a_report_was_saved(mask, save):
    saved = save(JUNIT.format("hunter2&amp;Xy9pass", "test"))
    path = mask(saved, SECRET, "test")
    assert path.read_bytes()[:2] == saved[:2]
    (test,) = failed_tests(path)
    assert (test.detail, test.after) == ("*** &", ("***",))


def test_a_damaged_gzip_is_not_kept(mask):
    assert mask(gzip.compress(SECRET.encode(), compresslevel=0)[:-4], SECRET).read_bytes() == b""


def test_a_report_of_many_blocks_keeps_its_syntax(mask):
    case = f'<testcase\n name="{{0}}">{"x" * 2000}</testcase>\n'
    report = f"<testsuite>{case * 5000}</testsuite>"
    assert mask(report.format("name"), "name").read_text() == report.format("***")


@pytest.mark.parametrize("form", ["xml", "lcov", "json"])
@pytest.mark.parametrize("secret", ["1", "0", "line", "name", "files", "DA", "true", "record", ","])
def test_coverage_figures_survive_any_secret(mask, tmp_path, form, secret):
    sample = SAMPLES / f"sign.{form}"
    problems = []
    masked = read_reports([mask(sample.read_bytes(), secret)], tmp_path, problems)
    assert not problems
    assert compare(masked, None, None) == compare(read_reports([sample], tmp_path, []), None, None)


@pytest.mark.parametrize(
    "template",
    [
        "SF:src/{}.c\nFN:3,{}\nend_of_record\n",
        '{"files": {"src/{}.py": {"note": "\\n{}"}}}',
        "a {}",
    ],
)
def test_names_in_coverage_reports_and_other_files_are_masked(mask, template):
    assert mask(template.replace("{}", "nab"), "nab").read_text() == template.replace("{}", "***")
