SELECT
    m.id AS item_id,
    m.title,
    r.rating::real AS rating
FROM demo_data.ratings AS r
INNER JOIN demo_data.movies AS m ON r.movie_id = m.id
WHERE r.user_id = %(user_id)s AND r.rating >= %(threshold)s
ORDER BY r.rating DESC, m.id ASC;
