"""CPU time to mask a log, beside a plain search for only the secrets' exact bytes.

Usage: python benchmarks/masking_speed.py [--megabytes N]
"""

import argparse
import base64
import random
import re
import time
from collections.abc import Callable
from functools import partial

from ci_matrix.masking import Masker

CHUNK_BYTES = 2**16  # what a pipe gives in one read
LINE = "\x1b[32m[{0}/9000]\x1b[0m Building CXX object src/CMakeFiles/pool.dir/{1}_{0}.cpp.o\n"


def cases() -> dict[str, tuple[list[str], str]]:
    """The secrets, and a word that is on every line of the log."""
    randbytes = random.Random(0).randbytes
    tokens = [base64.b64encode(randbytes(30)).decode() for _ in range(10)]
    key = base64.encodebytes(randbytes(2400)).decode()
    return {
        "one token": (tokens[:1], "pool"),
        "ten tokens and a private key": ([*tokens, key], "pool"),
        "the secret 1": (["1"], "pool"),
        "the secret test, on every line": (["test"], "test"),
        "a token, on every line": (tokens[:1], tokens[0]),
    }


def megabytes_per_second(mask: Callable[[bytes], bytes], log: bytes, megabytes: int) -> float:
    chunks = [log[start : start + CHUNK_BYTES] for start in range(0, len(log), CHUNK_BYTES)]
    done = 0
    started = time.process_time()
    while done < megabytes * 10**6:
        for chunk in chunks:
            mask(chunk)
        done += len(log)
    return done / 10**6 / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    print(f"{'':32}{'set-up s':>10}{'MB/s':>8}{'exact bytes MB/s':>18}")
    for name, (secrets, word) in cases().items():
        log = "".join(LINE.format(number, word) for number in range(9000)).encode()
        started = time.process_time()
        masker = Masker(secrets)
        set_up = time.process_time() - started
        exact = re.compile("|".join(map(re.escape, " ".join(secrets).split())).encode())
        ours = megabytes_per_second(masker.feed, log, megabytes)
        baseline = megabytes_per_second(partial(exact.sub, b"***"), log, megabytes)
        print(f"{name:32}{set_up:10.2f}{ours:8.0f}{baseline:18.0f}", flush=True)


if __name__ == "__main__":
    main()
