"""Following logs through rotation. docs/following.md has the promise and the rules."""
