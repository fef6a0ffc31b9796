"""Tables: files in and out, the formats of cells, the kinds of column, and the schema."""
