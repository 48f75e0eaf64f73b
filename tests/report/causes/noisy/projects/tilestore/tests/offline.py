"""With the upstream server down, the fetcher retries and then serves what it has."""
import logging
import socket

logging.basicConfig(level="INFO", format="%(asctime)s %(levelname)s %(message)s")
with socket.socket() as closed:
    closed.bind(("127.0.0.1", 0))
    for attempt in (1, 2, 3):
        try:
            socket.create_connection(closed.getsockname(), 1)
        except OSError as error:
            if attempt == 3:
                logging.exception("upstream 127.0.0.1:%d unreachable", closed.getsockname()[1])
            else:
                logging.warning("attempt %d/3 failed: %s; retrying", attempt, error)
        else:
            raise SystemExit("upstream answered")
logging.info("serving stale tiles")
