COPY _table_ FROM STDIN (FORMAT csv, ENCODING 'UTF8');  -- noqa: PRS
