"""Works out what the columns of a log mean, from their names and their values."""
