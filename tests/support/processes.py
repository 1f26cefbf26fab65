import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys

from tests.support import warm_commands

FORK = multiprocessing.get_context("fork")


def in_processes(count, work):
    """Runs `work(number)` in as many processes, all let go at once. Gives their results, or their errors."""
    start, results = FORK.Barrier(count), FORK.Queue()

    def run(number):
        start.wait()
        try:
            results.put((number, work(number)))
        except Exception as error:
            results.put((number, error))

    workers = [FORK.Process(target=run, args=(number,)) for number in range(count)]
    for worker in workers:
        worker.start()
    try:
        found = dict(results.get(timeout=120) for _ in workers)
    finally:
        for worker in workers:
            worker.join(10)
            worker.kill()
    return [found[number] for number in range(count)]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def was_killed(work):
    """Runs `work` in a process, which must be killed or end well."""
    worker = FORK.Process(target=work)
    worker.start()
    worker.join(60)
    status = worker.exitcode  # Read first, or one that hangs could pass for killed.
    worker.kill()
    assert status in (0, -signal.SIGKILL), "The process hung." if status is None else f"It ended with {status}."
    return status != 0


def until_killed(work):
    assert was_killed(work)


def command(*arguments, status=0, **options):
    """Runs the real command line, in a process of its own. `options` are those of `subprocess.run`."""
    words = [*map(str, arguments)]
    if options:
        done = subprocess.run(
            [sys.executable, "-m", "deedlog", *words], capture_output=True, text=True, timeout=120, **options
        )
    else:
        done = warm_commands.run(words)
    assert "Traceback" not in done.stderr and "Unexpected" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def command_json(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options).stdout)


def die_at_call(number, *methods):
    """From now on this process is killed at the `number`th time that it enters or leaves any of the methods."""
    passed = itertools.count(1)

    def tripping(method):
        def call(*args, **kwargs):
            if next(passed) == number:
                die()
            result = method(*args, **kwargs)
            if next(passed) == number:
                die()
            return result

        return call

    for owner, name in methods:
        setattr(owner, name, tripping(getattr(owner, name)))


def kills_at_every_step(work, *methods):
    """Runs `work` in a process again and again, killed one step later each time, and yields after each kill."""
    for number in itertools.count(1):
        if not was_killed(lambda number=number: (die_at_call(number, *methods), work())):
            assert number > 2
            return
        yield number
