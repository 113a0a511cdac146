SELECT count(DISTINCT i._key_) = count(*) AS is_unique
FROM _items_ AS i;
