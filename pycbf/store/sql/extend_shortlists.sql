-- A shortlist that another job has replaced meanwhile is left as it is.
UPDATE _model_.shortlists AS s SET
    last_slot = %(last_slot)s, slots = (%(slots)b::int[])[w.first:w.last], scores = (%(scores)b::int[])[w.first:w.last]
FROM
    unnest(%(users)s::_user_key_[], %(tenants)s::text[], %(fingerprints)s::numeric[], %(firsts)b::int[], %(lasts)b::int[])
        AS w (user_id, tenant, fingerprint, first, last)
WHERE s.user_id = w.user_id AND s.tenant = w.tenant AND s.fingerprint = w.fingerprint AND s.last_slot < %(last_slot)s;
