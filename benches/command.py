#!/usr/bin/env python3
"""Times `waterline run` against DuckDB on the same log, each on two threads.

    pip install duckdb
    cargo build --release --features cli
    python3 benches/command.py target/release/waterline logs [--rows N] [--turns N] [CASE...]

It makes the logs from a seed unless the folder has them, checks that both give the same rows, and
has the two take turns. Waterline's time is its whole process's. DuckDB's is its query's alone, with
the columns' types given. Both write sorted CSV to a file. Peak memory needs GNU time.
"""

import argparse
import csv
import gzip
import random
import shutil
import statistics
import subprocess
import time
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path

import duckdb

START, DAY, MOST_DELAY = 1_714_953_600_000, 86_400_000, 5_000
TYPES = "{ts: 'TIMESTAMP', shop: 'VARCHAR', user: 'VARCHAR', amount: 'DECIMAL(12,2)', path: 'VARCHAR'}"

HOURS = """SELECT {key} AS key, date_trunc('hour', ts) AS start, count(*) AS count, sum(amount) AS sum
    FROM {log} GROUP BY 1, 2 ORDER BY 2, 1"""
SLIDING = """SELECT key, slice - INTERVAL 10 MINUTE * back AS start, sum(count) AS count, sum(sum) AS sum
    FROM (SELECT {key} AS key, time_bucket(INTERVAL 10 MINUTE, ts) AS slice, count(*) AS count,
            sum(amount) AS sum FROM {log} GROUP BY 1, 2), range(6) AS windows(back)
    GROUP BY 1, 2 ORDER BY 2, 1"""
SESSIONS = """SELECT key, min(ts) AS start, count(*) AS count, sum(amount) AS sum
    FROM (SELECT *, sum(opens::INT) OVER (PARTITION BY key ORDER BY ts) AS session
        FROM (SELECT {key} AS key, ts, amount,
            coalesce(ts - lag(ts) OVER (PARTITION BY {key} ORDER BY ts) >= INTERVAL 1 HOUR, true) AS opens
            FROM {log}))
    GROUP BY key, session ORDER BY max(ts), key"""

# The log, the key, the windows, the same as a query, and other flags.
CASES = {
    "csv": ("log.csv", "shop", "tumbling:1h", HOURS, []),
    "jsonl": ("log.jsonl", "shop", "tumbling:1h", HOURS, []),
    "many-keys": ("log.csv", "user", "tumbling:1h", HOURS, []),
    "sessions": ("log.csv", "user", "session:1h", SESSIONS, []),
    "sliding": ("log.csv", "shop", "sliding:1h/10m", SLIDING, []),
    "gzip": ("log.csv.gz", "shop", "tumbling:1h", HOURS, []),
    # DuckDB reads the file itself in these three, and does nothing more than in the first.
    "pipe": ("log.csv", "shop", "tumbling:1h", HOURS, []),
    "late": ("log.csv", "shop", "tumbling:1h", HOURS, ["--late", "late.csv"]),
    "idle-timeout": ("log.csv", "shop", "tumbling:1h", HOURS, ["--idle-timeout", "1m"]),
}


def make_logs(folder, rows):
    """A day of sales in 100 shops to 100,000 users, each logged up to 5 seconds after it was made."""
    draw = random.Random(1).randrange
    with open(folder / "log.csv", "w") as table, open(folder / "log.jsonl", "w") as objects:
        table.write("ts,shop,user,amount,path\n")
        for row in range(rows):
            seconds, millis = divmod(START + row * DAY // rows - draw(MOST_DELAY), 1000)
            ts = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{millis:03}Z"
            shop, user = f"shop-{draw(100)}", f"user-{draw(100_000)}"
            amount, path = f"{draw(500)}.{draw(100):02}", f"/items/{draw(10_000)}/buy"
            table.write(f"{ts},{shop},{user},{amount},{path}\n")
            objects.write(
                f'{{"ts":"{ts}","shop":"{shop}","user":"{user}","amount":{amount},"path":"{path}"}}\n'
            )
    with open(folder / "log.csv", "rb") as plain, gzip.open(folder / "part.gz", "wb", 6) as zipped:
        shutil.copyfileobj(plain, zipped)
    (folder / "part.gz").rename(folder / "log.csv.gz")


def run_waterline(program, folder, name):
    """Returns the seconds that it took, and its peak megabytes if those are known."""
    log, key, window, _, flags = CASES[name]
    line = [program, "run", "-" if name == "pipe" else log, "--time", "ts", "--key", key]
    line += ["--sum", "amount", "--window", window, "--out-of-orderness", "5s", "--threads", "2"]
    line += ["--format", "csv", "--output", "ours.csv", *flags]
    measure = [shutil.which("time"), "-f", "%M"] if shutil.which("time") else []
    (folder / "ours.csv").unlink(missing_ok=True)
    began = time.perf_counter()
    with subprocess.Popen(["cat", log] if name == "pipe" else ["true"], cwd=folder, stdout=subprocess.PIPE) as cat:
        done = subprocess.run(measure + line, cwd=folder, stdin=cat.stdout, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return seconds, int(done.stderr.split()[-1]) / 1024 if measure else float("nan")


def run_duckdb(folder, name):
    log, key, _, query, _ = CASES[name]
    if log.endswith("jsonl"):
        log = f"read_json('{folder / log}', format = 'newline_delimited', columns = {TYPES})"
    else:
        log = f"read_csv('{folder / log}', header = true, auto_detect = false, columns = {TYPES})"
    (folder / "theirs.csv").unlink(missing_ok=True)
    with duckdb.connect(config={"threads": 2}) as connection:
        began = time.perf_counter()
        connection.execute(f"COPY ({query.format(key=key, log=log)}) TO '{folder / 'theirs.csv'}'")
        return time.perf_counter() - began


def rows_of(path):
    with open(path) as file:
        for row in csv.DictReader(file):
            start = datetime.fromisoformat(row["start"].rstrip("Z")).replace(tzinfo=timezone.utc)
            yield row["key"], start, int(row["count"]), Decimal(row["sum"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_intermixed_args()
    program, folder = args.program.resolve(), args.folder.resolve() / str(args.rows)
    if not (folder / "log.csv.gz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make_logs(folder, args.rows)

    print(f"{args.rows:,} rows, DuckDB {duckdb.__version__}, medians of {args.turns} turns")
    print(f"{'case':14}{'waterline':>11}{'DuckDB':>10}{'times as fast':>15}{'range':>14}{'peak':>9}")
    for name in args.cases or CASES:
        # This first turn also brings the log into the page cache.
        run_waterline(program, folder, name)
        run_duckdb(folder, name)
        pairs = zip(rows_of(folder / "ours.csv"), rows_of(folder / "theirs.csv"), strict=True)
        if different := next((pair for pair in pairs if pair[0] != pair[1]), None):
            raise SystemExit(f"{name}: the rows differ, as in {different}")
        turns = [(*run_waterline(program, folder, name), run_duckdb(folder, name)) for _ in range(args.turns)]
        ours, peaks, theirs = zip(*turns)
        ratios = [their / our for our, their in zip(ours, theirs)]
        print(
            f"{name:14}{statistics.median(ours):9.3f} s{statistics.median(theirs):8.3f} s"
            f"{statistics.median(ratios):15.2f}{min(ratios):6.2f} to {max(ratios):.2f}{max(peaks):6.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
