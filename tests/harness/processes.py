"""Looks at processes, any of which may end between being listed and being asked."""

from contextlib import suppress

import psutil


def ask_each(processes, question):
    """The answer of each process that is still there to give one."""
    answers = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            answers[process] = question(process)
    return answers


def named(name, processes):
    return [process for process, its_name in ask_each(processes, psutil.Process.name).items() if its_name == name]
