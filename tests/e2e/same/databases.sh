# shellcheck shell=bash
set -e
mkdir out
python3 - <<'PY'
import fcntl, multiprocessing, sqlite3, time

def work(worker):
    db = sqlite3.connect("out/results.db", timeout=60)
    for n in range(40):
        with db:
            db.execute("insert into t values (?, ?)", (worker, n))
        with open("out/counter", "r+") as counter:
            fcntl.flock(counter, fcntl.LOCK_EX)
            value = int(counter.read())
            counter.seek(0)
            counter.write(str(value + 1))
        time.sleep(0.005)

db = sqlite3.connect("out/results.db")
db.executescript("pragma journal_mode=wal; create table t (worker, n)")
db.close()
with open("out/counter", "w") as counter:
    counter.write("0")
with multiprocessing.Pool(4) as pool:
    pool.map(work, range(4))
db = sqlite3.connect("out/results.db")
print(db.execute("select count(*), sum(n) from t").fetchone(), db.execute("pragma integrity_check").fetchone())
print(open("out/counter").read())
PY
rm out/results.db*
sqlite3 out/journal.db 'create table t (n); insert into t values (1), (2); vacuum' && sleep 0.3
sqlite3 out/journal.db 'begin; insert into t values (3); rollback; select sum(n) from t; pragma integrity_check'
