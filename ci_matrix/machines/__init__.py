"""Where jobs run: a Docker engine, or this machine with no container."""
