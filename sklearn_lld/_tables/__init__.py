"""From a table as users hold it to numbers: read, convert by a schema, encode."""
