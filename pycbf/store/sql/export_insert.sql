INSERT INTO _table_ SELECT * FROM (_query_) AS q;
