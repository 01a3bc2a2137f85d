"""Files on other machines, read through the user's own `ssh`."""
