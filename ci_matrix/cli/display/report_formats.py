"""Which form a report takes, and where it goes."""

from pathlib import Path

import click
import msgspec

from ci_matrix.cli.display.report import full_form
from ci_matrix.errors import UsageError
from ci_matrix.report.formats.annotations import to_annotations
from ci_matrix.report.formats.junit import to_junit
from ci_matrix.report.formats.markdown import to_markdown
from ci_matrix.report.model import Report


def _to_json(report: Report) -> str:
    fields = msgspec.structs.asdict(report) | {"jobs": list(report.jobs.values())}
    return msgspec.json.format(msgspec.json.encode(fields), indent=2).decode() + "\n"


def _to_html(report: Report) -> str:
    from ci_matrix.report.formats.page import to_html

    return to_html(report)


FORMATS = {
    "text": full_form,
    "markdown": to_markdown,
    "html": _to_html,
    "json": _to_json,
    "junit": to_junit,
    "annotations": to_annotations,
}
_ENDINGS = {".txt": "text", ".md": "markdown", ".html": "html", ".json": "json", ".xml": "junit"}


def choose_format(form: str | None, as_json: bool, output: Path | None) -> str:
    if as_json and form not in (None, "json"):
        raise UsageError(f"--json and --format {form} disagree; give one")
    if form or as_json or not output:
        return form or ("json" if as_json else "text")
    if output.suffix.lower() not in _ENDINGS:
        raise UsageError(f"add --format, or end {output.name!r} in one of {', '.join(_ENDINGS)}")
    return _ENDINGS[output.suffix.lower()]


def show_report(report: Report, form: str, output: Path | None) -> None:
    text = FORMATS[form](report)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(click.unstyle(text).encode())
        click.echo(f"wrote {output}: {report.headline}", err=True)
    else:
        # A document is UTF-8, whatever the console's encoding.
        click.echo(text if form == "text" else text.encode(), nl=False)
