"""A generated shop, with a column for every option, and random writes and calls to make on it."""

import random
import uuid
from datetime import UTC, datetime, timedelta

from tests.support.api import create, insert

TABLES = """
    CREATE TABLE items (
        id {key} PRIMARY KEY, title text, tags text[], style real[], brand text, price float8,
        in_stock boolean, added_at timestamptz, family int, store int NOT NULL, attrs jsonb
    );
    CREATE TABLE events (
        id serial PRIMARY KEY, user_id {key}, item_id {key}, rating int, kind text,
        amount float8, at timestamptz
    );
    CREATE INDEX ON events (user_id);
"""
KEYS = {"int": lambda n: n, "text": lambda n: f"k{n:06}", "uuid": lambda n: uuid.UUID(int=n * 7919 % 100_003)}
SPARSE = {"title": {"kind": "text", "preset": "sklearn"}, "tags": "tags"}
MIXED = SPARSE | {"style": "vector"}
BRANDS = ["acme", "bolt", "crane", "dune", "elm", "fig", "o'hara", None]
COLOURS = ["red", "green", "blue"]
KINDS = ["view", "view", "cart", "purchase", "return", "hover"]
TOPIC_SIZE = 50


class Shop:
    """Makes the tables `items` and `events`. Item n is about topic n % topics; a fifth are in store 2."""

    def __init__(self, db, items=700, users=24, key="int", seed=0):
        self.db, self.key, self.random = db, KEYS[key], random.Random(seed)
        self.items, self.users, self.topics = items, users, max(1, items // TOPIC_SIZE)
        self.now = datetime.now(UTC)
        db.execute(TABLES.format(key=key))
        insert(db, "items", [self.item(n) for n in range(items)])
        lengths = [self.random.choice([1, 2, 5, 12, 40]) for _ in range(users)]
        insert(db, "events", [self.event(user) for user in range(users) for _ in range(lengths[user])])
        db.execute("ANALYZE items, events")

    def create(self, fields=SPARSE, **arguments):
        return create(self.db, fields=fields, **arguments).fit()

    def ago(self, most_days):
        """Half a day off any whole number of days, so that no window's edge is crossed during a test."""
        return self.now - timedelta(days=self.random.randrange(most_days) + 0.5)

    def item(self, n):
        draw, topic = self.random, n % self.topics
        words = [f"t{topic}w{draw.randrange(12)}" for _ in range(5)]
        words += [f"t{(topic + 1) % self.topics}w{draw.randrange(12)}", f"any{draw.randrange(300)}"]
        centre = random.Random(topic)
        content = {
            "title": " ".join(words),
            "tags": [f"topic{topic}", f"tag{draw.randrange(6)}"],
            "style": [centre.gauss() + draw.gauss() / 2 for _ in range(8)] if draw.random() < 0.9 else None,
        }
        if n % 41 == 7:
            content = {"title": "", "tags": [], "style": None}
        elif n % 37 == 5:
            content = {"title": "t0w0 t0w1", "tags": ["topic0"], "style": None}  # these tie
        return {"id": self.key(n), **content, **self.offer(), "store": 1 + (draw.random() < 0.2)}

    def offer(self):
        """The columns that no field reads."""
        draw = self.random
        return {
            "brand": draw.choice(BRANDS),
            "price": draw.randrange(100) + 0.5 if draw.random() < 0.95 else None,
            "in_stock": draw.random() < 0.8,
            "added_at": self.ago(100) if draw.random() < 0.95 else None,
            "family": draw.randrange(self.items // 4 + 1) if draw.random() < 0.7 else None,
            "attrs": {"colour": draw.choice(COLOURS), "size": draw.randrange(10)} if draw.random() < 0.9 else {},
        }

    def event(self, user):
        """Mostly on one of the user's two topics."""
        draw = self.random
        topic = (user + draw.choice([0, 0, 3])) % self.topics
        item = topic + self.topics * draw.randrange(TOPIC_SIZE) if draw.random() < 0.9 else draw.randrange(self.items)
        return {
            "user_id": self.key(user),
            "item_id": self.key(item),
            "rating": draw.choice([1, 2, 3, 4, 4, 5, 5, 5, None]),
            "kind": draw.choice(KINDS),
            "amount": draw.choice([0.5, 1, 1, 3, 20, None]),
            "at": self.ago(120),
        }

    def some_items(self, count):
        return [self.key(self.random.randrange(self.items + 3)) for _ in range(count)]

    def write(self, user):
        """One random insert, update or delete, of the user's interactions or of an item."""
        draw, run = self.random, self.db.execute
        own = run("SELECT id, item_id FROM events WHERE user_id = %s ORDER BY id", [self.key(user)]).fetchall()
        event, item = draw.choice(own or [(0, self.key(0))])
        near = self.event(user)
        match draw.randrange(10):
            case 0 | 1 | 2:
                insert(self.db, "events", [self.event(user) for _ in range(draw.choice([1, 1, 3, 15]))])
            case 3:
                insert(self.db, "events", [near | {"item_id": item}])
            case 4:
                name = draw.choice(["item_id", "rating", "kind", "amount", "at"])
                run(f"UPDATE events SET {name} = %s WHERE id = %s", [near[name], event])
            case 5:
                run("DELETE FROM events WHERE id = %s", [event])
            case 6:
                run("DELETE FROM items WHERE id = %s", [draw.choice([item, near["item_id"], near["item_id"]])])
            case 7:
                self.items += 1
                insert(self.db, "items", [self.item(self.items - 1)])
            case 8:
                name, value = draw.choice([pair for pair in self.offer().items() if pair[0] != "attrs"])
                run(f"UPDATE items SET {name} = %s WHERE id = %s", [value, near["item_id"]])
            case 9:
                run("UPDATE items SET title = %s WHERE id = %s", [self.item(user)["title"], item])

    def filter(self, depth=0):
        draw = self.random
        if depth < 2 and draw.random() < 0.3:
            parts = [self.filter(depth + 1), self.filter(depth + 1)]
            return draw.choice([{"and": parts}, {"or": parts}, {"not": parts[0]}, parts[0] | parts[1]])
        return draw.choice(
            [
                {"in_stock": draw.random() < 0.8},
                {"price": {draw.choice(["lt", "lte", "gt", "gte"]): draw.choice([2.5, 20, 50.5, 97])}},
                {"brand": {draw.choice(["eq", "ne"]): draw.choice(BRANDS)}},
                {"brand": {"in": draw.sample(BRANDS[:-1], 3)}},
                {"tags": {"contains": f"tag{draw.randrange(6)}"}},
                {"tags": {"overlaps": [f"topic{draw.randrange(self.topics)}", "tag1"]}},
                {"attrs.colour": draw.choice(COLOURS)},
                {"attrs.size": {"gte": 2, "lt": draw.randrange(3, 10)}},
                {"added_at": {"gte": self.ago(100).isoformat()}},
            ]
        )

    def boost(self):
        fading = self.random.choice([{}, {}, {"fade": "added_at", "half_life": "10 days"}])
        return {"where": self.filter(1), "add": self.random.choice([-0.2, 0.02, 0.1, 1.5]), **fading}

    def arguments(self):
        """Any mix of the arguments that the ranked lists share; a third of the time, none."""
        draw = self.random
        choices = {
            "k": draw.choice([1, 3, 25, 25, 130, 500]),
            "filter": self.filter(),
            "among": self.some_items(draw.choice([0, 5, 80, 80])),
            "exclude": self.some_items(draw.choice([0, 5, 150])),
            "boost": [self.boost() for _ in range(draw.choice([1, 1, 2]))],
            "diversity": draw.choice([0.2, 0.5, 1.0]),
            "max_per": draw.choice([{"brand": 1}, {"brand": 3}, {"brand": 2, "attrs.colour": 4}]),
            "include_seen": True,
            "exact": True,
        }
        return dict(draw.sample(list(choices.items()), draw.choice([0, 0, 0, 1, 1, 1, 2, 3, 5])))
