"""Times every case in benchmarks/cases beside its peers, and prints a Markdown table.

    python benchmarks/run.py                 # everything
    python benchmarks/run.py paths/ ridge    # the cases whose names hold one of these words

Each case runs at a small size and at ten times that, each in a process of its own. A time is the
best of a few runs, and peers run at their default accuracy. Peak memory is what a call needs beyond
its inputs and imports, or all of a command's. Peers outside this environment are looked for in
$RIATA_PEERS (~/.cache/riata-peers), as R/bin/Rscript and python/bin/python. A floor does only a
part of the work (parsing without checks, say), so being slower than it is no loss.
"""

import argparse
import multiprocessing
import os
import platform
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass, field
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from harness import CASES, Skip, time_ours, time_peer

HERE = Path(__file__).resolve().parent
GROWTH_ALLOWANCE = 1.5  # for noise, and for small inputs that fit in the processor's cache
COLUMNS = ["case", "size", "riata", "peak memory", "accuracy", "peers", "lead", "growth", "notes"]


@dataclass
class Row:
    seconds: float | None = None
    memory: str = ""
    accuracy: str = ""
    peers: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def megabytes(count):
    return f"{count / 1e6:.{int(count < 1e7)}f} MB"


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def measure(name, size, with_peers):
    import_module(f"cases.{name.partition('/')[0]}")
    job = CASES[name].build(*([] if size is None else [size]))
    timing = time_ours(job.run)
    row = Row(timing.seconds)
    if timing.peak_bytes is not None:
        row.memory = megabytes(max(timing.peak_bytes, 0))
        row.memory += f" (input {megabytes(job.input_bytes)})" if job.input_bytes else ""
    if job.error:
        row.accuracy = f"{job.measure} {job.error(timing.result):.0e}"
    for peer, run in job.peers.items() if with_peers else ():
        try:
            row.peers[peer] = time_peer(run).seconds
        except Skip as reason:
            row.notes.append(f"{peer} skipped: {reason}")
        except Exception:
            traceback.print_exc()
            row.notes.append(f"**FAILED** ({peer})")
    for floor, run in job.floors.items() if with_peers else ():
        seconds = time_peer(run).seconds
        row.notes.append(f"{row.seconds / seconds:.2f}x its floor ({floor} {duration(seconds)})")
    return row


def child(pipe, folder, *arguments):
    os.chdir(folder)
    os.dup2(2, 1)  # whatever a contender prints stays out of the table
    try:
        pipe.send(measure(*arguments))
    except Skip as reason:
        pipe.send(Row(notes=[f"skipped: {reason}"]))


def measure_apart(name, size, options):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["harness", "numba", "sklearn.linear_model"])
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, receiver:
        arguments = (sender, folder, name, size, not options.no_peers)
        process = context.Process(target=child, args=arguments)
        process.start()
        sender.close()
        try:
            if receiver.poll(options.timeout):
                return receiver.recv()
            return Row(notes=[f"**FAILED** (over {options.timeout} s)"])
        except EOFError:
            return Row(notes=["**FAILED**"])
        finally:
            process.join(5)
            process.kill()


def cells(case, size, row, smaller):
    lead = growth = ""
    if row.peers:
        ratio = min(row.peers.values()) / row.seconds
        lead = f"{ratio:.{1 + (ratio < 1.1)}f}x"
        row.notes += ["**LOSS**"] * (ratio < 1)
    if row.seconds and smaller and smaller.seconds:
        ratio = row.seconds / smaller.seconds
        growth = f"{ratio:.1f}x" + (f" of {case.growth:g}x" if case.growth != 10 else "")
        row.notes += ["**SUPERLINEAR**"] * (ratio > GROWTH_ALLOWANCE * case.growth)
    peers = ", ".join(f"{peer} {duration(seconds)}" for peer, seconds in row.peers.items())
    size = "" if size is None else f"{size:,} {case.unit}"
    seconds = duration(row.seconds) if row.seconds else ""
    notes = "; ".join(row.notes)
    return [case.name, size, seconds, row.memory, row.accuracy, peers, lead, growth, notes]


def machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    packages = ["riata", "numpy", "scipy", "numba", "scikit-learn"]
    return (
        f"{os.cpu_count()} cores of {models[0] if models else platform.machine()}; "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{package} {version(package)}" for package in packages)
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="run the cases whose names hold any of these")
    parser.add_argument("--list", action="store_true", help="only print the names")
    parser.add_argument("--small", action="store_true", help="leave out the larger size")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--timeout", type=int, default=180, help="seconds for one row")
    options = parser.parse_args()
    for file in sorted(HERE.glob("cases/*.py")):
        import_module(f"cases.{file.stem}")
    names = [name for name in CASES if any(word in name for word in options.words or [""])]
    if not names:
        parser.error("no case has such a name; see --list")
    if options.list:
        print(*names, sep="\n")
        return 0

    os.environ["PYTHONPATH"] = os.pathsep.join([str(HERE), *sys.path])  # for the fork server
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    notes, start = [], time.monotonic()
    for case in (CASES[name] for name in names):
        row = None
        for size in [case.small, *([10 * case.small] if case.small and not options.small else [])]:
            smaller, row = row, measure_apart(case.name, size, options)
            print("|", " | ".join(cells(case, size, row, smaller)), "|", flush=True)
            notes += row.notes
    counts = {
        flag: sum(flag in note for note in notes) for flag in ("LOSS", "SUPERLINEAR", "FAILED")
    }
    flags = ", ".join(f"{count} {flag.lower()}" for flag, count in counts.items())
    print(f"\n{len(names)} cases in {time.monotonic() - start:.0f} s: {flags}.\n{machine()}.")
    return int(counts["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
