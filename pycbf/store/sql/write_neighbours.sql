INSERT INTO _model_.neighbours (slot, blended, slots, scores)
SELECT w.slot, %(blended)s, (%(slots)b::int[])[w.first:w.last], (%(scores)b::int[])[w.first:w.last]
FROM unnest(%(owners)b::int[], %(firsts)b::int[], %(lasts)b::int[]) AS w (slot, first, last)
WHERE w.slot IN (SELECT v.slot FROM _model_.vectors AS v WHERE v.slot = ANY(%(owners)b::int[]))
ON CONFLICT (slot, blended) DO UPDATE SET slots = excluded.slots, scores = excluded.scores;
