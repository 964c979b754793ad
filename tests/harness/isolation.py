"""Calls that may crash, hang, or need a driver with other settings."""

import multiprocessing
import os

TIMEOUT_SECONDS = 600


def serve(connection, environment):
    os.environ.update(environment)
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        connection.send(function(*arguments))


class Worker:
    """Makes calls in another process, which is replaced if it crashes or hangs."""

    def __init__(self, environment=None):
        self.process = self.connection = None
        self.environment = environment or {}

    def call(self, function, *arguments):
        """None if it did not return."""
        if not self.process:
            self.connection, other = multiprocessing.Pipe()
            self.process = multiprocessing.get_context("spawn").Process(
                target=serve, args=[other, self.environment], daemon=True
            )
            self.process.start()
            other.close()
        self.connection.send((function, arguments))
        try:
            if self.connection.poll(TIMEOUT_SECONDS):
                return self.connection.recv()
        except (EOFError, ConnectionError):
            pass
        self.close()
        return None

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None
