SELECT DISTINCT f.user_id
FROM _model_.fingerprints() AS f
LEFT JOIN _model_.shortlists AS s ON f.user_id = s.user_id AND f.tenant = s.tenant
WHERE f.fingerprint IS DISTINCT FROM s.fingerprint OR s.last_slot <> (SELECT t.last_slot FROM _model_.state AS t);
