import pytest

from ci_matrix.errors import BadFileError
from ci_matrix.report.causes import failed_tests

REPORT = """<testsuites xmlns="urn:example"><testsuite>
<testcase classname="pool" name="passes"><system-out>error</system-out></testcase>
<testcase classname="pool" name="skips"><skipped message="no GPU"/></testcase>
<testcase classname="p" name="fails"><failure message="1 != 2&#10;so">at a:3</failure></testcase>
<testsuite><testcase classname="ct" name="ct"><error/><system-out>boom&#x9b;</system-out></testcase>
</testsuite></testsuite></testsuites>"""


def read(tmp_path, text):
    path = tmp_path / "junit.xml"
    path.write_text(text)
    return failed_tests(path)


def test_failures_and_errors_are_listed_with_their_messages(tmp_path):
    assert [(test.line, test.text, test.detail, test.after) for test in read(tmp_path, REPORT)] == [
        (4, "p.fails", "1 != 2 so", ("at a:3",)),
        (5, "ct", "boom\ufffd", ("boom\ufffd",)),
    ]


def test_a_test_is_identified_by_its_name_alone(tmp_path):
    before = read(tmp_path, REPORT)
    after = read(tmp_path, REPORT.replace("1 != 2", "timed out").replace('"ct"', '"ct2"'))
    assert before[0].identity == after[0].identity
    assert before[1].identity != after[1].identity


def test_deep_nesting_is_no_trouble(tmp_path):
    case = '<testcase name="deep"><failure/></testcase>'
    (test,) = read(tmp_path, "<testsuite>" * 50_000 + case + "</testsuite>" * 50_000)
    assert test.text == "deep"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no element found"),
        (REPORT[:-30], ":6:1: this is not JUnit XML"),
        ("<html/>", "starts with <html>"),
        ('<?xml version="1.0" encoding="none"?><testsuite/>', "unknown encoding"),
        ('<!DOCTYPE a [<!ENTITY a "b">]><testsuite>&a;</testsuite>', "declares an entity"),
        ('<!DOCTYPE a [<!ENTITY a SYSTEM "junit.xml">]><testsuite/>', "declares an entity"),
    ],
)
def test_a_bad_report_is_refused(tmp_path, text, complaint):
    with pytest.raises(BadFileError, match=complaint):
        read(tmp_path, text)


def suite(name, result="<failure/>", test='classname="c" name="t"'):
    return f'<testsuite name="{name}"><testcase {test}>{result}</testcase></testsuite>'


@pytest.mark.parametrize("test", ['name="t"', 'classname="t" name="t"'])
def test_one_name_in_two_suites_is_two_tests(tmp_path, test):
    png, jpeg = suite("png", test=test), suite("jpeg", test=test)
    both = read(tmp_path, f"<testsuites>{png}{jpeg}</testsuites>")
    assert [cause.text for cause in both] == ["png: t", "jpeg: t"]
    (alone,) = read(tmp_path, f"<testsuites>{png}</testsuites>")
    assert both[0].identity == alone.identity != both[1].identity


def test_ctests_suite_is_no_part_of_a_tests_identity(tmp_path):
    test = 'classname="t" name="t"'
    gcc, clang = (read(tmp_path, suite(f"Linux-{name}", test=test)) for name in ("g++", "clang++"))
    assert gcc == clang


def test_one_name_in_two_files_is_two_tests(runs, tmp_path):
    def job(run, *failing):
        paths = [tmp_path / run / name for name in ("cpu.xml", "cuda.xml")]
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.write_text(suite("pytest", "<failure/>" * (path.stem in failing)))
        return runs.failed("a", junit=tuple(paths))

    base = [runs.base(job("base", "cpu"))]
    assert runs.report(job("same", "cpu"), bases=base).jobs["a"].verdict == "broken_on_base"
    row = runs.report(job("other", "cuda"), bases=base).jobs["a"]
    assert (row.verdict, row.failed_tests) == ("new", ("cuda.xml: c.t",))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\x1b[31mx&#27;[0m&#x1B;[K", "x"),
        ("x\x00\x08&#1;&#xD800;&#xFFFF;&#99999999;", "x" + "\ufffd" * 6),
        ("<![CDATA[x\x07]]>&#233;", "x\ufffdé"),
    ],
)
@pytest.mark.parametrize("padding", [0, *range(2**20 - 80, 2**20 - 60, 3)])
def test_control_characters_do_not_spoil_a_report(tmp_path, written, shown, padding):
    report = suite("s", f"{' ' * padding}<failure>{written}</failure>")
    assert [test.detail for test in read(tmp_path, report)] == [shown]


@pytest.mark.parametrize(
    ("declared", "encoding", "shown"),
    [
        ("ISO-8859-1", "latin-1", "é"),
        ("UTF-16", "utf-16", "é"),
        ("UTF-16", "utf-8", "é"),
        ("UTF-8", "utf-16", "é"),
        ("UTF-8", "latin-1", "\ufffd"),
    ],
)
def test_a_report_is_read_whatever_its_encoding(tmp_path, declared, encoding, shown):
    text = f'\n<?xml version="1.0" encoding="{declared}"?>' + suite("s", "<error>é</error>")
    (tmp_path / "r.xml").write_bytes(text.encode(encoding))
    assert [(test.line, test.detail) for test in failed_tests(tmp_path / "r.xml")] == [(2, shown)]


def test_a_tests_status_outweighs_its_elements(tmp_path):
    assert not read(tmp_path, suite("s", test='name="t" status="disabled"'))
    assert read(tmp_path, suite("s", result="", test='name="t" status="fail"'))
