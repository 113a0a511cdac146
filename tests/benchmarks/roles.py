"""What the model's policies cost: the same calls as the owner, an ordinary role and one under row-level security."""

import time

import numpy as np
import psycopg

from pycbf.embedded.programs import programs
from pycbf.store.install import install
from tests.conftest import throwaway_cluster
from tests.support.api import insert
from tests.support.shop import Shop

USERS = 300
CALLS = {
    "recommend": "recommend(%s)",
    "after a new like": f"recommend(%s + {USERS})",
    "with a filter": """recommend(%s, filter => '{"in_stock": true}')""",
    "exact": "recommend(%s, exact => true)",
    "similar_items": "similar_items(%s)",
    "explain": "explain(%s, 3)",
    "audience": "audience(%s)",
}
POLICIES = """
    ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY everything ON items USING (store > 0);
    ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY everything ON events USING (id > 0);
"""


def ratio(owner, other, call):
    """Of the median times. The two take turns, so that they meet the same load."""
    seconds = {owner: [], other: []}
    for number in range(USERS):
        for db, times in seconds.items():
            started = time.perf_counter()
            db.execute(f"SELECT * FROM shop.{call}", [number], prepare=True).fetchall()
            times.append(time.perf_counter() - started)
    return np.median(seconds[other]) / np.median(seconds[owner])


def main():
    with throwaway_cluster(programs()) as cluster:
        cluster.start()
        with psycopg.connect(cluster.dsn, autocommit=True) as owner:
            install(owner)
            shop = Shop(owner, items=5000, users=2 * USERS)
            shop.create()
            insert(owner, "events", [shop.event(user) for user in range(USERS, 2 * USERS)])
            owner.execute("CREATE ROLE app LOGIN; GRANT SELECT ON items, events TO app")
            owner.execute("SELECT cbf.grant_usage('shop', 'app')")
            with psycopg.connect(cluster.dsn, user="app", autocommit=True) as app:
                ordinary = {name: ratio(owner, app, call) for name, call in CALLS.items()}
                owner.execute(POLICIES)
                print("Time as a multiple of the owner's, on a generated shop of 5,000 items")
                print(f"{'call':20}{'ordinary':>10}{'with policies':>15}")
                for name, call in CALLS.items():
                    print(f"{name:20}{ordinary[name]:10.2f}{ratio(owner, app, call):15.2f}")


if __name__ == "__main__":
    main()
