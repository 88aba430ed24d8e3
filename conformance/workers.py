"""Runs jobs in processes that may crash or hang."""

import multiprocessing
import signal
from multiprocessing.connection import wait

TIMEOUT = 300


def _serve(pipe, function):
    while True:
        job = pipe.recv()
        signal.alarm(TIMEOUT)
        pipe.send(function(*job))
        signal.alarm(0)


class _Worker:
    def __init__(self, function):
        context = multiprocessing.get_context("fork")
        self.pipe, other = context.Pipe()
        self.process = context.Process(target=_serve, args=(other, function), daemon=True)
        self.process.start()
        other.close()


def run(function, groups, count, on_crash):
    """Yields each job with `function(*job)`, or with `on_crash(signal's name)`.

    One process takes all the jobs of a group, in order.
    """
    groups = (list(group) for group in groups if group)
    busy = {}

    def feed(worker, jobs):
        jobs = jobs or next(groups, None)
        if jobs:
            worker.pipe.send(jobs[0])
            busy[worker.pipe] = worker, jobs
        else:
            worker.process.kill()

    for _ in range(count):
        feed(_Worker(function), None)
    while busy:
        for pipe in wait(list(busy)):
            worker, (job, *rest) = busy.pop(pipe)
            try:
                yield job, pipe.recv()
            except EOFError:
                worker.process.join()
                code = worker.process.exitcode
                yield job, on_crash(signal.Signals(-code).name if code < 0 else f"exit {code}")
                worker = _Worker(function)
            feed(worker, rest)
