import logging
import socket

log = logging.getLogger("binstat.io")


def read_values(lines):
    values = []
    for number, line in enumerate(lines, 1):
        try:
            values.append(float(line))
        except ValueError:
            log.exception("line %d is not a number", number)
    return values


def publish(address, data, tries=3):
    for attempt in range(tries):
        try:
            with socket.create_connection(address, 1) as link:
                link.sendall(data)
            return True
        except OSError as error:
            log.warning("Retrying (%d left) %s:%d after %r", tries - attempt - 1, *address, error)
    log.error("giving up: metrics were not published")
    return False
