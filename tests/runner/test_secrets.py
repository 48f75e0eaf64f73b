import json
import os
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from ci_matrix.masking import Masker

TOKEN, KEY = "tok-" + "5ecret-value", "first-" + "key-line\nsecond-" + "key-line"
PARTS = [part.encode() for part in (TOKEN, *KEY.splitlines())]


def test_secrets_are_masked_and_in_no_file(anywhere, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    monkeypatch.setenv("KEY", KEY)
    steps = [
        'echo "whole $TOKEN"; echo "$KEY"; echo "$KEY" | tac; echo "<x>$TOKEN</x>" >r.xml',
        'printf %s "${TOKEN:0:6}"; sleep 0.2; echo "${TOKEN:6}"; printf tok-5',
    ]
    anywhere.define(job={"secrets": ["TOKEN", "KEY", "UNSET"], "steps": steps, "junit": ["r.xml"]})
    run = anywhere.run().ok()
    assert run.printed() == ["whole ***", "***", "***", "***", "***", "tok-5"]
    assert "the secret UNSET is not set" in run.log()
    kept = [path.read_bytes() for path in anywhere.root.parent.rglob("*") if path.is_file()]
    shown = [run.err.encode(), anywhere.cli("run", "--dry-run").out.encode()]
    assert not [part for part in PARTS for data in kept + shown if part in data]


def test_a_secret_is_in_no_command_line_or_container_setting(docker):
    docker.define(job={"secrets": ["TOKEN"], "steps": ['echo "got $TOKEN"; sleep 600']})
    process = docker.start("run", env=os.environ | {"TOKEN": TOKEN})
    docker.await_output("got ***")
    (container,) = docker.containers()
    assert TOKEN not in json.dumps(docker.engine.api.inspect_container(container))
    assert TOKEN not in json.dumps(docker.engine.api.top(container))
    assert TOKEN not in Path(f"/proc/{process.pid}/cmdline").read_text()
    process.terminate()
    process.wait()


words = st.text("ab\n", min_size=1, max_size=6)


@given(st.lists(words, max_size=3), st.lists(words))
def test_masking_does_not_depend_on_how_the_stream_is_cut(secrets, pieces):
    masker = Masker(secrets)
    streamed = b"".join([*(masker.feed(piece.encode()) for piece in pieces), masker.flush()])
    assert streamed == masker.mask("".join(pieces).encode())
    assert not any(secret.strip().encode() in streamed for secret in secrets if secret.strip())


def test_output_that_cannot_be_a_secret_is_not_held_back():
    assert Masker([TOKEN]).feed(b"marker\n") == b"marker\n"
