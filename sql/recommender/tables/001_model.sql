-- Runs once for each recommender. The tokens _api_, _model_, _vector_ and _*_key_ stand for its schemas,
-- pgvector's schema and the types of its keys.

CREATE TYPE _api_.recommendation AS (rank int, item_id _item_key_, score float8, source text);

-- A user's side of the trained signals. A signal counts its weight plus its gain times the item's warmth.
CREATE TYPE _model_.blend AS (
    source text,
    weights float8 [],
    gains float8 [],
    learned _vector_.sparsevec,
    learned_dense _vector_.vector,
    learned_weight float8,
    step _vector_.sparsevec,
    step_dense _vector_.vector,
    step_weight float8,
    history _vector_.sparsevec,
    factors _vector_.vector
);

-- A unit vector as a weighted sum of two others, as pgvector can neither add nor scale a sparsevec; and a blend,
-- unless the strategy is content. All NULL for a user with nothing to go on.
CREATE TYPE _model_.profile AS (
    base _vector_.sparsevec,
    base_dense _vector_.vector,
    base_weight float8,
    fresh _vector_.sparsevec,
    fresh_dense _vector_.vector,
    fresh_weight float8,
    blend _model_.blend
);

-- What is known about where a profile's best items are.
CREATE TYPE _model_.leads AS (
    slots int [],  -- a stored ranking: a shortlist, or an item's neighbours
    scores int [],
    capacity int,  -- how long that ranking is when it leaves out an item that scores above 0
    weight float8,  -- the stored scores' share in the present ones; NULL if they no longer say anything
    raised int [],  -- the items whose weight has grown since, heaviest first, and by how much
    raised_by float8 [],
    per_weight float8,  -- what a similarity adds to a score, for each unit of weight
    slack float8,  -- the most that the items whose weight has fallen can add to a score
    others int [],  -- items that the ranking could not have held: new ones, and ones that were hidden
    is_current boolean,  -- the stored ranking is the answer
    effort int  -- of a walk
);

-- What to rank for, and the history that it comes from.
CREATE TYPE _model_.wish AS (
    profile _model_.profile, leads _model_.leads, seen _item_key_ [], item_ids _item_key_ [], weights float8 []
);

-- A call's arguments, checked and compiled. `condition`, `boost` and `labels` are SQL over the items.
CREATE TYPE _model_.rules AS (
    k int,
    skip int,
    wanted int,
    tenant text,
    hidden _item_key_ [],
    among _item_key_ [],
    condition text,
    boost text,
    most_boost float8,
    labels text,
    caps int [],
    diversity float8,
    exact boolean
);

-- Items, best first. The first `scored` have a score from the profile; the rest have their popularity.
-- No item outside the list scores above `bound`.
CREATE TYPE _model_.ranking AS (item_ids _item_key_ [], scores float8 [], scored int, bound float8);

CREATE TABLE _model_.definition (
    only_row boolean PRIMARY KEY DEFAULT TRUE CHECK (only_row),
    definition jsonb NOT NULL
);

-- Empty until the first fit.
CREATE TABLE _model_.state (
    only_row boolean PRIMARY KEY DEFAULT TRUE CHECK (only_row),
    last_slot int NOT NULL,  -- grows with every change to the vectors, a deletion too
    linked_slot int NOT NULL,  -- the neighbours take account of the slots up to this one
    effort int NOT NULL,  -- how wide a walk over the neighbours has to be on this catalogue; 0 if none will do
    like_threshold float8,  -- from the ratings' scale; the option overrides it
    fitted_at timestamptz NOT NULL,
    synced_at timestamptz,
    refreshed_at timestamptz,
    -- What sync has taken in since the fit.
    synced_items bigint NOT NULL DEFAULT 0,
    synced_terms bigint NOT NULL DEFAULT 0,
    unknown_terms bigint NOT NULL DEFAULT 0,
    -- These are NULL unless the fit trained the signals.
    strategy text,
    blend_effort int,
    rate float8,
    seen_weight float8
);

CREATE TABLE _model_.training (
    only_row boolean PRIMARY KEY DEFAULT TRUE CHECK (only_row),
    options jsonb NOT NULL,
    content_map bytea NOT NULL  -- NumPy arrays that give a new item its factors and prior
);

CREATE TABLE _model_.blends (
    strategy text,
    min_likes int,
    source text NOT NULL,
    new float8[] NOT NULL,
    known float8[] NOT NULL,
    power float8[] NOT NULL,
    PRIMARY KEY (strategy, min_likes)
);

CREATE TABLE _model_.encoder (
    only_row boolean PRIMARY KEY DEFAULT TRUE CHECK (only_row),
    fields jsonb NOT NULL,
    state jsonb NOT NULL,
    dense_spans jsonb NOT NULL
);

CREATE TABLE _model_.features (
    ordinal int PRIMARY KEY,
    feature int UNIQUE,  -- its place in the vectors, from 0; NULL if it was not kept
    field text NOT NULL,
    term text NOT NULL,
    label text NOT NULL,
    document_frequency bigint,
    idf float8,
    weight real,
    gini float8,
    entropy float8,
    chi2 float8,
    deviation float8
);
CREATE INDEX ON _model_.features USING hash (lower(label));

CREATE TABLE _model_.embeddings (
    model text,
    digest bytea,
    embedding bytea NOT NULL,
    PRIMARY KEY (model, digest)
);

-- Stored rankings name items by slot: that is compact, and gives away no key. A fit gives similar items nearby slots.
-- An item that changes gets a new slot, so a stored score is never stale: it is true, or its slot is gone.
CREATE TABLE _model_.vectors (
    slot int,
    listed boolean NOT NULL,  -- whether it was eligible when the stored rankings were made
    digest bigint NOT NULL,
    item_id _item_key_ NOT NULL UNIQUE,
    tenant text NOT NULL,
    sparse _vector_.sparsevec(1000000000),  -- NULL for an item without any feature
    dense _vector_.vector,
    -- The item's side of the trained signals. Links are indexed by origin, which outlives a slot.
    origin int,
    warmth real,
    prior real,
    history_factors _vector_.vector,
    factors _vector_.vector,
    links _vector_.sparsevec(1000000000),
    PRIMARY KEY (slot) INCLUDE (item_id)
) WITH (toast_tuple_target = 8160);
CREATE INDEX ON _model_.vectors (tenant);

-- Stored scores are millionths. The blended row of an item lists those that a like of it raises most.
CREATE TABLE _model_.neighbours (
    slot int,
    blended boolean,
    slots int[] NOT NULL,
    scores int[] NOT NULL,
    PRIMARY KEY (slot, blended)
);

-- Hubs are the items nearest to the tenant's average item. They suit a mixed taste, yet may neighbour none of its likes.
CREATE TABLE _model_.tenants (
    tenant text PRIMARY KEY,
    items int NOT NULL,
    hubs int[] NOT NULL
);

-- Each user's history as of the last refresh.
CREATE TABLE _model_.likes (
    user_id _user_key_,
    tenant text,
    fingerprint numeric NOT NULL,
    marks bigint[] NOT NULL,
    anchor timestamptz,
    item_ids _item_key_[] NOT NULL,
    weights real[] NOT NULL,
    PRIMARY KEY (user_id, tenant) INCLUDE (fingerprint)
);

-- Each user's best unseen items, with the history and the mean profile that they were ranked for.
CREATE TABLE _model_.shortlists (
    user_id _user_key_,
    tenant text,
    last_slot int NOT NULL,
    summed int NOT NULL,  -- how many items are in the mean
    scale float8 NOT NULL,  -- the sum of their weights' sizes
    fingerprint numeric NOT NULL,
    strategy text NOT NULL,
    source text NOT NULL,
    slots int[] NOT NULL,
    scores int[] NOT NULL,
    anchor timestamptz,
    item_ids _item_key_[] NOT NULL,
    weights real[] NOT NULL,
    marks bigint[] NOT NULL,
    sparse _vector_.sparsevec(1000000000),  -- NULL for a user with nothing to go on
    dense _vector_.vector,
    learned _vector_.sparsevec(1000000000),
    learned_dense _vector_.vector,
    PRIMARY KEY (user_id, tenant) INCLUDE (fingerprint, last_slot)
) WITH (toast_tuple_target = 4064);  -- two to a page
ALTER TABLE _model_.shortlists
ALTER slots SET STORAGE MAIN, ALTER scores SET STORAGE MAIN, ALTER marks SET STORAGE EXTERNAL;

-- Counts, as shares would all change whenever the most liked item gains a like.
CREATE TABLE _model_.popularity (
    item_id _item_key_ PRIMARY KEY,
    tenant text NOT NULL,
    likers int NOT NULL
);
CREATE INDEX ON _model_.popularity (tenant, likers DESC, item_id);

CREATE TABLE _model_.evaluations (
    evaluated_at timestamptz,
    split text,
    strategy text,
    metric text,
    k int NOT NULL,
    users int NOT NULL,
    value float8 NOT NULL,
    low float8 NOT NULL,
    high float8 NOT NULL,
    PRIMARY KEY (evaluated_at, split, strategy, metric)
);

-- The items that sync could not encode. An edited one keeps its old vector.
CREATE TABLE _model_.rejects (
    item_id _item_key_ PRIMARY KEY,
    digest bigint NOT NULL,
    error text NOT NULL
);

CREATE TABLE _model_.runs (
    job text,
    ended_at timestamptz,
    seconds float8 NOT NULL,
    report jsonb,
    error text,
    PRIMARY KEY (job, ended_at)
);

-- For each of 65,536 buckets of users, the number of the last call of forget() that fell into it.
CREATE TABLE _model_.forgotten (
    bucket int PRIMARY KEY,
    turn bigint NOT NULL
);

-- Statistics on arrays and vectors would take seconds to gather, and no plan uses them.
DO $$
BEGIN
    EXECUTE (
        SELECT string_agg(format('ALTER TABLE %s ALTER %I SET STATISTICS 0', a.attrelid::regclass, a.attname), ';')
        FROM pg_class AS c, pg_attribute AS a, pg_type AS t
        WHERE c.relnamespace = '_model_'::regnamespace AND c.relkind = 'r' AND a.attrelid = c.oid AND t.oid = a.atttypid
            AND (t.typcategory = 'A' OR t.typname IN ('vector', 'sparsevec'))
    );
END
$$;

COMMENT ON SCHEMA _api_ IS 'A cbf recommender. Start with recommend(user_id).';
COMMENT ON SCHEMA _model_ IS 'The model of a cbf recommender. Internal: any release may change it.';
COMMENT ON TYPE _api_.recommendation IS
'One row of a ranked list. source is what ranked it: content, learned, collaborative, hybrid or popular.';
