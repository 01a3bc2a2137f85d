"""A watch: one thread that reads, keeps rows, and answers the queries of any number of subscribers."""
