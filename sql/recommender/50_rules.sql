-- A call's rules, and putting candidates through them. The items are read as they are now, with the caller's rights.

CREATE OR REPLACE FUNCTION _model_.tenant(given text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF (given IS NULL) <> (_model_.option('tenant_column') IS NULL) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = CASE WHEN given IS NULL THEN 'tenant is missing' ELSE 'this recommender has no tenants' END,
            HINT = 'Pass tenant => ... exactly when the recommender has the option tenant_column.';
    END IF;
    RETURN coalesce(given, '');
END
$$;

CREATE OR REPLACE FUNCTION _model_.bounded(name text, value float8, most int) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF value BETWEEN 0 AND most THEN
        RETURN value;
    END IF;
    RAISE invalid_parameter_value USING
        MESSAGE = format('%s cannot be %s', name, coalesce(value::text, 'NULL')),
        HINT = format('Give a number from 0 to %s.', most);
END
$$;

CREATE OR REPLACE FUNCTION _model_.compiled(
    k bigint, filter jsonb, among _item_key_[], hidden _item_key_[], boost jsonb, diversity float8, max_per jsonb,
    skip bigint, exact boolean, tenant text
) RETURNS _model_.rules
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules _model_.rules;
    items regclass;
    part record;
BEGIN
    skip := coalesce(skip, 0);
    IF (k >= 0 AND skip >= 0 AND k <= 1000000 - skip) IS NOT TRUE THEN
        PERFORM _model_.bounded('k', k, 1000000), _model_.bounded('skip', skip, 1000000),
            _model_.bounded('k + skip', k::float8 + skip, 1000000);
    END IF;
    rules := (
        k, skip, k + skip, tenant, coalesce(array_remove(hidden, NULL), '{}'), among, NULL, NULL, 0, NULL, NULL, 0,
        exact IS TRUE
    );
    IF num_nonnulls(filter, boost, max_per, nullif(diversity, 0), _model_.option('group_column')) = 0 THEN
        RETURN rules;
    END IF;

    items := cbf._relation(_model_.binding() ->> 'items', 'items');
    IF filter <> 'null' THEN
        rules.condition := cbf._filter(items, filter, _model_.binding() -> 'fields');
    END IF;
    IF boost <> 'null' THEN
        part := cbf._boost(items, boost, _model_.binding() -> 'fields');
        rules.boost := part.expression;
        rules.most_boost := part.most;
    END IF;
    IF max_per <> 'null' OR _model_.option('group_column') IS NOT NULL THEN
        part := cbf._caps(items, nullif(max_per, 'null'), _model_.option('group_column') #>> '{}');
        rules.labels := part.labels;
        rules.caps := part.caps;
        PERFORM _model_.bounded('k + skip, with max_per or groups,', rules.wanted, 10000);
    END IF;
    IF diversity <> 0 THEN
        rules.diversity := _model_.bounded('diversity', diversity, 1);
        -- Diversity reorders whole blocks of 100, so that every page is cut from the same ranking.
        rules.wanted := 100 * ceil(_model_.bounded('k + skip, with diversity,', rules.wanted, 10000) / 100);
    END IF;
    RETURN rules;
END
$$;

-- One row if the item exists and the standing rules let it be returned in this tenant.
CREATE OR REPLACE FUNCTION _model_.offered(item_id _item_key_, tenant text) RETURNS TABLE (group_key text)
LANGUAGE sql STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    SELECT i.group_key FROM _model_.items(FALSE, offered.item_id) AS i
    WHERE i.eligible AND i.unexpired AND (_model_.option('tenant_column') IS NULL OR i.tenant = offered.tenant);
END;

-- The rows that pass, best first: from `pool`, or if that is NULL from all the items, which is the exact scan.
-- `lift` narrows that scan to the pool and the rows that are boosted by at least as much.
CREATE OR REPLACE FUNCTION _model_.passing(
    profile _model_.profile, rules _model_.rules, pool _model_.ranking, lift float8
) RETURNS TABLE (item_id _item_key_, scored boolean, score float8, labels text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    item jsonb := _model_.binding() -> 'item';
    scans boolean := pool.bound IS NULL OR lift IS NOT NULL;
    boost text := coalesce(rules.boost, '0');
    conditions text := concat_ws(
        ' AND ', rules.condition, item ->> 'eligible', item ->> 'unexpired',
        format('%s <> ALL($3)', item ->> 'id'),
        (item ->> 'tenant_key') || ' = $4::_tenant_key_',
        CASE WHEN rules.among IS NOT NULL THEN format('%s = ANY($5)', item ->> 'key') END,
        CASE WHEN lift IS NOT NULL THEN format('(%s >= $6 OR %s = ANY($1))', boost, item ->> 'id') END
    );
    query text := format(
        CASE WHEN scans THEN
            'SELECT %6$s AS item_id, _model_.has_score($7, v) IS TRUE AND NOT _model_.is_cold($7) AS scored, '
            '_model_.rounded(coalesce(_model_.score($7, v), _model_.share(p.likers, $9)) + %4$s) AS score, '
            '%5$s AS labels FROM %1$s AS i '
            'LEFT JOIN _model_.vectors AS v ON v.item_id = %6$s LEFT JOIN _model_.popularity AS p ON p.item_id = %6$s '
            'WHERE %3$s AND %2$s IS NOT NULL'
        ELSE
            'SELECT c.item_id, NOT _model_.is_cold($7) AS scored, _model_.rounded(c.score + x.boost) AS score, x.labels '
            'FROM unnest($1, $2) AS c (item_id, score), LATERAL (SELECT %4$s AS boost, %5$s AS labels FROM %1$s AS i '
            'WHERE %2$s = c.item_id AND %3$s LIMIT 1) AS x'
        END,
        _model_.binding() ->> 'items', item ->> 'key', conditions, boost, coalesce(rules.labels, 'NULL::text[]'), item ->> 'id'
    );
BEGIN
    IF scans AND rules.caps IS NOT NULL THEN
        -- Of the rows that share all their labels, only as many as the lowest cap can be taken.
        query := format(
            'SELECT item_id, scored, score, labels FROM (SELECT *, row_number() OVER '
            '(PARTITION BY labels ORDER BY scored DESC, score DESC, item_id) AS n FROM (%s) AS q) AS q '
            'WHERE n <= %s OR array_position(labels, NULL) > 0', query, (SELECT min(c) FROM unnest(rules.caps) AS c)
        );
    END IF;
    IF scans OR rules.boost IS NOT NULL THEN
        query := query || ' ORDER BY 2 DESC, 3 DESC, 1';
    END IF;
    RETURN QUERY EXECUTE query || ' LIMIT $8'
    USING pool.item_ids, pool.scores, rules.hidden, rules.tenant, rules.among, lift, profile,
        CASE WHEN rules.caps IS NULL THEN rules.wanted END, CASE WHEN scans THEN _model_.most_likers(rules.tenant) END;
END
$$;

-- Take rows in order, passing over those whose label has reached its cap or whose group is hidden.
CREATE OR REPLACE FUNCTION _model_.capped(
    profile _model_.profile, rules _model_.rules, pool _model_.ranking, lift float8
) RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    page _model_.ranking := ('{}', '{}', 0, NULL);
    hidden_groups jsonb;
    taken text[] := '{}';
    candidate record;
    tags text[];
BEGIN
    IF _model_.option('group_column') IS NOT NULL THEN
        SELECT jsonb_object_agg(i.group_key, TRUE) INTO hidden_groups
        FROM unnest(rules.hidden) AS h (item_id), LATERAL (SELECT * FROM _model_.items(FALSE, h.item_id) LIMIT 1) AS i
        WHERE i.group_key IS NOT NULL;
    END IF;

    <<candidates>>
    FOR candidate IN SELECT * FROM _model_.passing(profile, rules, pool, lift) LOOP
        CONTINUE WHEN hidden_groups ? candidate.labels[1];
        tags := '{}';
        FOR n IN 1..cardinality(rules.caps) LOOP
            CONTINUE WHEN candidate.labels[n] IS NULL;
            tags := tags || (n::text || '=' || candidate.labels[n]);
            CONTINUE candidates WHEN cardinality(array_positions(taken, tags[cardinality(tags)])) >= rules.caps[n];
        END LOOP;
        taken := taken || tags;
        page := (
            page.item_ids || candidate.item_id, page.scores || candidate.score, page.scored + candidate.scored::int, NULL
        );
        EXIT WHEN cardinality(page.item_ids) = rules.wanted;
    END LOOP;
    RETURN page;
END
$$;

-- The first `rules.wanted` rows that the rules admit.
CREATE OR REPLACE FUNCTION _model_.admitted(
    profile _model_.profile, rules _model_.rules, pool _model_.ranking, lift float8
) RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    page _model_.ranking;
BEGIN
    IF pool.bound IS NOT NULL AND num_nonnulls(rules.condition, rules.boost, rules.caps) = 0 THEN
        -- Nothing was compiled for this call, so a stored plan serves.
        SELECT array_agg(c.item_id), array_agg(c.score), least(count(*), pool.scored) INTO page
        FROM (
            SELECT c.item_id, c.score
            FROM (SELECT unnest(pool.item_ids) AS item_id, unnest(pool.scores) AS score) AS c,
                LATERAL (SELECT FROM _model_.offered(c.item_id, rules.tenant) LIMIT 1) AS o
            WHERE c.item_id NOT IN (SELECT unnest(rules.hidden)) LIMIT rules.wanted
        ) AS c;
    ELSIF rules.caps IS NULL THEN
        SELECT array_agg(p.item_id), array_agg(p.score), count(*) FILTER (WHERE p.scored) INTO page
        FROM _model_.passing(profile, rules, pool, lift) AS p;
    ELSE
        page := _model_.capped(profile, rules, pool, lift);
    END IF;
    RETURN page;
END
$$;
