"""`make bench`: episeal beside its peers, on generated inputs. Give names of benchmarks to run only those."""

import argparse
import dataclasses
import json
import os
import shutil
import time
import traceback
from pathlib import Path

from jobs import BENCHMARKS
from page import write_page
from project import PROJECTS, RESULTS, WORK


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, type=Path, help="the folder of lerobot's and Refiner's environments")
    parser.add_argument("--resume", action="store_true", help="skip the benchmarks that already have figures")
    parser.add_argument("--write", action="store_true", help="put all figures so far into docs/performance.md")
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    return arguments


def rows_of(name, peers):
    started, rows = time.perf_counter(), []
    for row in BENCHMARKS[name](peers):
        print(row, flush=True)
        rows.append(dataclasses.asdict(row))
    print(f"  `{name}` took {time.perf_counter() - started:.0f} s in all", flush=True)
    return rows


def main():
    arguments, failed = parse_arguments(), []
    WORK.mkdir(exist_ok=True)
    os.environ["SVT_LOG"] = "1"
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in arguments.names or BENCHMARKS:
        if arguments.resume and name in results:
            continue
        try:
            results[name] = rows_of(name, arguments.peers.absolute())
        except Exception:  # the others are still worth their time
            traceback.print_exc()
            results.pop(name, None)
            failed.append(name)
        RESULTS.write_text(json.dumps(results, indent=1))
    shutil.rmtree(PROJECTS, ignore_errors=True)
    if failed:
        raise SystemExit(f"These failed: {', '.join(failed)}")
    if arguments.write:
        write_page([row for name in BENCHMARKS for row in results.get(name, [])])
        if missing := [name for name in BENCHMARKS if name not in results]:
            print(f"The page lacks the rows of {', '.join(missing)}, which have not run.")


if __name__ == "__main__":
    main()
