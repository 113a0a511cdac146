import os
import time
import uuid
from contextlib import contextmanager

import psycopg
import pytest

from tests.support.api import insert
from tests.support.shop import MIXED, Shop


def small_shop(db, **arguments):
    """Fitted, and user 2 has a like that came after the fit."""
    shop = Shop(db, items=100, users=12)
    api = shop.create(MIXED, **{"items": "public.items", "interactions": "public.events"} | arguments)
    insert(db, "events", [shop.event(2)])
    return api


def new_role(db, attributes=""):
    name = f"role_{uuid.uuid4().hex[:8]}"
    db.execute(f"CREATE ROLE {name} LOGIN {attributes}")
    return name


def log_in(db, role):
    return psycopg.connect(db.info.dsn, user=role, autocommit=True)


@contextmanager
def denied(db, match=None):
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match=match), db.transaction():
        yield


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def catalogue(db):
    """All that the schemas of cbf and of `shop` define, with owners, grants and comments."""
    return set(
        db.execute("""
            WITH n AS (SELECT tableoid, * FROM pg_namespace WHERE nspname IN ('cbf', 'shop', 'cbf_shop')),
            c AS (SELECT * FROM pg_class WHERE relnamespace IN (SELECT oid FROM n) AND relname !~ '^alembic_'),
            objects (classid, oid, definition, owner, acl) AS (
                SELECT tableoid, oid, '', nspowner, nspacl FROM n
                UNION ALL
                SELECT tableoid, oid, pg_get_functiondef(oid), proowner, coalesce(proacl, acldefault('f', proowner))
                FROM pg_proc WHERE pronamespace IN (SELECT oid FROM n)
                UNION ALL
                SELECT 'pg_class'::regclass, oid, concat_ws(
                    ' ', relkind, relpersistence, relrowsecurity, reloptions, pg_get_viewdef(oid), pg_get_indexdef(oid),
                    ARRAY(
                        SELECT (attname, format_type(atttypid, atttypmod), attnotnull, attstorage, attacl)
                        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
                    )
                ), relowner, coalesce(relacl, acldefault('r', relowner)) FROM c
                UNION ALL
                SELECT tableoid, oid, pg_get_constraintdef(oid), NULL, NULL FROM pg_constraint
                WHERE conrelid IN (SELECT oid FROM c)
                UNION ALL
                SELECT tableoid, oid, pg_get_expr(polqual, polrelid), NULL, NULL FROM pg_policy
                WHERE polrelid IN (SELECT oid FROM c)
            )
            SELECT (pg_identify_object(classid, oid, 0)).identity, definition, owner::regrole::text,
                ARRAY(SELECT unnest(acl)::text ORDER BY 1)::text, obj_description(oid, classid::regclass::text)
            FROM objects
        """)
    )
