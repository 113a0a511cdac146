UPDATE _model_.neighbours AS n SET slots = (%(slots)b::int[])[w.first:w.last], scores = (%(scores)b::int[])[w.first:w.last]
FROM unnest(%(owners)b::int[], %(firsts)b::int[], %(lasts)b::int[]) AS w (slot, first, last)
WHERE n.slot = w.slot AND n.slot = ANY(%(owners)b::int[]) AND n.blended = %(blended)s;
