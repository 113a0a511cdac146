COPY (_query_) TO STDOUT (FORMAT csv, ENCODING 'UTF8');  -- noqa: PRS
