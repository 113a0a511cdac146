SELECT
    _id_ AS item_id,
    _tenant_ AS tenant,
    hash_record_extended(ROW(_hashable_), 0) AS digest,
    _eligible_ IS TRUE AS eligible,
    _unexpired_ AS unexpired,
    _values_
FROM _items_ AS i
WHERE _key_ IS NOT NULL AND _tenant_ IS NOT NULL AND _chosen_
ORDER BY _id_;
