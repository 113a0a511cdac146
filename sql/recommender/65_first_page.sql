-- The first page of a call without rules, in one statement. Where these give no rows, the pipeline answers.

-- The first k items of a stored ranking that are still on offer; no rows if it has fewer.
CREATE OR REPLACE FUNCTION _model_.first_page(slots int[], scores int[], source text, tenant text, k bigint)
RETURNS SETOF _api_.recommendation
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH head AS (
        SELECT u.item_id, u.score
        FROM _model_.unpacked(slots, scores) AS u,
            LATERAL (SELECT 1 FROM _model_.offered(u.item_id, tenant) LIMIT 1) AS o
        LIMIT k
    ),

    counted AS (
        SELECT head.item_id, head.score, row_number() OVER () AS rank, count(*) OVER () AS size FROM head
    )

    SELECT counted.rank::int, counted.item_id, counted.score, source FROM counted WHERE counted.size = k;
END;

-- The k most liked items; no rows unless all of them are still on offer.
CREATE OR REPLACE FUNCTION _model_.popular_page(tenant text, k bigint) RETURNS SETOF _api_.recommendation
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH counted AS (
        SELECT p.item_id, p.score, row_number() OVER () AS rank, count(*) OVER () AS size
        FROM _model_.most_liked(tenant, k) AS p, LATERAL (SELECT 1 FROM _model_.offered(p.item_id, tenant) LIMIT 1) AS o
    )

    SELECT counted.rank::int, counted.item_id, counted.score, 'popular' AS source FROM counted WHERE counted.size = k;
END;
