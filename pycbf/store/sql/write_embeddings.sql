INSERT INTO _model_.embeddings (model, digest, embedding)
SELECT %s, e.digest, e.embedding FROM unnest(%b::bytea[], %b::bytea[]) AS e (digest, embedding)
ON CONFLICT DO NOTHING;
