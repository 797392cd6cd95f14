"""What `helmhold check` says of each of a repository's last commits, against its first parent.

python benchmarks/check_replay.py [--last 200] [--from HEAD] [--only COMMIT ...] CLONE ...

It reads both sides from Git's objects, so a clone may be bare and is left as it is. Nothing is downloaded. Each commit
is a line of JSON on standard output, and each clone's totals go to standard error.
"""

import argparse
import gc
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from helmhold.check.inputs.git import Repository
from helmhold.check.inputs.sources import Source
from helmhold.check.inputs.tools import Tools
from helmhold.check.run import Options, check_files
from helmhold.model.base import Json
from helmhold.model.errors import BadInput
from helmhold.model.report import Severity


class Clone(Repository):
    """No working tree is needed."""

    def __init__(self, folder: Path) -> None:
        self.top = folder


def commits_of(folder: Path, *selection: str) -> list[tuple[str, str]]:
    command = ("git", "log", "--first-parent", "--min-parents=1", "--format=%H %s", *selection, "--")
    lines = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.splitlines()
    return [(line[:40], line[41:]) for line in lines]


def replay(clone: Clone, commit: str, options: Options) -> Json:
    try:
        with clone.commit(f"{commit}^") as before, clone.commit(commit) as after:
            result = check_files(Source(before), Source(after), options)
    except BadInput as error:
        return {"outcome": "refused", "error": str(error)}
    findings = [each.model_dump(mode="json", exclude={"intent", "fix"}) for each in result.findings]
    fails = any(each.severity == Severity.CRITICAL for each in result.findings)
    outcome = "fails" if fails else "warns" if findings else "passes"
    return {"outcome": outcome, "releases": len(result.releases), "findings": findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--last", type=int, default=200)
    parser.add_argument("--from", dest="newest", default="HEAD")
    parser.add_argument("--only", action="append", help="Replay just this commit. It can be repeated.")
    arguments = parser.parse_args()
    selection = ("--no-walk", *arguments.only) if arguments.only else (f"-{arguments.last}", arguments.newest)
    # As the command does, collect garbage only once a check is over.
    gc.disable()
    for folder in arguments.clones:
        # The tools remember their results, and most builds are the same from one commit to the next.
        options, outcomes, start = Options(tools=Tools.installed()), Counter[str](), time.process_time()
        for commit, subject in commits_of(folder, *selection):
            row = replay(Clone(folder), commit, options)
            outcomes[row["outcome"]] += 1
            print(json.dumps({"commit": commit[:10], "subject": subject} | row), flush=True)
            gc.collect()
        print(f"{folder}: {dict(outcomes)}, {time.process_time() - start:.0f} s of CPU", file=sys.stderr)


if __name__ == "__main__":
    main()
