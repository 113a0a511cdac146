-- The one pipeline behind every ranked list: candidates, rules, diversity, page.

-- Try ever wider candidates until the rules admit a full page that no other item can beat. The exact scan comes last.
CREATE OR REPLACE FUNCTION _model_.best(profile _model_.profile, leads _model_.leads, rules _model_.rules)
RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_plain boolean := num_nonnulls(rules.condition, rules.boost, rules.caps) = 0;
    -- How far down the profile's ranking the page is expected to end.
    depth float8 := rules.wanted * CASE WHEN is_plain THEN 1 ELSE 2.5 END;
    -- How far the stored rankings go, where few enough changes since leave them a use, and how far they have been read.
    capacity int := CASE
        WHEN cardinality(leads.others) > 20000 THEN 0
        WHEN leads.weight > 0 AND coalesce(cardinality(leads.raised), 0) <= 8 THEN leads.capacity
        WHEN leads.weight = 0 AND cardinality(leads.raised) = 1 THEN _model_.neighbours_size()
    END;
    reach int := 0;
    pool _model_.ranking;
    page _model_.ranking;
    last_score float8;
BEGIN
    FOR attempt IN 1..CASE WHEN rules.exact OR rules.among IS NOT NULL THEN 0 ELSE 5 END LOOP
        IF _model_.is_cold(profile) THEN
            EXIT WHEN depth > 2000 OR pool.bound < 1e-6;
            pool := _model_.popular(rules.tenant, (2 * attempt * depth)::int + cardinality(rules.hidden));
        ELSIF reach < capacity AND depth <= 4 * capacity THEN
            reach := least(capacity, greatest(4 * reach, depth * CASE WHEN _model_.is_blended(profile) THEN 4.5 ELSE 2.5 END));
            pool := CASE WHEN leads.is_current THEN _model_.stored(leads, reach)
                ELSE _model_.rescored(profile, leads, rules.hidden, reach) END;
        ELSE
            EXIT WHEN (leads.effort > 0) IS NOT TRUE OR depth > 2000 OR num_nonnulls(leads.raised, leads.slots) = 0;
            pool := _model_.walked(profile, leads, rules, depth::int);
            EXIT WHEN pool.bound IS NULL;
        END IF;

        page := _model_.admitted(profile, rules, pool, NULL);
        last_score := page.scores[rules.wanted];
        IF last_score >= pool.bound + rules.most_boost THEN
            RETURN page;
        ELSIF rules.most_boost > 0 AND last_score >= pool.bound AND attempt > 1 THEN
            -- Only a row with a large enough boost can still get in.
            page := _model_.admitted(profile, rules, pool, last_score - pool.bound - 1e-6);
            EXIT WHEN (page.scores[rules.wanted] >= last_score) IS NOT TRUE;
            RETURN page;
        END IF;
        depth := CASE
            WHEN last_score IS NULL THEN 1.5 * rules.wanted * greatest(cardinality(pool.item_ids), depth)
                / coalesce(nullif(cardinality(page.item_ids), 0), 0.1)
            WHEN is_plain AND reach > 0 AND cardinality(leads.raised) > 0 THEN rules.wanted
            ELSE 1.5 * greatest(rules.wanted, array_position(pool.item_ids, page.item_ids[rules.wanted]))
        END;
    END LOOP;

    IF cardinality(rules.among) <= 10000 AND NOT _model_.is_cold(profile) THEN
        pool := _model_.named_items(profile, rules.among);
        page := _model_.admitted(profile, rules, pool, NULL);
        IF cardinality(page.item_ids) = rules.wanted OR pool.scored = cardinality(rules.among) THEN
            RETURN page;
        END IF;
    ELSIF is_plain AND NOT _model_.is_cold(profile) AND rules.among IS NULL
        AND NOT _model_.binding() -> 'options' ?| '{eligible, max_age}'
    THEN
        -- Only deleted items can drop out, so the items' own table need not be scanned.
        SELECT array_agg(n.item_id), array_agg(n.score), count(*), 0 INTO pool
        FROM _model_.nearest(profile, rules, rules.wanted + 50) AS n;
        page := _model_.admitted(profile, rules, pool, NULL);
        IF cardinality(page.item_ids) = rules.wanted THEN
            RETURN page;
        END IF;
    END IF;
    RETURN _model_.admitted(profile, rules, NULL, NULL);
END
$$;

-- Maximal marginal relevance within one block: next is the item with the highest
-- (1 - diversity) * score - diversity * (its greatest similarity to an item already taken).
CREATE OR REPLACE FUNCTION _model_.diverse_order(item_ids _item_key_[], scores float8[], diversity float8, how_many int)
RETURNS SETOF int
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sparse _vector_.sparsevec[];
    dense _vector_.vector[];
    closeness float8[];
    pick int := 1;
    picked _model_.vectors;
BEGIN
    SELECT array_agg(v.sparse), array_agg(v.dense) INTO sparse, dense
    FROM unnest(item_ids) AS c (item_id)
    LEFT JOIN LATERAL (SELECT * FROM _model_.vectors AS v WHERE v.item_id = c.item_id LIMIT 1) AS v ON TRUE;

    FOR taken IN 1..least(how_many, cardinality(item_ids)) LOOP
        IF taken > 1 THEN
            picked.sparse := sparse[pick];
            picked.dense := dense[pick];
            SELECT
                array_agg(c.closeness ORDER BY c.n),
                (min(ARRAY[_model_.rounded(diversity * c.closeness - (1 - diversity) * c.score), c.n]))[2]
            INTO closeness, pick
            FROM (
                SELECT e.n, e.score, greatest(e.closeness, coalesce(_model_.dot(e.sparse, e.dense, picked.sparse, picked.dense), 0)) AS closeness
                FROM (
                    SELECT generate_subscripts(scores, 1) AS n, unnest(scores) AS score, unnest(closeness) AS closeness,
                        unnest(sparse) AS sparse, unnest(dense) AS dense
                ) AS e
                OFFSET 0
            ) AS c;
        END IF;
        RETURN NEXT pick;
        scores[pick] := NULL;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION _model_.ranked(wish _model_.wish, rules _model_.rules, state _model_.state)
RETURNS SETOF _api_.recommendation
LANGUAGE plpgsql STABLE AS $$
DECLARE
    page _model_.ranking;
    block_end int;
    diverse int;
    places int[];
BEGIN
    IF rules.k = 0 THEN
        RETURN;
    END IF;
    IF state.linked_slot < state.last_slot AND (wish.leads).is_current IS NOT TRUE THEN
        wish.leads.others := (wish.leads).others || _model_.slots_after(state.linked_slot, state);
    END IF;
    page := _model_.best(wish.profile, wish.leads, rules);

    IF rules.diversity > 0 THEN
        -- Items without a score stay last, unless the whole list is by popularity.
        diverse := CASE WHEN page.scored > 0 THEN page.scored ELSE coalesce(cardinality(page.item_ids), 0) END;
        places := ARRAY(SELECT generate_series(1, cardinality(page.item_ids)));
        FOR start IN rules.skip / 100 * 100..diverse - 1 BY 100 LOOP
            block_end := least(start + 100, diverse, rules.skip + rules.k);
            places[start + 1:block_end] := ARRAY(
                SELECT start + d FROM _model_.diverse_order(
                    page.item_ids[start + 1:least(start + 100, diverse)], page.scores[start + 1:least(start + 100, diverse)],
                    rules.diversity, block_end - start
                ) AS d
            );
        END LOOP;
        page.item_ids := ARRAY(SELECT page.item_ids[p] FROM unnest(places) AS p);
        page.scores := ARRAY(SELECT page.scores[p] FROM unnest(places) AS p);
    END IF;

    RETURN QUERY
    SELECT r.rank, r.item_id, r.score, CASE WHEN r.rank <= page.scored THEN coalesce(((wish.profile).blend).source, 'content') ELSE 'popular' END
    FROM (SELECT generate_subscripts(page.item_ids, 1) AS rank, unnest(page.item_ids) AS item_id, unnest(page.scores) AS score) AS r
    OFFSET rules.skip LIMIT rules.k;
END
$$;
