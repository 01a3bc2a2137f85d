"""All that is particular to Hadoop: HDFS, its folders and codecs, Hive's tables, and Spark."""
