DELETE FROM _model_.embeddings AS e
WHERE NOT EXISTS (
    SELECT 1 FROM unnest(%b::text[], %b::bytea[]) AS u (model, digest) WHERE u.model = e.model AND u.digest = e.digest
);
