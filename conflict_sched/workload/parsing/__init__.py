"""From files to tables and values, with no knowledge of any one format."""
