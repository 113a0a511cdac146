CREATE TABLE _table_ AS SELECT * FROM (_query_) AS q;
