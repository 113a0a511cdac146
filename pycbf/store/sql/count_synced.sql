UPDATE _model_.state SET
    last_slot = last_slot + %(slots)s,
    synced_items = synced_items + %(items)s,
    synced_terms = synced_terms + %(terms)s,
    unknown_terms = unknown_terms + %(unknown)s
WHERE only_row;
