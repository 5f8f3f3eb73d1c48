"""Run `headgate sessionize` beside DuckDB's window functions, on one generated file.

Both read the same unsorted file and write every row with a session id. The script fails unless
they agree on every row's session and on the sessions for each URL. Needs `pip install duckdb`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

TIMEOUT_MS = 30 * 60 * 1000

# Times fall on whole minutes of one day, so that gaps equal to the timeout are common.
GENERATE = """
COPY (SELECT i AS n, hash(i, 1) % {keys} AS member_id,
             1700000000000 + hash(i, 2) % 1440 * 60000 AS ts,
             '/products/' || hash(i, 3) % 1000 AS url
      FROM range({events}) t(i)) TO '{source}' (FORMAT {format})
"""

# Like Headgate's, the id is a hash of the key and the session's start.
SESSIONIZE = f"""
COPY (WITH marked AS (
        SELECT *, coalesce(ts - lag(ts) OVER (PARTITION BY member_id ORDER BY ts) > {TIMEOUT_MS}, true) AS opens
        FROM '{{source}}')
      SELECT * EXCLUDE (opens),
             md5(member_id || '/' || max(CASE WHEN opens THEN ts END)
                 OVER (PARTITION BY member_id ORDER BY ts))::UUID AS session_id
      FROM marked) TO '{{theirs}}' (FORMAT {{format}})
"""

CHECK = """
SELECT CASE
  WHEN count(*) != {events} THEN error('rows are missing')
  WHEN count(DISTINCT (a.session_id, b.session_id)) != count(DISTINCT a.session_id)
    OR count(DISTINCT a.session_id) != count(DISTINCT b.session_id) THEN error('the sessions differ')
  ELSE count(DISTINCT a.session_id) || ' equal sessions' END
FROM '{ours}' a JOIN '{theirs}' b USING (n, member_id, ts, url)
"""

CHECK_COUNTS = """
SELECT CASE WHEN bool_and(a.sessions IS NOT DISTINCT FROM b.sessions)
  THEN count(*) || ' equal counts' ELSE error('the counts differ') END
FROM '{counts}' a
FULL JOIN (SELECT url, count(DISTINCT session_id) AS sessions FROM '{theirs}' GROUP BY url) b USING (url)
"""

RUN_SQL = """
import duckdb, sys
db = duckdb.connect(config={'autoinstall_known_extensions': False})
db.execute('SET enable_progress_bar = false')
for row in db.execute(sys.argv[1]).fetchall():
    if isinstance(row[0], str):
        print(row[0])
"""


def run(label, command, stdout=None):
    """Run a command to its end, and print what it cost if it has a label."""
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=stdout).pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    if label:
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        print(
            f"{label:20} {usage.ru_utime + usage.ru_stime:6.1f} s CPU "
            f"{time.monotonic() - start:6.1f} s wall {peak:6.0f} MB peak",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headgate", default="bin/headgate")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--format", choices=["json", "csv"], default="json")
    parser.add_argument("--memory", default="128MiB")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        extension = "jsonl" if args.format == "json" else "csv"
        files = {name: f"{folder}/{name}.{extension}" for name in ("source", "ours", "theirs", "counts")}

        def duckdb(label, sql):
            run(label, [sys.executable, "-c", RUN_SQL, sql.format(**vars(args), **files)])

        def headgate(label, output, *flags):
            with open(files[output], "wb") as out:
                run(
                    label,
                    [
                        args.headgate,
                        "sessionize",
                        files["source"],
                        "--key",
                        "member_id",
                        "--time",
                        "ts",
                        "--timeout",
                        f"{TIMEOUT_MS}ms",
                        "--memory",
                        args.memory,
                        *flags,
                    ],
                    out,
                )

        duckdb(None, GENERATE)
        headgate("headgate", "ours")
        duckdb("duckdb", SESSIONIZE)
        headgate("headgate --count-by", "counts", "--count-by", "url")
        duckdb(None, CHECK)
        duckdb(None, CHECK_COUNTS)


if __name__ == "__main__":
    main()
