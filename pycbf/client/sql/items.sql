SELECT
    i._key_::text AS _id_,
    _columns_
FROM _items_ AS i
WHERE i._key_ = ANY(_ids_);
