SELECT e.digest, e.embedding FROM _model_.embeddings AS e WHERE e.model = %s AND e.digest = ANY(%b::bytea[]);
