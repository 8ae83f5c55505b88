"""Checks random programs for as long as asked, and keeps those that fail.

python -m tests.fuzz run FOLDER --minutes 60
python -m tests.fuzz replay FOLDER/*.py
python -m tests.fuzz shrink FOLDER/seed3-17.py
"""

from __future__ import annotations

import argparse
import collections
import faulthandler
import itertools
import json
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

import hypothesis

from tests.fuzz.checks import Checker, Finding
from tests.fuzz.programs import programs
from tests.fuzz.shrink import shrink

_PROGRAMS_PER_SEED = 60
_SECONDS_PER_PROGRAM = 300


def _summary(finding):
    cause = finding.__cause__
    return f"{finding}: {type(cause).__name__}: {' '.join(str(cause).split())[:300]}"


def _run_seed(options):
    """Check one seed's programs. The program in hand is on disk, in case it kills the process."""
    folder, tally, numbers = options.folder, collections.Counter(), itertools.count()

    @hypothesis.seed(options.seed)
    @hypothesis.settings(
        max_examples=_PROGRAMS_PER_SEED,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs())
    def check(source):
        # Every seed starts with the same, simplest, draw.
        if time.time() > options.until or not (number := next(numbers)):
            return
        path = folder / f"seed{options.seed}-{number}.py"
        path.write_text(source)
        faulthandler.dump_traceback_later(_SECONDS_PER_PROGRAM, exit=True)
        try:
            Checker(source, tally).run()
        except Finding as finding:
            tally["findings"] += 1
            print(path, _summary(finding), flush=True)
        else:
            path.unlink()
        (folder / f"seed{options.seed}.json").write_text(json.dumps(tally))

    faulthandler.enable()
    check()


def _run(options):
    options.folder.mkdir(parents=True, exist_ok=True)
    until, tally, seed = time.time() + 60 * options.minutes, collections.Counter(findings=0), options.seed
    print(f"started at {time.ctime()}", flush=True)
    while time.time() < until:
        command = [sys.executable, "-m", __package__, "seed", str(options.folder), str(seed), str(until)]
        if status := subprocess.run(command, check=False).returncode:
            print(f"seed {seed} ended with status {status}, in the last program that it saved", flush=True)
            tally.update(["programs", "findings"])
        if (counts := options.folder / f"seed{seed}.json").exists():
            tally.update(json.loads(counts.read_text()))
            counts.unlink()
        seed += 1
    print(f"ended at {time.ctime()}, after seeds {options.seed} to {seed - 1}")
    print(*(f"{count:8} {what}" for what, count in sorted(tally.items())), sep="\n")
    return bool(tally["findings"])


def _finding_in(source, tally=None):
    try:
        Checker(source, tally).run()
    except Finding as finding:
        return finding
    return None


def _replay(options):
    failed = False
    for path in options.programs:
        tally = collections.Counter()
        finding = _finding_in(path.read_text(), tally)
        print(path, _summary(finding) if finding else "refused" if tally["programs refused"] else "passed", flush=True)
        failed |= bool(finding)
    return failed


def _shrink(options):
    source = options.program.read_text()
    if finding := _finding_in(source):
        source = shrink(source, finding)
        traceback.print_exception(_finding_in(source), limit=-8)
        print(source)
    return bool(finding)


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)

    def command(name, action, help):
        subparser = commands.add_parser(name, help=help)
        subparser.set_defaults(action=action)
        return subparser.add_argument

    add = command("run", _run, "check programs from successive seeds, each in a process of its own")
    add("folder", type=Path, help="where to keep the programs that fail")
    add("--minutes", type=float, default=10)
    add("--seed", type=int, default=0, help="the first seed")
    add = command("seed", _run_seed, "check the programs of one seed")
    add("folder", type=Path)
    add("seed", type=int)
    add("until", type=float, help="when to stop, in seconds since 1970")
    command("replay", _replay, "check saved programs again")("programs", type=Path, nargs="+")
    command("shrink", _shrink, "print a smaller program that fails in the same way")("program", type=Path)
    options = parser.parse_args()
    os.environ["ZYMASE_VERIFY"] = "1"
    return options.action(options)


if __name__ == "__main__":
    sys.exit(main())
