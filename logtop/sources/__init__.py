"""Where bytes come from: files, archives, pipes, HDFS, and logs that are still growing."""
