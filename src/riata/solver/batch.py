"""Solves a batch of problems on one source, sharing threads and passes over the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from riata.arrays import Ints
from riata.runtime.threads import even_runs
from riata.solver import strategy
from riata.solver.path import follow, largest_penalty
from riata.solver.problem import ALL_ROWS, Fits, Problem, Steps
from riata.solver.rows import RowSource
from riata.solver.view import Source

Result = TypeVar("Result")


def solve(source: Source, problems: Sequence[Problem], report: Callable[[int], None]) -> list[Fits]:
    """The solutions of each problem. `report` hears of each point solved, from any thread."""

    def task(problem: Problem) -> Steps[Fits]:
        return (yield from follow(source.view(problem.left_out), problem, report))

    if len(problems) == 1 and len(parts := strategy.segments(source, whole := problems[0])) > 1:
        source.expect([whole.left_out])
        first, *later = (replace(whole, l1=whole.l1[part], l2=whole.l2[part]) for part in parts)
        pieces = [first, *(replace(piece, start=None, with_null=False) for piece in later)]
        return [reduce(Fits.followed_by, _run(source, list(map(task, pieces))))]
    results: list[Fits] = []
    groups = -(-len(problems) // source.group_size())
    for group in even_runs(len(problems), groups) if problems else ():
        some = problems[group]
        source.expect([problem.left_out for problem in some])
        small = not source.worth_threads and len(some) > 2
        if small and isinstance(source, RowSource) and source.family.name == "gaussian":
            results += _borrowing(source, task, some)
        else:
            results += _run(source, [task(problem) for problem in some])
    return results


def _borrowing(
    source: RowSource, task: Callable[[Problem], Steps[Fits]], problems: Sequence[Problem]
) -> Iterator[Fits]:
    """On small data most time goes on choosing working sets: folds borrow those before them."""
    used: dict[int, Ints] = {}  # by grid, which the folds of one mixture share
    for problem in problems:
        likely = used.pop(id(problem.l1), None)
        (fits,) = _run(source, [task(replace(problem, likely=likely))])
        lends = likely is not None or problem.left_out == ALL_ROWS
        if lends and strategy.is_steady(fits, len(source.data.y)):
            used[id(problem.l1)] = (
                fits.columns if likely is None else np.union1d(fits.columns, likely)
            )
        yield fits


def top_penalty(source: Source, problem: Problem) -> float:
    """The least l1 that keeps every penalised coefficient at rest."""
    return _run(source, [largest_penalty(source.view(problem.left_out), problem)])[0]


def _run(source: Source, tasks: list[Steps[Result]]) -> list[Result]:
    """Take every task to its next request, answer them all in one pass, and repeat."""
    workers = source.workers
    results: dict[int, Result] = {}

    def advance(job: tuple[int, Any]) -> Any:
        index, answer = job
        try:
            request = tasks[index].send(answer)
            while (request is None or not source.in_step) and not workers.failed:
                request = tasks[index].send(request and source.answer([request])[0])
        except StopIteration as stop:
            results[index], request = stop.value, None
        return request

    jobs: list[tuple[int, Any]] = [(index, None) for index in range(len(tasks))]
    while jobs:
        requests = workers.map(advance, jobs, worthwhile=source.worth_threads)
        waiting = [index for index, _ in jobs if index not in results]
        del jobs  # frees the last answers before the next are made
        asked = [request for request in requests if request is not None]
        jobs = list(zip(waiting, source.answer(asked), strict=True)) if waiting else []
    return [results[index] for index in range(len(tasks))]
